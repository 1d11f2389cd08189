//! Bare HTTP/1.1, for a load generator and a service that cost too little to be what is measured.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::measure;

/// At once the robot's success, a chat completion and a transcript.
const SUCCESS: &[u8] = br#"{"code":200,"choices":[{"message":{"content":"seen"}}],"text":"seen"}"#;

/// One end of a connection on which every message has a `Content-Length`, or no body.
pub struct Wire(BufReader<TcpStream>);

impl Wire {
    pub async fn connect(address: &str) -> Self {
        Self::new(TcpStream::connect(address).await.unwrap(), 4 << 10)
    }

    fn new(stream: TcpStream, buffer: usize) -> Self {
        stream.set_nodelay(true).unwrap();
        Self(BufReader::with_capacity(buffer, stream))
    }

    /// Sends a request, and asserts that the answer is a 200 that holds `expected`.
    pub async fn ask(&mut self, request: &[u8], expected: &str) {
        self.0.write_all(request).await.unwrap();
        let mut body = Vec::new();
        let status = self.read(|piece| body.extend_from_slice(piece)).await.unwrap();
        let body = String::from_utf8_lossy(&body);
        assert!(status.starts_with("HTTP/1.1 200") && body.contains(expected), "{status}{body}");
    }

    /// Gives a message's first line, and its body piece by piece to `take`.
    async fn read(&mut self, mut take: impl FnMut(&[u8])) -> Option<String> {
        let (mut first, mut line, mut left) = (String::new(), String::new(), 0);
        self.0.read_line(&mut first).await.ok().filter(|&length| length > 0)?;
        while self.0.read_line(&mut line).await.ok()? > "\r\n".len() {
            line.make_ascii_lowercase();
            if let Some(length) = line.strip_prefix("content-length:") {
                left = length.trim().parse().unwrap();
            }
            line.clear();
        }
        while left > 0 {
            let piece = self.0.fill_buf().await.ok().filter(|piece| !piece.is_empty())?;
            let length = piece.len().min(left);
            take(&piece[..length]);
            self.0.consume(length);
            left -= length;
        }
        Some(first)
    }
}

/// A service that answers a GET with its media and any POST with a success, and throws bodies away.
pub struct Sink {
    pub address: String,
    kept: Arc<Mutex<Option<Vec<u8>>>>,
}

impl Sink {
    /// It runs on a thread of its own until the process ends.
    pub fn start(media: &[u8]) -> Self {
        let response = |body: &[u8]| {
            [format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
        };
        let responses: &[Vec<u8>; 2] = Box::leak(Box::new([response(SUCCESS), response(media)]));
        let buffer = media.len().clamp(4 << 10, 256 << 10);
        let runtime = measure::runtime();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let sink = Self { address: listener.local_addr().unwrap().to_string(), kept: Arc::default() };
        let kept = Arc::clone(&sink.kept);
        let serve = async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (mut wire, kept) = (Wire::new(stream, buffer), Arc::clone(&kept));
                tokio::spawn(async move {
                    let keep =
                        |piece: &[u8]| kept.lock().unwrap().iter_mut().for_each(|kept| kept.extend_from_slice(piece));
                    while let Some(request) = wire.read(keep).await {
                        let _hung_up = wire.0.write_all(&responses[usize::from(request.starts_with("GET"))]).await;
                    }
                });
            }
        };
        std::thread::spawn(move || runtime.block_on(serve));
        sink
    }

    /// The body that it is sent while `act` runs.
    pub fn capture(&self, act: impl FnOnce()) -> serde_json::Value {
        *self.kept.lock().unwrap() = Some(Vec::new());
        act();
        serde_json::from_slice(&self.kept.lock().unwrap().take().unwrap()).unwrap()
    }
}

/// How a server bore a load.
pub struct Load {
    /// The whole time, divided by the number of requests.
    pub each: Duration,
    pub p99: Duration,
}

/// Asks on `connections` connections at once for `time`, and checks every answer.
pub async fn load(address: &str, request: &[u8], expected: &'static str, connections: usize, time: Duration) -> Load {
    let (started, mut clients) = (Instant::now(), JoinSet::new());
    for _ in 0..connections {
        let (mut wire, request) = (Wire::connect(address).await, request.to_vec());
        clients.spawn(async move {
            let mut latencies = Vec::new();
            while started.elapsed() < time {
                let asked = Instant::now();
                wire.ask(&request, expected).await;
                latencies.push(asked.elapsed());
            }
            latencies
        });
    }
    let mut latencies = clients.join_all().await.concat();
    let each = started.elapsed() / latencies.len() as u32;
    latencies.sort();
    Load { each, p99: latencies[latencies.len() * 99 / 100] }
}
