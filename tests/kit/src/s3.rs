//! A real S3 store: SeaweedFS, in a temporary folder.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command};

use bytes::Bytes;
use serde_json::json;
use tempfile::TempDir;

use crate::{block_on, eventually, served, tool};

/// The workspace's URL.
pub const WORKSPACE: &str = "s3://chat/saved";
/// The access key's id and its secret.
pub const KEY: (&str, &str) = ("AKIAFAKEACCESSKEY", "fakeSecretOfTheStore");
const PARTS: [&str; 4] = ["master", "volume", "filer", "s3"];

/// A running store with one bucket.
pub struct Store {
    child: Child,
    /// For each of its parts, the HTTP port and the gRPC port.
    ports: [[u16; 2]; 4],
    folder: TempDir,
}

impl Store {
    /// Starts one, and waits until it takes requests.
    pub fn start() -> Self {
        // Another test may take a free port before the server does, and the server then exits.
        (0..5).find_map(|_| Self::try_start()).expect("SeaweedFS did not start")
    }

    /// The lines of a configuration that make it the workspace.
    ///
    /// For about 15 s after it starts, SeaweedFS holds writes to a new bucket, which outlasts the default timeout.
    pub fn config(&self) -> String {
        let ((id, secret), port) = (KEY, self.ports[3][0]);
        format!(
            "workspace.url = '{WORKSPACE}'\nworkspace.options = {{ endpoint = 'http://127.0.0.1:{port}', allow_http = true, \
             timeout = '120s', region = 'us-east-1', access_key_id = '{id}', secret_access_key = '{secret}' }}\n"
        )
    }

    /// The object at an `s3://` URL, read past the S3 gateway.
    pub fn read(&self, url: &str) -> Option<Bytes> {
        self.ask_filer(reqwest::Method::GET, url.strip_prefix("s3://").unwrap(), Vec::new())
    }

    /// Replaces the object at an `s3://` URL, past the S3 gateway.
    pub fn write(&self, url: &str, content: Vec<u8>) {
        self.ask_filer(reqwest::Method::PUT, url.strip_prefix("s3://").unwrap(), content).unwrap();
    }

    fn ask_filer(&self, method: reqwest::Method, path: &str, body: Vec<u8>) -> Option<Bytes> {
        let url = format!("http://127.0.0.1:{}/buckets/{path}", self.ports[2][0]);
        let request = served::client().request(method, url).body(body);
        block_on(async { request.send().await.ok()?.error_for_status().ok()?.bytes().await.ok() })
    }

    fn try_start() -> Option<Self> {
        let folder = tempfile::tempdir().unwrap();
        let listeners = PARTS.map(|_| [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()));
        let ports = listeners.map(|pair| pair.map(|listener| listener.local_addr().unwrap().port()));
        let user = json!({"name": "bot", "actions": ["Read", "Write", "List"], "credentials": [{"accessKey": KEY.0, "secretKey": KEY.1}]});
        fs::write(folder.path().join("s3.json"), json!({"identities": [user]}).to_string()).unwrap();

        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = Command::new(tool("seaweedfs/bin/weed"));
        command.env_clear().current_dir(&folder).stdout(log.try_clone().unwrap()).stderr(log);
        command.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]);
        command.args([
            "-master.peers=none",
            "-master.volumeSizeLimitMB=1024",
            "-volume.max=32",
            "-volume.minFreeSpace=0",
        ]);
        command.args([
            "-s3",
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
            "-s3.localSocket=s3",
            "-filer.localSocket=filer",
        ]);
        for (part, [http, grpc]) in PARTS.into_iter().zip(ports) {
            command.args([format!("-{part}.port={http}"), format!("-{part}.port.grpc={grpc}")]);
        }
        let mut store = Self { child: command.spawn().unwrap(), ports, folder };

        let mut has_exited = false;
        eventually("SeaweedFS listens", || {
            has_exited = store.child.try_wait().unwrap().is_some();
            has_exited || fs::read_to_string(store.folder.path().join("log")).unwrap().contains("Start Seaweed S3 API")
        });
        (!has_exited && store.ask_filer(reqwest::Method::POST, "chat/", Vec::new()).is_some()).then_some(store)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _already_ended = self.child.kill().and_then(|()| self.child.wait());
        // No flag moves these.
        for (part, [_, grpc]) in PARTS.into_iter().zip(self.ports) {
            let _never_made = fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{grpc}.sock"));
        }
    }
}
