//! The log, one JSON line a call on standard error, and the metrics that count the same calls.
//!
//! A skill's errors and most events can quote chat text, so only their kinds and counts are logged. An
//! attachment's failure is logged with its redacted message.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};
use std::{io, mem};

use chatdock::{CallOptions, Context, Error, ErrorKind, Event, EventKind, Plugin, Processed, Status};
use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::lock;
use super::log_writer::LogWriter;
use super::metrics::Metrics;
use super::redaction::redact_message;

/// Distinct causes in one line.
const MAX_CAUSES: usize = 8;

pub struct Journal {
    pub metrics: Metrics,
    writer: Arc<LogWriter<Entry>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry {
    Call(Line),
    Announcement(Value),
}

/// A call under way. Its line is written when the last of its work is gone, however that comes about.
pub struct Record {
    journal: Arc<Journal>,
    started: Instant,
    line: Mutex<Line>,
}

#[derive(Default, Serialize)]
struct Line {
    #[serde(serialize_with = "timestamp")]
    time: Option<SystemTime>,
    event: &'static str,
    route: &'static str,
    /// The skill that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    plugin: Option<String>,
    outcome: Cow<'static, str>,
    #[serde(rename = "duration_ms", serialize_with = "milliseconds")]
    took: Duration,
    denials: u32,
    #[serde(skip_serializing_if = "is_zero")]
    warnings: u32,
    /// The resolvers and describers that ran.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    runs: Vec<Run>,
    /// Why attachments were not described or saved, and the host's warnings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<Cause>,
    #[serde(skip)]
    has_failed_attachment: bool,
}

#[derive(PartialEq, Serialize)]
struct Cause {
    /// The kind of the error, or `warning`.
    kind: String,
    message: String,
}

#[derive(Serialize)]
struct Run {
    plugin: String,
    outcome: String,
    #[serde(rename = "duration_ms", serialize_with = "milliseconds")]
    took: Duration,
}

impl Journal {
    /// Starts the thread that writes the log.
    pub fn start() -> io::Result<Arc<Self>> {
        let metrics = Metrics::new().map_err(io::Error::other)?;
        Ok(Arc::new(Self { metrics, writer: LogWriter::start()? }))
    }

    /// Starts the record of a call. Unless it is finished, it says that its client gave up.
    pub fn begin(self: &Arc<Self>, route: &'static str) -> Arc<Record> {
        self.metrics.in_flight.inc();
        let line = Line { event: "call", route, outcome: "cancelled".into(), ..Line::default() };
        Arc::new(Record { journal: Arc::clone(self), started: Instant::now(), line: Mutex::new(line) })
    }

    /// Logs a line about the server itself, without the batch delay. It never blocks.
    pub fn announce(&self, event: &str, details: Value) {
        let mut line = json!({"time": rfc3339(SystemTime::now()), "event": event});
        details.as_object().into_iter().flatten().for_each(|(key, value)| line[key] = value.clone());
        self.enqueue(Entry::Announcement(line));
        self.writer.request_flush();
    }

    /// Waits until the queued lines are written, but only briefly if nobody reads them.
    pub fn flush(&self) {
        self.writer.flush();
    }

    fn count(&self, line: &Line) {
        let Metrics { requests, request_seconds, calls, call_seconds, .. } = &self.metrics;
        requests.with_label_values(&[line.route, &line.outcome]).inc();
        request_seconds.with_label_values(&[line.route]).observe(line.took.as_secs_f64());
        let skill = line.plugin.iter().map(|skill| (skill.as_str(), &*line.outcome, line.took));
        for (plugin, outcome, took) in skill.chain(line.runs.iter().map(|run| (&*run.plugin, &*run.outcome, run.took)))
        {
            calls.with_label_values(&[plugin, outcome]).inc();
            call_seconds.with_label_values(&[plugin]).observe(took.as_secs_f64());
        }
    }

    fn enqueue(&self, entry: Entry) {
        if !self.writer.push_line(entry) {
            self.metrics.lost_lines.inc();
        }
    }
}

impl Line {
    fn add_cause(&mut self, kind: impl ToString, message: &str) {
        if self.causes.len() < MAX_CAUSES {
            let cause = Cause { kind: kind.to_string(), message: redact_message(message) };
            if !self.causes.contains(&cause) {
                self.causes.push(cause);
            }
        }
    }
}

impl Record {
    /// Options for a call of `skill` that report to this record.
    pub fn skill_options(self: &Arc<Self>, skill: &Plugin, context: Context) -> CallOptions {
        lock(&self.line).plugin = Some(skill.name().to_owned());
        self.observe(CallOptions::new(context), &[EventKind::Denied])
    }

    /// Options for the pipeline that report to this record.
    pub fn pipeline_options(self: &Arc<Self>, deadline: Instant) -> CallOptions {
        self.observe(
            CallOptions::default().deadline(deadline),
            &[EventKind::Denied, EventKind::Run, EventKind::Warning],
        )
    }

    /// Counts what became of a message's attachments.
    pub fn count_attachments(&self, processed: &Processed) {
        for outcome in &processed.outcomes {
            let status = match outcome.status {
                Status::Described if outcome.cached => "cached",
                Status::Described => "described",
                Status::Skipped => "skipped",
                Status::Failed => "failed",
            };
            self.journal.metrics.attachments.with_label_values(&[status]).inc();
            let failure = outcome.error.as_ref().filter(|_| outcome.status == Status::Failed);
            if failure.is_some() || outcome.workspace_error.is_some() {
                failure.into_iter().chain(&outcome.workspace_error).for_each(|error| self.record_failure(error));
                let mut line = lock(&self.line);
                line.warnings += 1;
                line.has_failed_attachment = true;
            }
        }
    }

    /// Logs why an attachment could not be fetched, described or saved.
    pub fn record_failure(&self, error: &Error) {
        lock(&self.line).add_cause(error.kind(), error.message());
    }

    /// Notes how the call ended.
    pub fn finish(&self, failure: Option<ErrorKind>) {
        let mut line = lock(&self.line);
        line.outcome = match failure {
            Some(kind) => kind.to_string().into(),
            None if line.has_failed_attachment => "partial".into(),
            None => "ok".into(),
        };
        line.took = self.started.elapsed();
    }

    fn observe(self: &Arc<Self>, options: CallOptions, kinds: &'static [EventKind]) -> CallOptions {
        let record = Arc::clone(self);
        options.observe(kinds, move |event| record.note(event))
    }

    fn note(&self, Event { source, kind, took, text, .. }: &Event) {
        let mut line = lock(&self.line);
        match kind {
            // The text of this kind alone is a fixed word.
            EventKind::Run => line.runs.push(Run { plugin: source.clone(), outcome: text.clone(), took: *took }),
            EventKind::Denied => {
                line.denials += 1;
                self.journal.metrics.denials.with_label_values(&[source]).inc();
            }
            _ => {
                line.warnings += 1;
                line.add_cause(kind, text);
            }
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let mut line = mem::take(self.line.get_mut().unwrap_or_else(PoisonError::into_inner));
        line.time = Some(SystemTime::now());
        if line.took.is_zero() {
            line.took = self.started.elapsed();
        }
        self.journal.metrics.in_flight.dec();
        self.journal.count(&line);
        self.journal.enqueue(Entry::Call(line));
    }
}

fn rfc3339(time: SystemTime) -> String {
    DateTime::<Utc>::from(time).to_rfc3339_opts(SecondsFormat::Millis, true)
}

fn timestamp<S: Serializer>(time: &Option<SystemTime>, serializer: S) -> Result<S::Ok, S::Error> {
    time.map(rfc3339).serialize(serializer)
}

fn milliseconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_micros() as f64 / 1000.0)
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}
