//! A TCP proxy in front of a database server, which records what clients send and can drop traffic as a firewall does.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use crate::{RUNTIME, block_on};

/// A running proxy.
pub struct Proxy {
    /// The port on 127.0.0.1 that it listens on.
    pub port: u16,
    traffic: Arc<Mutex<Traffic>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Traffic {
    connection_count: usize,
    /// Connections with a lower index forward nothing.
    first_live_index: usize,
    requests: Vec<Vec<u8>>,
}

impl Proxy {
    /// Forwards each connection to `server_port` on 127.0.0.1.
    pub fn start(server_port: u16) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, traffic) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Traffic>>::default());
        let shared = Arc::clone(&traffic);
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            for index in 0..usize::MAX {
                let (client, _) = listener.accept().await.unwrap();
                shared.lock().unwrap().connection_count += 1;
                connections.spawn(forward_connection(client, server_port, index, Arc::clone(&shared)));
            }
        });
        Self { port, traffic, task }
    }

    /// Discards all further data of the open connections without closing them. New connections work.
    pub fn silence_connections(&self) {
        let mut traffic = self.traffic.lock().unwrap();
        traffic.first_live_index = traffic.connection_count;
    }

    /// How many connections it has ever accepted.
    pub fn count_connections(&self) -> usize {
        self.traffic.lock().unwrap().connection_count
    }

    /// How many of the clients' forwarded writes contain `text`.
    pub fn count_requests(&self, text: &str) -> usize {
        let traffic = self.traffic.lock().unwrap();
        traffic.requests.iter().filter(|request| String::from_utf8_lossy(request).contains(text)).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn forward_connection(
    mut client: TcpStream,
    server_port: u16,
    index: usize,
    traffic: Arc<Mutex<Traffic>>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    let (mut request, mut reply) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        let (is_request, length) = tokio::select! {
            length = client.read(&mut request) => (true, length?),
            length = server.read(&mut reply) => (false, length?),
        };
        if length == 0 {
            return Ok(());
        } else if index < traffic.lock().unwrap().first_live_index {
            continue;
        } else if is_request {
            traffic.lock().unwrap().requests.push(request[..length].to_vec());
            server.write_all(&request[..length]).await?;
        } else {
            client.write_all(&reply[..length]).await?;
        }
    }
}
