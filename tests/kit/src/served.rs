//! A running `chatdock serve`, with a client for it and its log.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use axum::http::HeaderMap;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{Chatdock, block_on};

/// Far longer than anything takes, even on a busy machine.
const PATIENCE: Duration = Duration::from_secs(150);

/// A server on a free port. It is killed when it is dropped.
pub struct Served {
    /// Its base URL, without a trailing slash.
    pub url: String,
    /// The token that it takes.
    pub token: String,
    /// A client that presents no token of its own accord.
    pub client: reqwest::Client,
    child: Child,
    log: Arc<Mutex<String>>,
    reader: Option<JoinHandle<()>>,
}

/// What a server answered.
#[derive(Debug)]
pub struct Answer {
    /// Its status.
    pub status: u16,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub text: String,
}

impl Chatdock {
    /// Starts `chatdock serve` with these further flags, and waits until it listens.
    pub fn serve(&self, flags: &[&str]) -> Served {
        Served::start(self.command(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat()))
    }
}

impl Served {
    /// Starts a command that runs `chatdock serve` in its own process, and waits until it listens.
    pub fn start(mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(|line| line.unwrap() + "\n");
        let mut log = String::new();
        let listening = lines.by_ref().inspect(|line| log += line).find(|line| line.contains(r#""event":"listening""#));
        let listening: Value = listening.unwrap_or_else(|| panic!("the server did not start: {log}")).parse().unwrap();

        let place = listening["token_in"].as_str().unwrap();
        let token = match command.get_envs().find(|(name, _)| *name == place) {
            Some((_, value)) => value.unwrap().to_str().unwrap().to_owned(),
            None => std::fs::read_to_string(place).unwrap().trim().to_owned(),
        };
        let log = Arc::new(Mutex::new(log));
        let written = Arc::clone(&log);
        let reader = thread::spawn(move || lines.for_each(|line| *written.lock().unwrap() += &line));

        Self {
            url: listening["url"].as_str().unwrap().to_owned(),
            token,
            client: client(),
            child,
            log,
            reader: Some(reader),
        }
    }
}

#[expect(deprecated, reason = "the host builds no other provider, and reqwest wants one even for plain HTTP")]
pub(crate) fn client() -> reqwest::Client {
    let _already_there = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap()
}

impl Served {
    /// A request with the token, not yet sent.
    pub fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    /// Gets a path.
    pub fn get(&self, path: &str) -> Answer {
        Answer::to(self.request("GET", path))
    }

    /// Posts JSON, or any text as if it were.
    pub fn post(&self, path: &str, body: impl ToString) -> Answer {
        Answer::to(self.request("POST", path).header("content-type", "application/json").body(body.to_string()))
    }

    /// Starts a POST by hand, with these further header lines, and leaves its body to the caller.
    pub fn open(&self, path: &str, headers: &str) -> TcpStream {
        self.open_without_accept(path, &format!("accept: application/json, text/event-stream\r\n{headers}"))
    }

    /// As [`open`](Self::open), but sends no `Accept` header of its own.
    pub fn open_without_accept(&self, path: &str, headers: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\nconnection: close\r\n\
             content-type: application/json\r\n{headers}\r\n\r\n",
            self.token
        );
        stream.write_all(head.as_bytes()).unwrap();
        stream
    }

    /// Posts JSON and does not wait. Dropping the stream hangs up.
    pub fn start_post(&self, path: &str, body: &Value) -> TcpStream {
        let body = body.to_string();
        let mut stream = self.open(path, &format!("content-length: {}", body.len()));
        stream.write_all(body.as_bytes()).unwrap();
        stream
    }

    /// All that it has logged so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// Runs `action` while nothing reads the server's standard error.
    pub fn with_unread_log(&mut self, action: impl FnOnce(&mut Self)) {
        let log = Arc::clone(&self.log);
        let _reader_is_blocked = log.lock().unwrap();
        action(self);
    }

    /// The lines about calls, once there are at least `count`.
    #[track_caller]
    pub fn calls(&self, count: usize) -> Vec<Value> {
        let calls = || -> Vec<Value> {
            let lines: Vec<Value> = self.log().lines().map(|line| line.parse().unwrap()).collect();
            lines.into_iter().filter(|line| line["event"] == "call").collect()
        };
        eventually("the calls are logged", || calls().len() >= count);
        calls()
    }

    /// The value of a series, such as `chatdock_denials_total{plugin="a"}`, or 0.
    pub fn metric(&self, series: &str) -> f64 {
        let metrics = self.get("/metrics").text;
        metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok()).unwrap_or(0.0)
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A figure of Linux's: `VmRSS` is the memory that it holds, and `VmHWM` the most that it ever held.
    pub fn memory_mib(&self, figure: &str) -> f64 {
        crate::memory_mib(self.pid(), figure)
    }

    /// Ends it with no warning.
    pub fn kill(&self) {
        kill_process(Pid::from_child(&self.child), Signal::KILL).unwrap();
    }

    /// Asks it to stop, as a service manager does.
    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    /// Sends SIGHUP, as a terminal does when it closes.
    pub fn hang_up(&self) {
        kill_process(Pid::from_child(&self.child), Signal::HUP).unwrap();
    }

    /// Waits for it to end, and gives its exit status. Its log is then whole.
    pub fn wait(&mut self) -> i32 {
        let status = self.wait_for_exit();
        self.reader.take().into_iter().for_each(|reader| reader.join().unwrap());
        status
    }

    /// As [`wait`](Self::wait), but does not wait for the log to be read.
    pub fn wait_for_exit(&mut self) -> i32 {
        eventually("the server ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code().unwrap_or(-1)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _already_ended = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Answer {
    /// Sends a request.
    pub fn to(request: reqwest::RequestBuilder) -> Self {
        block_on(async {
            let response = request.send().await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Self { status, headers, text: response.text().await.unwrap() }
        })
    }

    /// Reads the answer to a request that was sent by hand.
    pub fn read(mut stream: TcpStream) -> Self {
        let mut all = String::new();
        stream.read_to_string(&mut all).unwrap();
        let (head, text) = all.split_once("\r\n\r\n").unwrap();
        let headers = head.lines().filter_map(|line| line.split_once(": "));
        let headers =
            headers.map(|(name, value)| (name.parse::<axum::http::HeaderName>().unwrap(), value.parse().unwrap()));
        Self {
            status: head.split(' ').nth(1).unwrap().parse().unwrap(),
            headers: headers.collect(),
            text: text.to_owned(),
        }
    }

    /// Its JSON, after asserting success.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{self:#?}");
        self.text.parse().unwrap()
    }

    /// Asserts the status, the error's kind, and that its message holds `cause`.
    #[track_caller]
    pub fn assert_fails(&self, status: u16, kind: &str, cause: &str) {
        let error = &self.text.parse::<Value>().unwrap_or_default()["error"];
        assert!(
            self.status == status && error["kind"] == kind && error["message"].as_str().unwrap().contains(cause),
            "no {status}, {kind} and {cause:?}: {self:#?}"
        );
    }
}

/// Waits until something is so.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_so() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}
