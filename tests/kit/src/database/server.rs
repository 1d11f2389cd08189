//! Sets up and runs a MariaDB, MySQL, PostgreSQL or PgBouncer server that belongs to one test.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::{Certificates, Engine, NAME, PASSWORD};

/// The user `nobody`. No server will run as root.
const NOBODY: u32 = 65_534;

pub struct Process {
    pub port: u16,
    engine: Engine,
    /// If this process is PgBouncer, the port of its PostgreSQL server.
    upstream_port: Option<u16>,
    folder: PathBuf,
    child: Option<Child>,
}

impl Process {
    pub fn create(engine: Engine, folder: &Path, certificates: Option<&Certificates>) -> Self {
        let mut process = Self::new(engine, folder, None);
        for (name, pem) in certificates.iter().flat_map(|all| [("server.crt", &all.server), ("server.key", &all.key)]) {
            fs::write(folder.join(name), pem).unwrap();
            restrict_to_server_user(&folder.join(name), 0o600);
        }
        let succeed = |mut command: Command| assert!(command.status().unwrap().success(), "{}", process.log());
        if engine == Engine::Postgres {
            fs::write(folder.join("password"), PASSWORD).unwrap();
            let flags = [
                "-D",
                "data",
                "-U",
                NAME,
                "--pwfile=password",
                "-A",
                "scram-sha-256",
                "-E",
                "UTF8",
                "--no-locale",
                "--no-sync",
            ];
            succeed(process.command(&program(&["initdb"]), &flags));
            let mut single = process.command(&program(&["postgres"]), &["--single", "-F", "-D", "data", "postgres"]);
            fs::write(folder.join("create.sql"), format!("CREATE DATABASE {NAME}\n")).unwrap();
            single.stdin(File::open(folder.join("create.sql")).unwrap());
            succeed(single);
        } else {
            let grants = format!(
                "CREATE DATABASE IF NOT EXISTS {NAME};\nCREATE USER IF NOT EXISTS {NAME}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n\
                 GRANT ALL ON {NAME}.* TO {NAME}@'127.0.0.1';\n"
            );
            fs::write(folder.join("create.sql"), grants).unwrap();
            let (server, data) = (program(&["mariadbd", "mysqld"]), format!("--datadir={}/data", folder.display()));
            succeed(if server.ends_with("mysqld") {
                process.command(&server, &["--no-defaults", "--initialize-insecure", &data])
            } else {
                process.command(
                    &program(&["mariadb-install-db"]),
                    &["--no-defaults", "--skip-test-db", "--force", &data, "--innodb-log-file-size=8M"],
                )
            });
        }
        process.run();
        process
    }

    pub fn create_pgbouncer(directory: &Path, upstream_port: u16) -> Self {
        let mut process = Self::new(Engine::Postgres, directory, Some(upstream_port));
        fs::write(directory.join("users"), format!("\"{NAME}\" \"{PASSWORD}\"\n")).unwrap();
        process.run();
        process
    }

    fn new(engine: Engine, directory: &Path, upstream_port: Option<u16>) -> Self {
        restrict_to_server_user(directory, 0o700);
        Self { port: 0, engine, upstream_port, folder: directory.to_owned(), child: None }
    }

    /// Starts the server and waits until it takes connections.
    pub fn run(&mut self) {
        // Another test may take a free port before the server does, and the server then exits.
        for _ in 0..5 {
            let port = match self.port {
                0 => std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port(),
                port => port,
            };
            if self.try_port(port) {
                self.port = port;
                return;
            }
        }
        panic!("the database server did not start:\n{}", self.log());
    }

    pub fn stop(&mut self) {
        if let Some(mut child) = self.child.take() {
            // PostgreSQL must be let to take its children along.
            let signal = if self.engine == Engine::Postgres && self.upstream_port.is_none() {
                Signal::QUIT
            } else {
                Signal::KILL
            };
            let _already_gone = rustix::process::kill_process(Pid::from_child(&child), signal);
            child.wait().unwrap();
        }
    }

    fn try_port(&mut self, port: u16) -> bool {
        let (folder, port) = (self.folder.display(), port.to_string());
        let (mut command, ready) = if let Some(upstream_port) = self.upstream_port {
            let settings = format!(
                "[databases]\n{NAME} = host=127.0.0.1 port={upstream_port}\n\
                 [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_file = users\n"
            );
            fs::write(self.folder.join("pgbouncer.ini"), settings).unwrap();
            (self.command(&program(&["pgbouncer"]), &["pgbouncer.ini"]), "process up")
        } else if self.engine == Engine::Postgres {
            let flags = ["-D", "data", "-F", "-h", "127.0.0.1", "-p", &port, "-k", "", "-c", "lc_messages=C"];
            (self.command(&program(&["postgres"]), &flags), "ready to accept connections")
        } else {
            let flags = [
                "--no-defaults",
                "--bind-address=127.0.0.1",
                "--skip-name-resolve",
                "--loose-mysqlx=OFF",
                "--innodb-log-file-size=8M",
                "--innodb-flush-log-at-trx-commit=2",
                &format!("--port={port}"),
                &format!("--datadir={folder}/data"),
                &format!("--socket={folder}/socket"),
                &format!("--init-file={folder}/create.sql"),
            ];
            (self.command(&program(&["mariadbd", "mysqld"]), &flags), "ready for connections")
        };
        if self.folder.join("server.key").exists() {
            let (certificate, key) = (format!("{folder}/server.crt"), format!("{folder}/server.key"));
            command.args(match self.engine {
                Engine::Postgres => {
                    vec!["-l".into(), format!("--ssl_cert_file={certificate}"), format!("--ssl_key_file={key}")]
                }
                _ => vec![format!("--ssl-cert={certificate}"), format!("--ssl-key={key}")],
            });
        }
        let started = Instant::now();
        self.child = Some(command.spawn().unwrap());
        while !self.log().contains(ready) {
            if self.child.as_mut().unwrap().try_wait().unwrap().is_some() {
                self.child = None;
                return false;
            }
            assert!(started.elapsed() < Duration::from_secs(120), "{}", self.log());
            std::thread::sleep(Duration::from_millis(20));
        }
        true
    }

    /// A command whose output replaces the log.
    fn command(&self, program: &Path, flags: &[&str]) -> Command {
        let log = File::create(self.folder.join("log")).unwrap();
        let mut command = Command::new(program);
        command
            .args(flags)
            .current_dir(&self.folder)
            .env("TMPDIR", &self.folder)
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Sets the `mode` of `path`, and gives it to the user that runs the server.
fn restrict_to_server_user(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

/// The first of `names` on the path, or where Debian puts servers.
fn program(names: &[&str]) -> PathBuf {
    let postgres =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().map(|version| version.unwrap().path().join("bin"));
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .chain(["/usr/sbin".into()])
        .chain(postgres)
        .collect();
    let mut candidates = folders.iter().flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    candidates
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{} is not installed; `./dev test` installs it", names[0]))
}
