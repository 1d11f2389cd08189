//! Reuses connections between calls, and bounds how many the server has to hold.
//!
//! sqlx's own pool does not fit: it pings on every release, it cannot cancel a query, and when the server is down it
//! retries until its timeout, which hides the cause.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

use super::connection::Connection;
use super::errors::{convert_connect_error, convert_query_error, is_stale_connection};
use super::monitor::Monitor;
use super::plan::Plan;
use super::rows::Rows;
use crate::config::Database;
use crate::error::error;
use crate::{FairSemaphore, Result};

/// The database is the platform's, so we take few of its connections. One of them is the [`Monitor`]'s.
const MAX_CONNECTIONS: usize = 8;
/// Firewalls drop idle connections silently. Reconnecting is quicker than detecting that.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long to wait for the rest of a reply that nobody needs.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Pool(Arc<State>);

struct State {
    database: Database,
    /// A permit is held until the server has ended the query, which can be after the caller has gone.
    permits: FairSemaphore,
    /// The most recently used is last.
    idle: Mutex<Vec<(Connection, Instant)>>,
    monitor: Monitor,
    running_queries: TaskTracker,
}

/// The channel for a query's result. It closes when the caller is dropped.
type Reply = oneshot::Sender<Result<Rows>>;

/// How one attempt at a query ended.
enum Outcome {
    Finished(sqlx::Result<Result<Rows>>),
    /// The caller was dropped, and the server has ended the query.
    Cancelled,
    /// The connection is silent, and the server is not running the query.
    Lost,
}

impl Pool {
    pub fn new(database: Database) -> Self {
        Self(Arc::new(State {
            monitor: Monitor::new(database.clone()),
            database,
            permits: FairSemaphore::new(MAX_CONNECTIONS - 1),
            idle: Mutex::default(),
            running_queries: TaskTracker::new(),
        }))
    }

    /// Runs `plan` when it is the turn of the chat with `chat_key`. Dropping the future cancels the query on the server.
    pub(super) async fn fetch(&self, plan: &Plan<'_>, row_limit: u32, chat_key: u64) -> Result<Rows> {
        let permit = self.0.permits.acquire(chat_key).await;
        let (state, query) = (Arc::clone(&self.0), plan.query.clone());
        let scope: Vec<_> = plan.scope.iter().map(|&(column, id)| (column.to_owned(), id.to_owned())).collect();
        let (reply, result) = oneshot::channel();
        tokio::spawn(async move {
            let scope = scope.iter().map(|(column, id)| (column.as_str(), id.as_str())).collect();
            state.run_query(&Plan { query: &query, scope }, row_limit, reply).await;
            drop(permit);
        });
        result.await.unwrap_or_else(|_| Err(error!(Unavailable, "the query's task ended without a result")))
    }

    /// Waits for cancellations that are under way, and closes the idle connections. The pool remains usable.
    pub async fn close(&self) {
        let State { running_queries, monitor, .. } = &*self.0;
        running_queries.close();
        let _timed_out = tokio::time::timeout(DRAIN_TIMEOUT, running_queries.wait()).await;
        tokio::join!(self.0.close_idle(), join_all(monitor.take_connection().map(Connection::close)));
    }
}

impl State {
    /// Tries an idle connection, and a new one if that is stale. The caller holds a permit.
    async fn run_query(&self, plan: &Plan<'_>, row_limit: u32, mut reply: Reply) {
        let mut idle_connection = self.take_idle().await;
        loop {
            let is_reused = idle_connection.is_some();
            let mut connection = match idle_connection.take() {
                Some(connection) => connection,
                None => match Connection::open(&self.database).await {
                    Ok(connection) => connection,
                    Err(cause) => return drop(reply.send(Err(convert_connect_error(&self.database, &cause)))),
                },
            };
            if reply.is_closed() {
                return self.release(connection);
            }

            let _running = self.running_queries.token();
            let (tag, mut was_running) = (connection.get_tag(), false);
            let outcome = {
                let mut query = pin!(connection.fetch(plan, row_limit));
                match tag {
                    Some(tag) => tokio::select! {
                        biased;
                        result = &mut query => Outcome::Finished(result),
                        () = reply.closed() => match self.monitor.cancel_query(tag, query).await {
                            Some(_) => Outcome::Cancelled,
                            None => Outcome::Lost,
                        },
                        () = self.monitor.wait_until_lost(tag, &mut was_running), if is_reused => Outcome::Lost,
                    },
                    None => tokio::select! {
                        result = query => Outcome::Finished(result),
                        // Dropping a SQLite connection interrupts its query.
                        () = reply.closed() => return,
                    },
                }
            };

            match outcome {
                Outcome::Finished(Ok(Ok(rows))) => {
                    self.release(connection);
                    return drop(reply.send(Ok(rows)));
                }
                Outcome::Finished(Ok(Err(too_large))) => {
                    drop(reply.send(Err(too_large)));
                    // The server may still be sending rows.
                    if let Some(tag) = tag {
                        self.monitor.cancel_query(tag, connection.ping()).await;
                        connection.close().await;
                    }
                    return;
                }
                Outcome::Finished(Err(cause)) => {
                    connection.close().await;
                    // A proxy or an operator ends a long query by closing its connection. That is a timeout too.
                    if !is_reused || was_running || !is_stale_connection(&self.database, &cause) {
                        return drop(reply.send(Err(convert_query_error(&self.database, &cause))));
                    }
                }
                Outcome::Cancelled => {
                    // The ping reads the rest of the reply, and consumes a `KILL QUERY` that came after the query's end.
                    if let Ok(Ok(())) = tokio::time::timeout(DRAIN_TIMEOUT, connection.ping()).await {
                        self.release(connection);
                    }
                    return;
                }
                Outcome::Lost => {
                    // Whatever dropped this connection has probably dropped the others.
                    tokio::join!(connection.close(), self.close_idle());
                }
            }
            if reply.is_closed() {
                return;
            }
        }
    }

    async fn take_idle(&self) -> Option<Connection> {
        let (connection, released_at) = self.lock_idle().pop()?;
        if released_at.elapsed() < IDLE_TIMEOUT {
            return Some(connection);
        }
        connection.close().await;
        None
    }

    fn release(&self, connection: Connection) {
        self.lock_idle().push((connection, Instant::now()));
    }

    async fn close_idle(&self) {
        let idle = std::mem::take(&mut *self.lock_idle());
        join_all(idle.into_iter().map(|(connection, _)| connection.close())).await;
    }

    fn lock_idle(&self) -> MutexGuard<'_, Vec<(Connection, Instant)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
