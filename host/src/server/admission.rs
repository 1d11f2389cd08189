//! Bounds the requests in flight and the memory of their bodies, separately for messages and for skill calls.
//!
//! The library decides which plugin runs next, fairly between chats. The bounds here are far above its own, so
//! that they add no first-come queue in front of it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use chatdock::{Error, ErrorKind, Limits, Result};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::body::{check_size, read_chunk, with_upload_timeout};
use super::memory_budget::{MemoryBudget, Reservation};

/// The largest body that holds a model's arguments. Only a body with attachments may be larger.
pub const MAX_ARGUMENTS_BYTES: u64 = 4 << 20;
/// A body up to this size needs no reservation: the number of requests in flight bounds its memory.
const UNRESERVED_BODY_BYTES: u64 = 64 << 10;
const IN_FLIGHT_PER_CONCURRENT_CALL: usize = 8;
const MIN_IN_FLIGHT: usize = 256;

/// The two lanes share nothing, so a skill call never waits for a message.
pub struct Admission {
    pub messages: Lane,
    pub skills: Lane,
}

pub struct Lane {
    /// What it admits, for error messages.
    name: &'static str,
    max_in_flight: usize,
    permits: Semaphore,
    permit_timeout: Duration,
    max_body_bytes: u64,
    memory: Arc<MemoryBudget>,
    max_reservation_bytes: u64,
    memory_timeout: Duration,
}

/// The result of reading a body.
pub struct Upload {
    pub reservation: Option<Reservation>,
    /// How long the client took to send it, without the wait for memory.
    pub transfer_time: Duration,
}

impl Admission {
    pub fn new(limits: &Limits) -> Self {
        let max_in_flight = (limits.concurrent_calls() as usize * IN_FLIGHT_PER_CONCURRENT_CALL).max(MIN_IN_FLIGHT);
        let create_lane = |name, max_body_bytes: u64, memory_timeout| {
            let max_reservation_bytes = max_body_bytes.max(8 * MAX_ARGUMENTS_BYTES);
            Lane {
                name,
                max_in_flight,
                permits: Semaphore::new(max_in_flight),
                permit_timeout: limits.queue_time(),
                max_body_bytes,
                memory: MemoryBudget::new(2 * max_reservation_bytes, max_reservation_bytes / 4),
                max_reservation_bytes,
                memory_timeout,
            }
        };
        Self {
            messages: create_lane("messages", limits.blob_bytes(), limits.call_time()),
            skills: create_lane("skill calls", MAX_ARGUMENTS_BYTES, limits.queue_time()),
        }
    }
}

impl Lane {
    /// Counts a request as in flight until the permit is dropped.
    pub async fn acquire_permit(&self) -> Result<SemaphorePermit<'_>> {
        timeout(self.permit_timeout, self.permits.acquire()).await.ok().and_then(Result::ok).ok_or_else(|| {
            let Self { name, max_in_flight, .. } = self;
            let message = format!("{max_in_flight} {name} are already in flight (limits.concurrent_calls); try again");
            Error::new(ErrorKind::Busy, message)
        })
    }

    /// Reserves memory for `body` and reads it into `buffer`. After an error, `buffer` has the part that was read.
    pub async fn read_body(&self, body: &mut Body, buffer: &mut Vec<u8>) -> Result<Upload> {
        let content_length = body.size_hint().lower();
        check_size(content_length, self.max_body_bytes)?;
        let mut reservation = None;
        self.reserve_memory(&mut reservation, content_length, self.memory_timeout).await?;

        let started = Instant::now();
        buffer.reserve_exact(content_length as usize);
        with_upload_timeout(async {
            while let Some(chunk) = read_chunk(body).await? {
                buffer.extend_from_slice(&chunk);
                // Only a body without `Content-Length` can exceed what was checked and reserved above.
                check_size(buffer.len() as u64, self.max_body_bytes)?;
                self.reserve_memory(&mut reservation, buffer.len() as u64, Duration::ZERO).await?;
            }
            Ok(())
        })
        .await?;
        Ok(Upload { reservation, transfer_time: started.elapsed() })
    }

    async fn reserve_memory(
        &self,
        reservation: &mut Option<Reservation>,
        body_bytes: u64,
        wait: Duration,
    ) -> Result<()> {
        if body_bytes <= UNRESERVED_BODY_BYTES {
            return Ok(());
        }
        // Two copies exist at a time: the parsed request, and the raw body, the decoded bytes or the response.
        let bytes = self.max_reservation_bytes.min(2 * body_bytes);
        let is_reserved = match reservation {
            Some(reservation) => reservation.try_grow_to(bytes),
            None => {
                *reservation = timeout(wait, self.memory.reserve(bytes)).await.ok().flatten();
                reservation.is_some()
            }
        };
        if is_reserved {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Busy, "too many large requests are in flight; try again, or send attachments by URL"))
    }
}
