//! Wasmtime, set up for how long the host will live.

use std::num::NonZeroUsize;

use wasmtime::component::{InstancePre, Linker};
use wasmtime::{Enabled, PoolingAllocationConfig};

use super::admission::Admission;
use super::compile_cache::CompileCache;
use crate::capability::{self, Session};
use crate::{Config, Limits, PluginFile};

/// What one plugin may have. A Python runtime has 14 core instances; a JavaScript one has 2 memories.
const CORE_INSTANCES: u32 = 32;
const MEMORIES: u32 = 2;
const TABLES: u32 = 8;
/// How much of a slot is wiped in place for the next call. Giving pages back costs a fault on each, but every
/// describer that waits for a model keeps this much.
const RESIDENT_MEMORY: usize = 384 << 10;
const RESIDENT_TABLE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lifetime {
    /// Slots are reserved at the start, and each call then takes one.
    Long,
    /// A few calls do not repay that.
    OneShot,
}

pub(super) struct Engine {
    linker: Linker<Session>,
    cache: CompileCache,
}

impl Engine {
    pub fn new(config: &Config, lifetime: Lifetime) -> wasmtime::Result<Self> {
        let mut settings = wasmtime::Config::new();
        settings.epoch_interruption(true).native_unwind_info(false).generate_address_map(false);
        settings
            .wasm_backtrace_max_frames(None::<NonZeroUsize>)
            .wasm_backtrace_details(wasmtime::WasmBacktraceDetails::Disable);
        let engine = match lifetime {
            Lifetime::OneShot => wasmtime::Engine::new(&settings)?,
            // The pool reserves terabytes of address space, which `ulimit -v` and small Arm machines do not offer.
            Lifetime::Long => wasmtime::Engine::new(settings.clone().allocation_strategy(pool(&config.limits)))
                .or_else(|_| wasmtime::Engine::new(use_small_reservations(&mut settings)))?,
        };
        let mut linker = Linker::new(&engine);
        capability::link(&mut linker)?;
        Ok(Self { cache: CompileCache::new(config, &engine, lifetime), linker })
    }

    pub fn wasmtime(&self) -> &wasmtime::Engine {
        self.linker.engine()
    }

    /// Also says where the machine code came from. It blocks while it compiles.
    pub fn link(&self, file: &PluginFile) -> wasmtime::Result<(InstancePre<Session>, String)> {
        let (component, origin) = self.cache.component(self.wasmtime(), file)?;
        Ok((self.linker.instantiate_pre(&component)?, origin))
    }
}

/// Reserves address space for each instance only while it runs. The code then checks the bounds of each access.
fn use_small_reservations(settings: &mut wasmtime::Config) -> &mut wasmtime::Config {
    const RESERVED_BYTES: u64 = 256 << 20;
    settings.memory_reservation(RESERVED_BYTES).memory_reservation_for_growth(RESERVED_BYTES)
}

fn pool(limits: &Limits) -> PoolingAllocationConfig {
    let calls = Admission::max_instances(limits);
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(calls)
        .total_stacks(calls)
        .total_core_instances(calls * CORE_INSTANCES)
        .max_core_instances_per_component(CORE_INSTANCES)
        .total_memories(calls * MEMORIES)
        .max_memories_per_component(MEMORIES)
        .max_memories_per_module(MEMORIES)
        .total_tables(calls * TABLES)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .table_elements(Limits::TABLE_ELEMENTS)
        .linear_memory_keep_resident(RESIDENT_MEMORY)
        .table_keep_resident(RESIDENT_TABLE)
        .pagemap_scan(Enabled::Auto);
    pool
}
