//! What `--trace` prints: a line for each event as it ends, with when it began and how long it took.

use std::time::{Duration, Instant};

use chatdock::{Event, EventKind};

/// A dry run's requests are printed as its result instead.
pub const KINDS: &[EventKind] = {
    use EventKind::{Denied, File, Load, Log, Progress, Query, Request, Run, Warning};
    &[Load, Query, Request, File, Denied, Log, Run, Progress, Warning]
};

pub const HEADING: &str = "  start ms   took ms";

/// The line for an event, in a timeline that began at `origin`.
pub fn line(origin: Instant, event: &Event) -> String {
    let Event { source, kind, started, took, text, .. } = event;
    let ms = |time: Duration| time.as_secs_f64() * 1000.0;
    let (start, took) = (ms(started.saturating_duration_since(origin)), ms(*took));
    match kind {
        EventKind::Denied => format!("{start:10.2}{took:10.2}  DENIED   {text}"),
        EventKind::Query => format!("{start:10.2}{took:10.2}  {kind:8} {text}"),
        _ => format!("{start:10.2}{took:10.2}  {kind:8} {source}: {text}"),
    }
}
