//! `chatdock process`: one message through the attachment pipeline.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use chatdock::{Attachment, CallOptions, Event, EventKind, Host, MediaKind, Processed, Request, Status};
use clap::Args;

use super::output::{Failure, Outcome, note, print_data, print_json};
use super::{Global, timeline};

#[derive(Args)]
pub struct Process {
    /// A request as JSON, or - for standard input; the result is printed as JSON
    #[arg(value_name = "REQUEST.json", conflicts_with_all = ["attach", "text"])]
    request: Option<PathBuf>,
    /// A file or URL to describe, whatever its type; may be repeated
    #[arg(long, value_name = "FILE|URL", allow_hyphen_values = true)]
    attach: Vec<OsString>,
    /// The message's text
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// With --attach, print the result as JSON
    #[arg(long)]
    json: bool,
    /// Show each request and denial, with its duration
    #[arg(long)]
    trace: bool,
}

impl Process {
    pub async fn run(&self, global: &Global) -> Outcome {
        let host = Host::one_shot(global.config()?)?;
        let by_flags = !self.attach.is_empty() || self.text.is_some();
        let request = if by_flags { self.request_from_flags(&host).await? } else { self.read_request(&host)? };
        let processed = host.process(request, &self.options(by_flags)).await;
        host.close().await;
        if self.json || !by_flags {
            print_json(&processed)?;
        } else if !processed.content.is_empty() {
            print_data(format!("{}\n", processed.content))?;
        }
        self.check_attached(&processed)
    }

    fn options(&self, for_a_person: bool) -> CallOptions {
        let (origin, options) = (Instant::now(), CallOptions::default());
        if self.trace {
            note(timeline::HEADING);
            return options.observe(timeline::KINDS, move |event| note(timeline::line(origin, event)));
        }
        let report = |event: &Event| note(format_args!("{}: {}", event.kind, event.text));
        let options = options.observe(&[EventKind::Denied, EventKind::Warning], report);
        if !(for_a_person && io::stderr().is_terminal()) {
            return options;
        }
        let progress = move |event: &Event| {
            note(format_args!("[{:5.1} s] {}: {}", origin.elapsed().as_secs_f32(), event.source, event.text))
        };
        options.observe(&[EventKind::Progress], progress)
    }

    async fn request_from_flags(&self, host: &Host) -> Outcome<Request> {
        let mut attachments = Vec::new();
        for source in &self.attach {
            let name = source.to_string_lossy();
            let is_url =
                ["http://", "https://", "data:"].iter().any(|scheme| name.to_ascii_lowercase().starts_with(scheme));
            attachments.push(if is_url {
                Attachment::from(serde_json::json!({ "url": name }))
            } else {
                Attachment::from_blob(&name, host.read_file(Path::new(source)).await.map_err(Failure::usage)?)
            });
        }
        let mut request = Request::new(self.text.clone().unwrap_or_default(), attachments);
        // Whoever names a file by hand wants it described.
        request.describe = Some(vec![MediaKind::Image, MediaKind::Video, MediaKind::Audio, MediaKind::File]);
        Ok(request)
    }

    fn read_request(&self, host: &Host) -> Outcome<Request> {
        let (name, reader): (_, io::Result<Box<dyn Read>>) = match &self.request {
            None if io::stdin().is_terminal() => {
                return Err(Failure::usage("give a request file, or --attach FILE; see --help"));
            }
            Some(path) if path != Path::new("-") => {
                (path.display().to_string(), std::fs::File::open(path).map(|file| Box::new(file) as _))
            }
            _ => ("standard input".to_owned(), Ok(Box::new(io::stdin()))),
        };
        let (mut json, limit) = (Vec::new(), host.config().limits().blob_bytes());
        let read = reader.and_then(|reader| reader.take(limit + 1).read_to_end(&mut json));
        if read.map_err(|cause| Failure::usage(format!("cannot read {name}: {cause}")))? as u64 > limit {
            return Err(Failure::usage(format!(
                "{name} is larger than a request may be, {} MiB; send attachments by URL or path",
                limit >> 20
            )));
        }
        // Text has no NUL, unless it is UTF-16.
        let hint = if json.contains(&0) { " (to describe a file, use --attach)" } else { "" };
        Request::from_json(&json).map_err(|error| Failure::usage(format!("{name}: {error}{hint}")))
    }

    /// Fails if what `--attach` named has no description.
    fn check_attached(&self, processed: &Processed) -> Outcome {
        let complaints = processed.outcomes.iter().zip(&self.attach).filter_map(|(outcome, source)| {
            let verb = if outcome.status == Status::Skipped { "skipped" } else { "failed" };
            Some(format!("{:.80}: {verb}: {}", source.to_string_lossy(), outcome.error.as_ref()?))
        });
        let complaints = complaints.collect::<Vec<_>>().join("\n");
        if complaints.is_empty() { Ok(()) } else { Err(Failure::failed(complaints)) }
    }
}
