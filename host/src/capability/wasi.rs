//! WASI with nothing granted: clocks, random numbers, output into the log, and HTTP through the gate.

use std::sync::Arc;
use std::time::Duration;

use wasmtime_wasi::{HostWallClock, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::output::Output;
use super::{Access, Session, http};

const RANDOM_BYTES: u64 = 1 << 20;
/// One set of `wasi:http` headers. The host holds it, and a plugin may have one for each handle.
const HEADERS_BYTES: usize = 16 << 10;

pub(super) struct Wasi {
    /// Made on first use: many calls never touch WASI, and seeding it costs as much as an instance.
    context: Option<(WasiCtx, Output)>,
    http: WasiHttpCtx,
    hooks: http::WasiHooks,
}

impl Wasi {
    pub fn new(access: &Arc<Access>) -> Self {
        let mut http = WasiHttpCtx::new();
        http.set_field_size_limit(HEADERS_BYTES);
        Self { context: None, http, hooks: http::WasiHooks(Arc::clone(access)) }
    }
}

impl Session {
    /// What the plugin wrote to standard output and error.
    pub fn output(&self) -> String {
        self.wasi.context.as_ref().map(|(_, output)| output.text()).unwrap_or_default()
    }
}

impl WasiView for Session {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let (ctx, _) = self.wasi.context.get_or_insert_with(|| {
            let output = Output::default();
            let mut builder = WasiCtx::builder();
            builder.stdout(output.clone()).stderr(output.clone()).max_random_size(RANDOM_BYTES);
            if let Some(now) = self.access.call.options.stand_in.as_ref().and_then(|stand_in| stand_in.now()) {
                builder.wall_clock(StoppedClock(now));
            }
            (builder.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).build(), output)
        });
        WasiCtxView { ctx, table: &mut self.handles }
    }
}

impl WasiHttpView for Session {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.wasi.hooks, table: &mut self.handles, ctx: &mut self.wasi.http }
    }
}

/// A test case's clock.
struct StoppedClock(Duration);

impl HostWallClock for StoppedClock {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        self.0
    }
}
