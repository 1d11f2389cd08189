//! Bounds the running instances. Each world has its own slots, so a describer that waits for a model never delays
//! a skill or a download. Chats share each world's slots fairly.

use crate::error::error;
use crate::{FairPermit, FairSemaphore, Limits, Result, World};

pub(super) struct Admission {
    limits: Limits,
    skills: FairSemaphore,
    resolvers: FairSemaphore,
    describers: FairSemaphore,
}

impl Admission {
    pub fn new(limits: Limits) -> Self {
        let capacity = limits.concurrent_calls();
        let create_slots = || FairSemaphore::with_reserve(capacity as usize, get_reserve(capacity) as usize);
        Self { limits, skills: create_slots(), resolvers: create_slots(), describers: create_slots() }
    }

    /// The most instances that can exist at once, in all three worlds.
    pub fn max_instances(limits: &Limits) -> u32 {
        3 * (limits.concurrent_calls() + get_reserve(limits.concurrent_calls()))
    }

    /// Waits for a slot. A skill fails with `busy` after the queue time, because its caller can try again. A resolver
    /// or describer is part of an admitted message, so it waits until the caller's deadline cancels it.
    pub async fn acquire_slot(&self, world: World, chat_key: u64) -> Result<FairPermit> {
        match world {
            World::Resolver => Ok(self.resolvers.acquire(chat_key).await),
            World::Describer => Ok(self.describers.acquire(chat_key).await),
            World::Skill => {
                tokio::time::timeout(self.limits.queue_time(), self.skills.acquire(chat_key)).await.map_err(|_| {
                    let capacity = self.limits.concurrent_calls();
                    error!(Busy, "{capacity} calls are already running (limits.concurrent_calls); try again")
                })
            }
        }
    }
}

/// The extra slots that other chats can use while one chat holds most of `capacity`.
fn get_reserve(capacity: u32) -> u32 {
    capacity / 4
}
