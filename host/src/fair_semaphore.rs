//! A semaphore that shares its permits fairly between keys, such as chats.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

/// Gives each free permit to the waiting key that holds the fewest. Such keys take turns, and the waiters of one
/// key are served in order of arrival. A clone shares the permits.
#[derive(Clone)]
pub struct FairSemaphore(Arc<Mutex<State>>);

/// One permit, which is released when this is dropped.
pub struct FairPermit {
    /// `None` for a permit that was revoked before any waiter received it.
    semaphore: Option<FairSemaphore>,
    key: u64,
}

#[derive(Default)]
struct State {
    capacity: usize,
    reserve: usize,
    held_count: usize,
    waiter_count: usize,
    /// Has an entry for each key that holds a permit or waits for one.
    keys: HashMap<u64, KeyState>,
    /// Increases with each grant and each new key.
    sequence: u64,
}

#[derive(Default)]
struct KeyState {
    held_count: usize,
    waiters: VecDeque<oneshot::Sender<FairPermit>>,
    /// The sequence number of its last grant, or of its arrival.
    last_served: u64,
}

impl FairSemaphore {
    /// A semaphore of which at most `capacity` permits are held at once.
    pub fn new(capacity: usize) -> Self {
        Self::with_reserve(capacity, 0)
    }

    /// Like [`new`](Self::new), with `reserve` extra permits. While one key holds more than half of `capacity`,
    /// each key that holds none may take one of them. So one key cannot block all others.
    pub fn with_reserve(capacity: usize, reserve: usize) -> Self {
        Self(Arc::new(Mutex::new(State { capacity, reserve, ..State::default() })))
    }

    /// Waits for a permit. Dropping the future leaves the queue.
    pub async fn acquire(&self, key: u64) -> FairPermit {
        let receiver = {
            let mut state = self.lock();
            if state.waiter_count == 0 && state.held_count < state.capacity {
                return self.grant_permit(&mut state, key);
            }
            let (sender, receiver) = oneshot::channel();
            let waiters = &mut state.get_key(key).waiters;
            // Cancelled waiters are dropped here too, so that they cannot pile up while no permit is released.
            let cancelled_count = waiters.iter().take_while(|waiter| waiter.is_closed()).count();
            waiters.drain(..cancelled_count);
            waiters.push_back(sender);
            state.waiter_count = state.waiter_count + 1 - cancelled_count;
            self.wake_waiters(&mut state);
            receiver
        };
        receiver.await.expect("a sender is dropped only after its receiver")
    }

    /// Changes the capacity. Permits that are already held stay valid.
    pub(crate) fn set_capacity(&self, capacity: usize) {
        let mut state = self.lock();
        state.capacity = capacity;
        self.wake_waiters(&mut state);
    }

    pub(crate) fn capacity(&self) -> usize {
        self.lock().capacity
    }

    pub(crate) fn held_count(&self) -> usize {
        self.lock().held_count
    }

    fn grant_permit(&self, state: &mut State, key: u64) -> FairPermit {
        state.held_count += 1;
        state.sequence += 1;
        let sequence = state.sequence;
        let key_state = state.get_key(key);
        key_state.held_count += 1;
        key_state.last_served = sequence;
        FairPermit { semaphore: Some(self.clone()), key }
    }

    fn wake_waiters(&self, state: &mut State) {
        while let Some((key, waiter)) = state.pop_next_waiter() {
            if let Err(mut permit) = waiter.send(self.grant_permit(state, key)) {
                // The lock is held, so the permit's destructor must not take it.
                permit.semaphore = None;
                state.release(key);
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn get_key(&mut self, key: u64) -> &mut KeyState {
        self.keys.entry(key).or_insert_with(|| {
            self.sequence += 1;
            KeyState { last_served: self.sequence, ..KeyState::default() }
        })
    }

    /// The waiter that gets the next permit, if one is free.
    fn pop_next_waiter(&mut self) -> Option<(u64, oneshot::Sender<FairPermit>)> {
        if self.waiter_count == 0 || self.held_count >= self.capacity.saturating_add(self.reserve) {
            return None;
        }
        let needs_reserve = self.held_count >= self.capacity;
        if needs_reserve && self.keys.values().all(|key| key.held_count <= self.capacity / 2) {
            return None;
        }
        let candidates = self.keys.iter_mut().filter(|(_, key)| !key.waiters.is_empty());
        let (&key, key_state) = candidates.min_by_key(|(_, key)| (key.held_count, key.last_served))?;
        if needs_reserve && key_state.held_count > 0 {
            return None;
        }
        self.waiter_count -= 1;
        Some((key, key_state.waiters.pop_front()?))
    }

    fn release(&mut self, key: u64) {
        self.held_count -= 1;
        let key_state = self.get_key(key);
        key_state.held_count -= 1;
        if key_state.held_count == 0 && key_state.waiters.is_empty() {
            self.keys.remove(&key);
        }
    }
}

impl Drop for FairPermit {
    fn drop(&mut self) {
        if let Some(semaphore) = &self.semaphore {
            let mut state = semaphore.lock();
            state.release(self.key);
            semaphore.wake_waiters(&mut state);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::LocalBoxFuture;
    use proptest::prelude::*;

    use super::*;

    /// The permits that are held, and the requests that still wait, each in order.
    struct Fixture<'a> {
        semaphore: &'a FairSemaphore,
        held: Vec<FairPermit>,
        waiting: Vec<LocalBoxFuture<'a, FairPermit>>,
    }

    impl<'a> Fixture<'a> {
        fn new(semaphore: &'a FairSemaphore, keys: &[u64]) -> Self {
            let mut fixture = Self { semaphore, held: Vec::new(), waiting: Vec::new() };
            keys.iter().for_each(|&key| fixture.request(key));
            fixture
        }

        fn request(&mut self, key: u64) {
            self.waiting.push(self.semaphore.acquire(key).boxed_local());
            self.poll_waiters();
        }

        fn release_oldest(&mut self) -> Option<u64> {
            let key = (!self.held.is_empty()).then(|| self.held.remove(0).key);
            self.poll_waiters();
            key
        }

        fn poll_waiters(&mut self) {
            self.waiting.retain_mut(|waiter| waiter.now_or_never().map(|permit| self.held.push(permit)).is_none());
        }
    }

    #[test]
    fn keys_take_turns_whatever_their_backlog() {
        let semaphore = FairSemaphore::new(1);
        let mut fixture = Fixture::new(&semaphore, &[1, 1, 1, 1, 2, 2, 3]);
        let order: Vec<_> = std::iter::from_fn(|| fixture.release_oldest()).collect();
        assert_eq!(order, [1, 1, 2, 3, 1, 2, 1]);
    }

    #[test]
    fn the_reserve_serves_only_keys_that_another_key_blocks() {
        let get_holders = |keys| -> Vec<_> {
            Fixture::new(&FairSemaphore::with_reserve(4, 2), keys).held.iter().map(|permit| permit.key).collect()
        };
        assert_eq!(get_holders(&[1, 1, 1, 1, 1, 2, 2, 3, 4]), [1, 1, 1, 1, 2, 3]);
        assert_eq!(get_holders(&[1, 2, 3, 4, 5]), [1, 2, 3, 4]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_permit_is_lost_or_exceeds_the_capacity(steps in prop::collection::vec((0..4u8, 0..4u64), 0..60)) {
            let semaphore = FairSemaphore::new(3);
            let mut fixture = Fixture::new(&semaphore, &[]);
            for (action, key) in steps {
                match action {
                    0 => drop(fixture.release_oldest()),
                    1 if !fixture.waiting.is_empty() => drop(fixture.waiting.remove(key as usize % fixture.waiting.len())),
                    _ => fixture.request(key),
                }
                prop_assert!(fixture.held.len() == 3 || (fixture.held.len() < 3 && fixture.waiting.is_empty()));
            }
            drop(fixture);
            let state = semaphore.lock();
            prop_assert_eq!((state.held_count, state.waiter_count, state.keys.len()), (0, 0, 0));
        }
    }
}
