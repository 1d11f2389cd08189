//! What `/metrics` counts. Each label is a route, a loaded plugin's name or a fixed word, so there are few series.

use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder};

/// From a skill's fraction of a millisecond to a long video's two minutes.
const SECONDS: [f64; 12] = [0.0005, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0];

pub struct Metrics {
    pub requests: IntCounterVec,
    pub request_seconds: HistogramVec,
    pub in_flight: IntGauge,
    pub calls: IntCounterVec,
    pub call_seconds: HistogramVec,
    pub denials: IntCounterVec,
    pub attachments: IntCounterVec,
    pub lost_lines: IntCounter,
    registry: Registry,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("chatdock".to_owned()), None)?;
        let counter = |name, help, labels| add(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let seconds = |name, help, label| {
            add(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(SECONDS.into()), &[label])?)
        };
        Ok(Self {
            requests: counter("requests_total", "Requests that have ended.", &["route", "outcome"])?,
            request_seconds: seconds("request_seconds", "How long requests took.", "route")?,
            in_flight: add(&registry, IntGauge::new("requests_in_flight", "Requests that wait or run.")?)?,
            calls: counter("calls_total", "Calls of plugins.", &["plugin", "outcome"])?,
            call_seconds: seconds("call_seconds", "How long calls of plugins took.", "plugin")?,
            denials: counter("denials_total", "Things that a plugin tried and the host refused.", &["plugin"])?,
            attachments: counter("attachments_total", "Attachments of processed messages.", &["status"])?,
            lost_lines: add(&registry, IntCounter::new("log_lines_lost_total", "Lines that nobody read in time.")?)?,
            registry,
        })
    }

    /// In Prometheus's text format.
    pub fn text(&self) -> prometheus::Result<String> {
        TextEncoder.encode_to_string(&self.registry.gather())
    }
}

fn add<T: Collector + Clone + 'static>(registry: &Registry, metric: T) -> prometheus::Result<T> {
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
