//! Lets simultaneous requests for the same description share one run.

use std::collections::HashMap;
use std::mem::DropGuard;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::OnceCell;

use super::Description;
use crate::Result;

/// A run's result, and the deadline that it ran under.
type Flight = OnceCell<(Result<Description>, Instant)>;

#[derive(Default)]
pub(super) struct SingleFlight(Mutex<HashMap<String, Arc<Flight>>>);

impl SingleFlight {
    /// The result of `work`, or of the same work that another caller has begun; and whether `work` itself ran.
    ///
    /// If the leader is cancelled, or fails with much less time left than this caller has, the work runs again.
    pub async fn join(
        &self,
        key: &str,
        deadline: Instant,
        work: impl Future<Output = Result<Description>>,
    ) -> (Result<Description>, bool) {
        let mut work = std::pin::pin!(work);
        loop {
            let flight = DropGuard::new(self.enter_flight(key), |flight| self.leave_flight(key, flight));
            let mut is_leader = false;
            let lead = async {
                is_leader = true;
                (work.as_mut().await, deadline)
            };
            let (result, leader_deadline) = flight.get_or_init(|| lead).await;
            let now = Instant::now();
            let has_more_time =
                deadline.saturating_duration_since(now) / 2 > leader_deadline.saturating_duration_since(now);
            if is_leader || result.is_ok() || !has_more_time {
                return (result.clone(), is_leader);
            }
        }
    }

    fn enter_flight(&self, key: &str) -> Arc<Flight> {
        let mut flights = self.lock();
        let flight = flights.entry(key.to_owned()).or_default();
        // A finished flight is not joined, so that its failure is not reused.
        if flight.initialized() {
            *flight = Arc::default();
        }
        Arc::clone(flight)
    }

    /// The last caller to leave removes the entry.
    fn leave_flight(&self, key: &str, flight: Arc<Flight>) {
        let mut flights = self.lock();
        // Dropped under the lock, so that two callers who leave together do not count each other.
        drop(flight);
        if flights.get(key).is_some_and(|flight| Arc::strong_count(flight) == 1) {
            flights.remove(key);
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Arc<Flight>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
