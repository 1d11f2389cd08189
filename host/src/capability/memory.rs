//! Holds each plugin's memories and tables to their limits, and all plugins' memory together to one budget.
//!
//! A describer whose memory grows is decoding. Only as many of those run as there are cores: more would finish no
//! sooner, and each would hold its memory for longer.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;
use wasmtime::ResourceLimiterAsync;

use super::Access;
use crate::error::error;
use crate::{FairSemaphore, Limits, World, text};

/// What every call has without asking, so that greedy calls never hold up an ordinary one.
const OWN_BYTES: u64 = 8 << 20;
/// A describer that grows by more than this needs a decoding permit.
const DECODING_BYTES: u64 = 2 << 20;
/// An instance that has grown by more than this is replaced at a checkpoint.
const RESTART_BYTES: u64 = 1 << 20;
/// A decoder that has computed for this long gives up its permit, so that long decodes cannot block all others.
/// Counting elapsed time instead would let every permit expire on an overloaded machine.
const MAX_DECODING_CPU_TIME: Duration = Duration::from_secs(5);
/// A decoder that sleeps does not compute, so its permit also expires.
const DECODING_PERMIT_LIFETIME: Duration = Duration::from_secs(60);

/// The memory that calls share beyond their own.
pub(super) struct SharedMemory {
    /// One permit a MiB.
    budget: Arc<Semaphore>,
    /// One call may go past the budget. Else calls that each hold a part could all wait for more.
    overdraft: Arc<Semaphore>,
    /// One permit a core. Counting the cores reads several files, which a one-shot skill run does not need.
    decoders: LazyLock<FairSemaphore>,
}

impl SharedMemory {
    pub fn new(limits: &Limits) -> Self {
        let budget = Arc::new(Semaphore::new(limits.shared_memory_mib() as usize));
        let create_decoders = || FairSemaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get));
        Self { budget, overdraft: Arc::new(Semaphore::new(1)), decoders: LazyLock::new(create_decoders) }
    }
}

/// Counts all of an instance's memories together, and all of its tables.
pub(crate) struct MemoryLimit {
    access: Arc<Access>,
    bytes: u64,
    elements: usize,
    /// How far it may grow without asking again.
    covered: u64,
    permits: Vec<OwnedSemaphorePermit>,
    /// What it has added to its initial memory.
    grown_bytes: u64,
    /// An instance waits for a decoding permit at most once, before it has grown. So it never waits for one while
    /// it holds memory that a permit's holder needs.
    may_need_decoding_permit: bool,
    /// The task that holds the permit until it expires.
    decoding_permit: Option<AbortOnDropHandle<()>>,
    cpu_time: Duration,
}

impl MemoryLimit {
    pub fn new(access: Arc<Access>) -> Self {
        Self {
            may_need_decoding_permit: access.grants.manifest.world == World::Describer,
            access,
            bytes: 0,
            elements: 0,
            covered: OWN_BYTES,
            permits: Vec::new(),
            grown_bytes: 0,
            decoding_permit: None,
            cpu_time: Duration::ZERO,
        }
    }

    /// Whether replacing the instance would free a useful amount of memory.
    pub(super) fn is_large(&self) -> bool {
        self.grown_bytes > RESTART_BYTES
    }

    /// Releases the decoding permit, because the instance is about to wait for the network.
    pub(super) fn end_decoding(&mut self) {
        self.decoding_permit = None;
    }

    /// Counts `time` that the instance has spent computing.
    pub fn add_cpu_time(&mut self, time: Duration) {
        self.cpu_time += time;
        if self.cpu_time > MAX_DECODING_CPU_TIME {
            self.end_decoding();
        }
    }

    /// Waits until there is room for `more` bytes. The call's deadline ends the wait.
    pub(super) async fn make_room(&mut self, more: u64) -> wasmtime::Result<()> {
        let SharedMemory { budget, overdraft, decoders } = &self.access.resources.memory;
        if self.may_need_decoding_permit && self.grown_bytes + more > DECODING_BYTES {
            self.may_need_decoding_permit = false;
            let permit = decoders.acquire(self.access.call.chat_key).await;
            self.decoding_permit = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                tokio::time::sleep(DECODING_PERMIT_LIFETIME).await;
                drop(permit);
            })));
        }
        let missing_mib = (self.bytes + more).saturating_sub(self.covered).div_ceil(1 << 20);
        if missing_mib == 0 {
            return Ok(());
        }
        // The semaphore is FIFO, so a request larger than the whole budget would block every later one.
        let can_fit = missing_mib <= self.access.call.budget.limits.shared_memory_mib().into();
        let (permit, covered) = tokio::select! {
            biased;
            permit = Arc::clone(budget).acquire_many_owned(missing_mib as u32), if can_fit => {
                (permit, self.covered + (missing_mib << 20))
            }
            permit = Arc::clone(overdraft).acquire_owned() => (permit, u64::MAX),
        };
        self.permits.push(permit?);
        self.covered = covered;
        Ok(())
    }
}

/// Each refusal is an error, not a failed `grow`, so that the caller hears the cause and not an abort.
#[wasmtime_wasi::async_trait]
impl ResourceLimiterAsync for MemoryLimit {
    async fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        let limit = self.access.call.budget.limits.memory_bytes();
        let added_bytes = desired.saturating_sub(current) as u64;
        self.bytes = self.bytes.saturating_add(added_bytes);
        if current > 0 {
            self.grown_bytes = self.grown_bytes.saturating_add(added_bytes);
        }
        if self.bytes > limit {
            let limit = text::size(limit);
            return Err(error!(Stopped, "it needed more than {limit} of memory (limits.memory_mib)").into());
        }
        self.make_room(0).await.map(|()| true)
    }

    async fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.elements = self.elements.saturating_add(desired.saturating_sub(current));
        if self.elements > Limits::TABLE_ELEMENTS {
            return Err(error!(Stopped, "its tables grew past {} elements", Limits::TABLE_ELEMENTS).into());
        }
        Ok(true)
    }
}
