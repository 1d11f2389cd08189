//! MCP over standard input and output. `rmcp`'s own reader discards a line that it cannot parse, so that its client
//! would wait for ever. This one parses as the HTTP transport does, and answers every rejected request.

use std::io;
use std::sync::Arc;

use chatdock::{Error, ErrorKind, Result};
use futures::stream::{self, BoxStream, StreamExt};
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleServer, ServiceExt};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Empty, Stdin, Stdout};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Handler;
use super::message::{Excerpt, build_error_response, parse_message};
use crate::server::App;
use crate::server::admission::MAX_ARGUMENTS_BYTES;
use crate::server::body::check_size;

const ROUTE: &str = "stdio";

/// A message, or the reason and the id for its error response.
type Incoming = Result<ClientJsonRpcMessage, (Error, Option<RequestId>)>;

/// Serves one client, until it closes standard input or until `stop`.
pub async fn serve(app: Arc<App>, stop: CancellationToken) -> io::Result<()> {
    let (running, transport) = (TaskTracker::new(), StdioTransport::new(Arc::clone(&app)));
    let handler = Handler { app, route: ROUTE, running: running.clone() };
    let service = match stop.run_until_cancelled(handler.serve(transport)).await {
        Some(Ok(service)) => service,
        None | Some(Err(ServerInitializeError::ConnectionClosed(_))) => return Ok(()),
        // Its own message quotes the request, whose `_meta` may hold a password.
        Some(Err(_)) => {
            return Err(io::Error::other("the client did not open an MCP session; send `initialize` first"));
        }
    };
    let end = service.cancellation_token();
    tokio::spawn(async move {
        stop.cancelled().await;
        running.close();
        running.wait().await;
        end.cancel();
    });
    service.waiting().await.map(drop).map_err(io::Error::other)
}

/// `rmcp` cancels `receive` whenever it has a response to send, so all progress is kept in these fields.
struct StdioTransport {
    app: Arc<App>,
    input: BoxStream<'static, Incoming>,
    output: AsyncRwTransport<RoleServer, Empty, Stdout>,
    /// An error response that is being written. Reading waits for it, which bounds their number.
    pending_rejection: Option<JoinHandle<io::Result<()>>>,
}

impl StdioTransport {
    fn new(app: Arc<App>) -> Self {
        let input = stream::unfold(BufReader::new(tokio::io::stdin()), |mut stdin| async move {
            Some((read_message(&mut stdin).await?, stdin))
        });
        let output = AsyncRwTransport::new_server(tokio::io::empty(), tokio::io::stdout());
        Self { app, input: input.fuse().boxed(), output, pending_rejection: None }
    }
}

impl Transport<RoleServer> for StdioTransport {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.output.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(write) = &mut self.pending_rejection {
                let written = write.await;
                self.pending_rejection = None;
                written.ok()?.ok()?;
            }
            match self.input.next().await? {
                Ok(message) => return Some(message),
                Err((error, id)) => {
                    self.app.journal.begin(ROUTE).finish(Some(error.kind()));
                    self.pending_rejection = Some(tokio::spawn(self.output.send(build_error_response(&error, id))));
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}

/// `None` at the end of the input.
async fn read_message(stdin: &mut BufReader<Stdin>) -> Option<Incoming> {
    loop {
        let mut line = read_bounded_line(stdin).await?;
        if let Err(error) = check_size(line.len() as u64, MAX_ARGUMENTS_BYTES) {
            let mut excerpt = Excerpt::new(&line);
            while !line.ends_with(b"\n") {
                line = read_bounded_line(stdin).await?;
                excerpt.push_bytes(&line);
            }
            return Some(Err((error, excerpt.find_id())));
        }
        if let Some(incoming) = parse_line(&line) {
            return Some(incoming);
        }
    }
}

/// Reads through the next line feed, or one byte past the size limit.
async fn read_bounded_line(stdin: &mut BufReader<Stdin>) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let length = stdin.take(MAX_ARGUMENTS_BYTES + 1).read_until(b'\n', &mut line).await.ok()?;
    (length > 0).then_some(line)
}

/// `None` for a blank line, and for a malformed notification or response, which JSON-RPC never answers.
fn parse_line(line: &[u8]) -> Option<Incoming> {
    if line.trim_ascii().is_empty() {
        return None;
    }
    let find_id = || Excerpt::new(line).find_id();
    let message = match parse_message(line) {
        Ok(message) => message,
        Err(error) => return Some(Err((error, find_id()))),
    };
    let has_member = |name: &str| message.get(name).is_some();
    let expects_response =
        if has_member("method") { has_member("id") } else { !has_member("result") && !has_member("error") };
    match serde_json::from_value(message) {
        Ok(message) => Some(Ok(message)),
        Err(_) => expects_response.then(|| {
            let cause = "the message is not a JSON-RPC 2.0 request: check its `jsonrpc`, `id`, `method` and `params`";
            Err((Error::new(ErrorKind::Unsupported, cause), find_id()))
        }),
    }
}
