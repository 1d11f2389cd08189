//! Takes each attachment of a message through the stages, and puts the result together.

use std::sync::Arc;
use std::time::Instant;

use tokio::task::JoinSet;

use super::credentials::Prepared;
use super::inject::inject;
use super::{Attachment, Description, Outcome, Processed, Request, Stages, Status};
use crate::call::hash_chat;
use crate::error::{bail, error};
use crate::{Error, ErrorKind, EventKind, MediaKind, Plugin, Result};

/// How far an attachment got.
struct Journey {
    outcome: Outcome,
    description: Option<String>,
    attachment: Attachment,
}

/// Why an attachment has no description.
struct Halt(Status, Error);

impl Stages {
    pub async fn process(mut self, mut request: Request) -> Processed {
        if let Some(session) = &request.workspace_context {
            self.chat_key = hash_chat((&session.session_type, &session.session_id));
        }
        let (content, attachments) = (std::mem::take(&mut request.content), std::mem::take(&mut request.attachments));
        let shared = Arc::new((self, request));
        // A task for each, so that they decode on all cores. Dropping the set stops them.
        let mut tasks = JoinSet::new();
        let mut attachments = attachments.into_iter().enumerate();
        for (index, attachment) in attachments.by_ref().take(shared.0.sandbox.limits.attachments()) {
            let shared = Arc::clone(&shared);
            tasks.spawn(async move { shared.0.journey(index, attachment, &shared.1).await });
        }
        let mut journeys = tasks.join_all().await;
        // The rest are refused at once, and there may be thousands: too many for a task each.
        for (index, attachment) in attachments {
            journeys.push(shared.0.journey(index, attachment, &shared.1).await);
        }
        journeys.sort_by_key(|journey| journey.outcome.index);

        let descriptions = journeys.iter().filter_map(|Journey { outcome, description, .. }| {
            Some((outcome.index, outcome.kind, description.as_deref()?))
        });
        let mut processed = Processed { content: inject(content, descriptions), attachments: vec![], outcomes: vec![] };
        for Journey { outcome, description, attachment } in journeys {
            processed.outcomes.push(outcome);
            processed.attachments.extend(description.is_none().then_some(attachment));
        }
        processed
    }

    async fn journey(&self, index: usize, attachment: Attachment, request: &Request) -> Journey {
        let started = Instant::now();
        let prepared = self.prepare(attachment, request.channel.as_deref(), None);
        let mut outcome = Outcome {
            index,
            status: Status::Described,
            kind: prepared.attachment.claimed_kind().unwrap_or(MediaKind::File),
            mime_type: None,
            cached: false,
            workspace_path: None,
            workspace_error: None,
            error: None,
        };
        let description = match self.travel(&prepared, request, &mut outcome).await {
            Ok(Description { text, cached }) => {
                outcome.cached = cached;
                Some(text)
            }
            Err(Halt(status, error)) => {
                (outcome.status, outcome.error) = (status, Some(error));
                None
            }
        };
        self.progress(index, started, || match (&outcome.error, outcome.cached) {
            (Some(error), _) => format!("not described ({})", error.kind()),
            (None, true) => "described, from the cache".to_owned(),
            (None, false) => "described".to_owned(),
        });
        Journey { outcome, description, attachment: prepared.attachment }
    }

    async fn travel(&self, prepared: &Prepared, request: &Request, outcome: &mut Outcome) -> Result<Description, Halt> {
        let failed = |error| Halt(Status::Failed, error);
        // Only a choice of the operator's is a reason to skip: a describer that is broken fails.
        let halted = |error: Error| match error.kind() {
            ErrorKind::NotConfigured => Halt(Status::Skipped, error),
            _ => failed(error),
        };
        let (started, index, most) = (Instant::now(), outcome.index, self.sandbox.limits.attachments());
        if index >= most {
            return Err(failed(error!(
                TooLarge,
                "only the first {most} attachments of a message are handled (limits.attachments)"
            )));
        }
        prepared.attachment.fields().map_err(failed)?;
        let session = request.workspace_context.as_ref();
        // Bytes that came inline cost nothing to look at, and they decide.
        if session.is_none() && prepared.attachment.inline().is_none() {
            self.check_worth_fetching(prepared.attachment.claimed_kind(), request).map_err(halted)?;
        }

        let media =
            self.in_time("fetching it", self.fetch(prepared, request.channel.as_deref())).await.map_err(failed)?;
        (outcome.kind, outcome.mime_type) = (media.kind, Some(media.mime_type));
        self.progress(index, started, || format!("fetched {:?}", media.content));
        let sha256 = media.content.sha256().await.map_err(failed)?;

        let save = async {
            let save = self.pipeline.workspace.save(session?, &media.content, &sha256, &prepared.attachment);
            Some(self.in_time("saving it", save).await)
        };
        let describe = async {
            self.check_wanted(media.kind, request).map_err(halted)?;
            let describer = self.describer(media.kind, Some(media.mime_type)).map_err(halted)?;
            let description = self.in_time("describing it", self.describe_once(describer, &media, &sha256)).await;
            description.map_err(|error| if lacks_service(describer, &error) { halted(error) } else { failed(error) })
        };
        let (saved, description) = tokio::join!(save, describe);
        match saved {
            Some(Ok(path)) => outcome.workspace_path = Some(path),
            Some(Err(error)) => outcome.workspace_error = Some(error),
            None => {}
        }
        description
    }

    /// An attachment that claims no kind may turn out to be any.
    fn check_worth_fetching(&self, claimed: Option<MediaKind>, request: &Request) -> Result<()> {
        let check = |kind| self.check_wanted(kind, request).and_then(|()| self.check_describable(kind));
        match claimed {
            Some(kind) => check(kind),
            None if self.wanted(request).iter().any(|&kind| check(kind).is_ok()) => Ok(()),
            None => check(self.wanted(request).first().copied().unwrap_or(MediaKind::File)),
        }
    }

    fn check_wanted(&self, kind: MediaKind, request: &Request) -> Result<()> {
        if !self.wanted(request).contains(&kind) {
            bail!(
                NotConfigured,
                "the type {kind} is not described; add it to `describe` in the request or the configuration"
            );
        }
        Ok(())
    }

    fn wanted<'a>(&'a self, request: &'a Request) -> &'a [MediaKind] {
        request.describe.as_ref().unwrap_or(&self.pipeline.described)
    }

    fn progress(&self, index: usize, started: Instant, text: impl FnOnce() -> String) {
        self.options.emit(&format!("attachment {}", index + 1), EventKind::Progress, started, text);
    }
}

/// Whether `error` asks for a service that the operator has left out. Any other `not-configured` is a broken setting.
fn lacks_service(describer: &Plugin, error: &Error) -> bool {
    let mut absent_services = describer.grants().services.values().filter(|service| service.providers.is_empty());
    absent_services.any(|service| error.message().contains(&format!("services.{}", service.name)))
}
