//! Accepts connections, and ends them so that no answer is lost.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use axum::response::Response;
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::Service;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::body::STALL_TIMEOUT;

/// How long a connection may go without a whole request head. Clients' pools give up an idle one sooner.
const IDLE_TIME: Duration = Duration::from_secs(120);
/// How long the rest of a refused request is read and thrown away.
const LINGER_TIME: Duration = Duration::from_secs(10);

/// Ends after `stop`, once each request under way has its answer. A client that hangs up drops its call.
pub async fn serve<S>(mut listener: TcpListener, service: S, stop: CancellationToken)
where
    S: Service<http::Request<Incoming>, Response = Response, Error = Infallible, Future: Send> + Clone + Send + 'static,
{
    let open = TaskTracker::new();
    // axum's `accept` waits out a shortage of file descriptors.
    while let Some((mut stream, _)) = stop.run_until_cancelled(Listener::accept(&mut listener)).await {
        // A token of its own, so that connections share no lock.
        let (service, stop, is_open) = (service.clone(), stop.child_token(), open.token());
        tokio::spawn(async move {
            let _only_slower = stream.set_nodelay(true);
            {
                let mut http = http1::Builder::new();
                http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME);
                // A response holds its memory until it is written, so a client that stops reading is disconnected.
                let mut writer = TimeoutWriter::new(&mut stream);
                writer.set_timeout(Some(STALL_TIMEOUT));
                let mut connection = pin!(http.serve_connection(TokioIo::new(Box::pin(writer)), service));
                if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
                    connection.as_mut().graceful_shutdown();
                    let _clients_affair = connection.await;
                }
            }
            drop(is_open);
            // To close with bytes unread resets the connection, and a client that is still sending
            // would never see why it was refused.
            let _closed = tokio::time::timeout(LINGER_TIME, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
        });
    }
    drop(listener);
    open.close();
    open.wait().await;
}
