//! Bounds the memory of request bodies, so that large bodies never block small ones.
//!
//! A semaphore is FIFO and can be drained, so one large request would block every later one. Here a reservation is
//! granted only if it leaves as many bytes free as it takes, up to `headroom_bytes`, and a request that fits is
//! granted before earlier ones that do not. After any grant, there is room for a request of half its size or half
//! the headroom, whichever is less.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use super::lock;

pub struct MemoryBudget {
    headroom_bytes: u64,
    state: Mutex<State>,
}

struct State {
    free_bytes: u64,
    waiters: VecDeque<(u64, oneshot::Sender<Reservation>)>,
}

/// Bytes of a budget, which are released on drop.
pub struct Reservation {
    budget: Arc<MemoryBudget>,
    bytes: u64,
}

impl MemoryBudget {
    pub fn new(capacity_bytes: u64, headroom_bytes: u64) -> Arc<Self> {
        let state = State { free_bytes: capacity_bytes, waiters: VecDeque::new() };
        Arc::new(Self { headroom_bytes, state: Mutex::new(state) })
    }

    /// Waits until `bytes` fit. It is cancel-safe.
    pub async fn reserve(self: &Arc<Self>, bytes: u64) -> Option<Reservation> {
        let receiver = {
            let mut state = lock(&self.state);
            if self.try_take(&mut state, 0, bytes) {
                return Some(Reservation { budget: Arc::clone(self), bytes });
            }
            let (sender, receiver) = oneshot::channel();
            state.waiters.retain(|(_, waiter)| !waiter.is_closed());
            state.waiters.push_back((bytes, sender));
            receiver
        };
        receiver.await.ok()
    }

    /// Grows a reservation from `held_bytes` to `total_bytes`, if that leaves the headroom free.
    fn try_take(&self, state: &mut State, held_bytes: u64, total_bytes: u64) -> bool {
        let fits = state.free_bytes + held_bytes >= total_bytes + total_bytes.min(self.headroom_bytes);
        if fits {
            state.free_bytes -= total_bytes - held_bytes;
        }
        fits
    }

    fn release(self: &Arc<Self>, bytes: u64) {
        let mut granted = Vec::new();
        {
            let mut state = lock(&self.state);
            state.free_bytes += bytes;
            for (bytes, waiter) in std::mem::take(&mut state.waiters) {
                if waiter.is_closed() {
                    continue;
                }
                if self.try_take(&mut state, 0, bytes) {
                    granted.push((waiter, Reservation { budget: Arc::clone(self), bytes }));
                } else {
                    state.waiters.push_back((bytes, waiter));
                }
            }
        }
        // A failed send drops its reservation, which locks the state again.
        granted.into_iter().for_each(|(waiter, reservation)| drop(waiter.send(reservation)));
    }
}

impl Reservation {
    /// It never waits, because two requests that each hold part of the budget could deadlock.
    pub fn try_grow_to(&mut self, bytes: u64) -> bool {
        if bytes > self.bytes && self.budget.try_take(&mut lock(&self.budget.state), self.bytes, bytes) {
            self.bytes = bytes;
        }
        self.bytes >= bytes
    }

    pub fn shrink_to(&mut self, bytes: u64) {
        if bytes < self.bytes {
            self.budget.release(std::mem::replace(&mut self.bytes, bytes) - bytes);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::server::get_seeded_config())]

        /// Each step requests a size, and may drop one reservation and cancel one waiter.
        #[test]
        fn grants_stay_within_capacity_leave_room_for_smaller_requests_and_are_all_released(
            steps in prop::collection::vec((2..=100u64, 0..8usize, 0..8usize), 0..40),
        ) {
            let budget = MemoryBudget::new(200, 25);
            let (mut held, mut waiting) = (Vec::<Reservation>::new(), Vec::new());
            for (bytes, held_index, waiting_index) in steps {
                waiting.push((bytes, Box::pin(budget.reserve(bytes))));
                if held_index < held.len() {
                    held.remove(held_index);
                }
                if waiting_index < waiting.len() {
                    drop(waiting.remove(waiting_index));
                }
                waiting.retain_mut(|(_, waiter)| waiter.now_or_never().map(|granted| held.extend(granted)).is_none());

                let free_bytes = lock(&budget.state).free_bytes;
                prop_assert_eq!(free_bytes + held.iter().map(|reservation| reservation.bytes).sum::<u64>(), 200);
                prop_assert!(waiting.iter().all(|(bytes, _)| free_bytes < bytes + bytes.min(&25)));
                let smallest_bytes = held.iter().map(|reservation| reservation.bytes).fold(25, u64::min);
                prop_assert!(budget.reserve(smallest_bytes / 2).now_or_never().is_some());
            }
            drop((held, waiting));
            prop_assert_eq!(lock(&budget.state).free_bytes, 200);
        }
    }
}
