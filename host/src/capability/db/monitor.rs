//! Observes and cancels the pool's queries on the server, through one connection that is reserved for this.
//!
//! Closing a connection does not stop its query: a server notices only when it next writes. And a client cannot tell
//! a slow query from a connection that a firewall has dropped, except by asking the server.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::connection::{CONNECT_TIMEOUT, Command, Connection, Tag};
use crate::config::Database;

/// How long an abandoned query may take to finish by itself before it is cancelled.
const GRACE_PERIOD: Duration = Duration::from_millis(50);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The reserved connection can be dropped by a firewall too, and is replaced after this long without a reply.
const REUSE_TIMEOUT: Duration = Duration::from_secs(2);
/// A connection is lost when this many consecutive checks do not find its query. One is not enough, because the
/// request or the reply may be in transit.
const MAX_MISSES: u32 = 2;

pub(super) struct Monitor {
    database: Database,
    connection: Arc<Mutex<Option<Connection>>>,
}

/// What a check found out about a query.
#[derive(PartialEq)]
enum Status {
    Running,
    /// The server is not running it, or cannot be reached.
    Missing,
    /// The server is reachable but gave no answer, for example because it has no free connection.
    Unknown,
}

impl Monitor {
    pub fn new(database: Database) -> Self {
        Self { database, connection: Arc::default() }
    }

    /// Returns once the connection with `tag` is lost, and never while the server runs its query.
    /// Sets `was_running` if the server was seen to run it.
    pub async fn wait_until_lost(&self, tag: Tag, was_running: &mut bool) {
        let mut miss_count = 0;
        while miss_count < MAX_MISSES {
            sleep(CHECK_INTERVAL).await;
            let status = self.send_command(Command::Find, tag).await;
            *was_running |= status == Status::Running;
            miss_count = if status == Status::Missing { miss_count + 1 } else { 0 };
        }
    }

    /// Cancels `query` on the server until it ends, and returns its result. `None` means that its connection is lost.
    ///
    /// A cancellation that arrives between two statements has no effect, so it is repeated. None is in flight when this
    /// returns, so none can hit the connection's next query.
    pub async fn cancel_query<T>(&self, tag: Tag, query: impl Future<Output = T>) -> Option<T> {
        let (mut query, mut delay, mut miss_count) = (pin!(query), GRACE_PERIOD, 0);
        loop {
            match timeout(delay, &mut query).await {
                Ok(result) => return Some(result),
                Err(_) if miss_count > MAX_MISSES => return None,
                Err(_) => delay = CHECK_INTERVAL,
            }
            let status = self.send_command(Command::Cancel, tag).await;
            miss_count = if status == Status::Missing { miss_count + 1 } else { 0 };
        }
    }

    /// Removes the reserved connection, unless it is in use.
    pub fn take_connection(&self) -> Option<Connection> {
        self.connection.try_lock().ok()?.take()
    }

    async fn send_command(&self, command: Command, tag: Tag) -> Status {
        let (database, mut reserved) = (self.database.clone(), Arc::clone(&self.connection).lock_owned().await);
        // A task runs to its end when the caller is dropped, so the connection is never left in mid-exchange.
        let exchange = tokio::spawn(async move {
            loop {
                let (mut connection, reply_timeout) = match reserved.take() {
                    Some(connection) => (connection, REUSE_TIMEOUT),
                    None => match Connection::open(&database).await {
                        Ok(connection) => (connection, CONNECT_TIMEOUT),
                        Err(sqlx::Error::Io(_)) => return Status::Missing,
                        Err(_) => return Status::Unknown,
                    },
                };
                match timeout(reply_timeout, connection.send_command(command, tag)).await {
                    Ok(Ok(is_running)) => {
                        *reserved = Some(connection);
                        return if is_running { Status::Running } else { Status::Missing };
                    }
                    _ if reply_timeout == REUSE_TIMEOUT => {}
                    _ => return Status::Unknown,
                }
            }
        });
        exchange.await.unwrap_or(Status::Unknown)
    }
}
