//! Runs the real binary in a home folder of its own, with none of this process's variables.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Once;

use serde_json::Value;
use tempfile::TempDir;

/// One installation of chatdock.
pub struct Chatdock {
    home: TempDir,
    variables: BTreeMap<String, String>,
}

/// How a run ended.
#[derive(Debug)]
pub struct Output {
    /// The exit status.
    pub status: i32,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

impl Chatdock {
    /// An installation whose `chatdock.toml` is `config`.
    pub fn new(config: &str) -> Self {
        // All installations share one compile cache. It is filled first, so that no test's deadline or peak memory
        // includes compiling the built-in plugins.
        static FILL_COMPILE_CACHE: Once = Once::new();
        FILL_COMPILE_CACHE.call_once_force(|_| _ = Self::with_shared_cache().run(&["doctor"]).ok());
        let chatdock = Self::with_shared_cache();
        chatdock.configure(config);
        chatdock
    }

    fn with_shared_cache() -> Self {
        let chatdock = Self { home: tempfile::tempdir().unwrap(), variables: BTreeMap::new() };
        let shared = crate::binary().with_file_name("test-compile-cache");
        std::os::unix::fs::DirBuilderExt::mode(std::fs::DirBuilder::new().recursive(true), 0o700)
            .create(&shared)
            .unwrap();
        std::fs::create_dir(chatdock.home().join("cache")).unwrap();
        std::os::unix::fs::symlink(shared, chatdock.home().join("cache/compiled")).unwrap();
        chatdock
    }

    /// Gives it an empty compile cache of its own.
    #[must_use]
    pub fn cold(self) -> Self {
        std::fs::remove_file(self.home().join("cache/compiled")).unwrap();
        self
    }

    /// Sets variables for each later run.
    #[must_use]
    pub fn env(mut self, variables: impl IntoIterator<Item = (impl ToString, impl ToString)>) -> Self {
        self.variables.extend(variables.into_iter().map(|(name, value)| (name.to_string(), value.to_string())));
        self
    }

    /// Replaces its `chatdock.toml`. An empty `config` leaves it with none.
    pub fn configure(&self, config: &str) {
        let file = self.write("chatdock.toml", config);
        if config.is_empty() {
            std::fs::remove_file(file).unwrap();
        }
    }

    /// The home folder, which is also the working directory.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Writes a file below the home folder, and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Any program, with this installation's variables and working directory.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("CHATDOCK_HOME", self.home())
            .envs(&self.variables)
            .current_dir(self.home())
            .stdin(Stdio::null());
        command
    }

    /// The binary with these arguments, not yet started.
    pub fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.program(crate::binary());
        command.args(args);
        command
    }

    /// Runs the binary to its end.
    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> Output {
        self.command(args).output().unwrap().into()
    }

    /// Runs the binary with `input` on its standard input.
    pub fn run_with_input(&self, args: &[impl AsRef<OsStr>], input: impl AsRef<[u8]>) -> Output {
        let mut child =
            self.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // It may refuse the input before it has read it all.
        let _unread = child.stdin.take().unwrap().write_all(input.as_ref());
        child.wait_with_output().unwrap().into()
    }

    /// Runs `chatdock process --trace` on a request. The trace is in the output's `stderr`.
    pub fn trace(&self, request: &Value) -> Output {
        self.run_with_input(&["process", "--trace", "-"], request.to_string())
    }

    /// The result of `chatdock process` for a request.
    #[track_caller]
    pub fn process(&self, request: &Value) -> Value {
        self.run_with_input(&["process", "-"], request.to_string()).json()
    }
}

impl Output {
    /// Runs a command as the WeChat robot does, with one pipe for both streams. All is in `stdout`.
    pub fn merged(mut command: Command) -> Self {
        let (mut reader, writer) = std::io::pipe().unwrap();
        let mut child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
        drop(command);
        let mut stdout = String::new();
        reader.read_to_string(&mut stdout).unwrap();
        Self { status: child.wait().unwrap().code().unwrap_or(-1), stdout, stderr: String::new() }
    }

    /// Standard output, after asserting success.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert_eq!(self.status, 0, "{self:#?}");
        &self.stdout
    }

    /// Standard output as JSON, after asserting success.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.ok().parse().unwrap_or_else(|cause| panic!("{cause}: {self:#?}"))
    }

    /// Asserts the exit status, an empty standard output, and that standard error holds `cause`.
    #[track_caller]
    pub fn assert_fails(&self, status: i32, cause: &str) {
        assert!(
            self.status == status && self.stdout.is_empty() && self.stderr.contains(cause),
            "no {status} and {cause:?}: {self:#?}"
        );
    }

    /// Whether either stream holds `text`.
    pub fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}
