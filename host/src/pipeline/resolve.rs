//! Gets an attachment's bytes: from its channel's resolver, else from its own data or URL.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use serde_json::Value;

use super::credentials::Prepared;
use super::inline::decode_inline;
use super::{Attachment, Media, Stages};
use crate::backoff::Backoff;
use crate::call::{RequestHistory, Seen, Terms};
use crate::capability::{Grants, http};
use crate::error::{bail, error};
use crate::sandbox::{Resolved, Unresolved};
use crate::{Blob, Error, ErrorKind, EventKind, MediaKind, Plugin, Result, text};

/// The most of an attachment's fields, less its inline data, that a resolver is given.
const FIELDS_BYTES: usize = 1 << 20;

impl Stages {
    pub async fn resolve(&self, attachment: Attachment, channel: Option<&str>) -> Result<Media> {
        self.in_time("fetching it", self.fetch(&self.prepare(attachment, channel, None), channel)).await
    }

    /// Calls one resolver, with no fallback.
    pub async fn run_resolver(&self, resolver: &Plugin, attachment: Attachment) -> Result<Media> {
        let Prepared { attachment, terms, .. } = &self.prepare(attachment, None, Some(resolver));
        if let Some(witness) = &self.options.witness {
            witness(Seen::Attachment(attachment.json().clone()));
        }
        let channels = &resolver.manifest().channels;
        let source = attachment.get_channels(None).find(|source| channels.contains(source));
        let channel = &source.or_else(|| channels.first().cloned()).unwrap_or_default();
        let attempt = |history| async move {
            let terms = Terms { history, ..terms.clone() };
            self.call_resolver(resolver, channel.clone(), attachment, &terms, self.inline(attachment).await?).await
        };
        self.in_time("fetching it", self.retry_unavailable(attempt)).await
    }

    pub(super) async fn fetch(&self, prepared: &Prepared, channel: Option<&str>) -> Result<Media> {
        let attempt = |history| self.try_fetch(prepared, channel, history);
        let has_resolver =
            prepared.attachment.get_channels(channel).any(|name| self.registry.resolver(&name).is_some());
        if has_resolver { self.retry_unavailable(attempt).await } else { attempt(RequestHistory::default()).await }
    }

    /// Fetching is idempotent, so it is retried while it fails with `unavailable`: until the deadline if the
    /// channel's service is up, else a few times.
    async fn retry_unavailable<F>(&self, attempt: impl Fn(RequestHistory) -> F) -> Result<Media>
    where
        F: Future<Output = Result<Media>>,
    {
        // A test case, run or recorded, is a single attempt.
        let may_retry = self.options.stand_in.is_none() && self.options.witness.is_none();
        let mut backoff = Backoff::new(self.deadline);
        loop {
            let history = RequestHistory::default();
            let error = match Box::pin(attempt(history.clone())).await {
                Err(error) if may_retry && error.kind() == ErrorKind::Unavailable => error,
                result => return result,
            };
            let max_attempts =
                if history.is_service_reachable() { Backoff::UNLIMITED_ATTEMPTS } else { Backoff::FEW_ATTEMPTS };
            let Some(delay) = backoff.next_delay(max_attempts, history.get_retry_after()) else { return Err(error) };
            self.log(format_args!("{error}; trying again in {delay:.1?}"));
            tokio::time::sleep(delay).await;
        }
    }

    /// One attempt: the resolver, then the attachment's own data or URL. `history` gets the resolver's requests.
    async fn try_fetch(&self, prepared: &Prepared, channel: Option<&str>, history: RequestHistory) -> Result<Media> {
        let Prepared { attachment, terms, url } = prepared;
        attachment.fields()?;
        if let Some(content) = attachment.content() {
            return self.accept(attachment, terms, content.clone()).await;
        }
        let inline = self.inline(attachment).await;
        let resolver = attachment.get_channels(channel).find_map(|name| Some((self.registry.resolver(&name)?, name)));

        let mut failure = None;
        if let Some((resolver, channel)) = resolver {
            let inline = inline.clone().unwrap_or_default();
            let mut terms = Terms { history: history.clone(), ..terms.clone() };
            // A resolver that stalls, or whose URL does, must leave time to fall back and to describe.
            if inline.is_some() || url.is_some() {
                terms.deadline = Some(self.deadline - self.deadline.saturating_duration_since(Instant::now()) / 3);
            }
            match async { self.call_resolver(resolver?, channel, attachment, &terms, inline).await }.await {
                Ok(media) => return Ok(media),
                // The same bytes would be as large from any other source.
                Err(error) if error.kind() == ErrorKind::TooLarge => return Err(error),
                Err(error) => failure = Some(error),
            }
        }

        // Only a resolver knows what a relative URL refers to.
        let is_worth_trying = |url: &&String| failure.is_none() || (url.contains("://") && !history.has_url(url));
        let own = match (inline, url.as_ref().filter(is_worth_trying)) {
            (Ok(Some(content)), _) => self.accept(attachment, terms, content).await,
            (_, Some(url)) => {
                self.log("trying the attachment's own URL");
                let download = |history| async move {
                    let terms = &Terms { history, ..terms.clone() };
                    self.accept(attachment, terms, self.download(&self.pipeline.public_web, terms, url).await?).await
                };
                // After a transient failure of the resolver, the next attempt covers this URL too.
                if failure.as_ref().is_some_and(|error| error.kind() == ErrorKind::Unavailable) {
                    download(RequestHistory::default()).await
                } else {
                    self.retry_unavailable(download).await
                }
            }
            (Err(unreadable), None) => return Err(unreadable),
            (Ok(None), None) => {
                let channels = text::list(attachment.get_channels(channel));
                return Err(failure.unwrap_or(error!(
                    InvalidInput,
                    "the attachment has no url or data, and no resolver serves its channel ({channels})"
                )));
            }
        };
        match (own, failure) {
            (Err(own), Some(first)) if own != first => {
                Err(Error::new(first.kind(), format!("{first}; and by its own URL or data: {own}")))
            }
            (own, _) => own,
        }
    }

    async fn call_resolver(
        &self,
        resolver: &Plugin,
        channel: String,
        attachment: &Attachment,
        terms: &Terms,
        inline: Option<Blob>,
    ) -> Result<Media> {
        // OneBot and Telegram state the size, which saves a download that cannot succeed.
        let stated_size =
            attachment.json()["file_size"].as_u64().or_else(|| attachment.text("file_size")?.parse().ok());
        self.check_size(stated_size.filter(|_| inline.is_none()).unwrap_or(0))?;
        let inline_field = attachment.inline().map(|(name, _)| name);
        let fields = attachment.fields()?.iter().filter(|(name, _)| Some(name.as_str()) != inline_field);
        let fields = Value::from_iter(fields.map(|(name, value)| (name, value.clone()))).to_string();
        if fields.len() > FIELDS_BYTES {
            bail!(
                TooLarge,
                "the attachment's fields, without `data`, are longer than {}",
                text::size(FIELDS_BYTES as u64)
            );
        }
        let kind = attachment.claimed_kind().unwrap_or(MediaKind::File);
        let input = Unresolved { kind, channel, fields, inline };
        let content = match self.sandbox.call(resolver, terms.clone(), input).await? {
            Resolved::Content(content) => content,
            Resolved::Url(url) => self.download(resolver.grants(), terms, &url).await?,
        };
        self.accept(attachment, terms, content).await
    }

    async fn inline(&self, attachment: &Attachment) -> Result<Option<Blob>> {
        let Some((_, text)) = attachment.inline() else { return Ok(None) };
        let limit = self.sandbox.limits.attachment_bytes();
        self.sandbox.resources.spool.adopt(decode_inline(text)?, limit).await.map(Some)
    }

    async fn download(&self, grants: &Arc<Grants>, terms: &Terms, url: &str) -> Result<Blob> {
        let access = self.sandbox.access(grants, terms.clone());
        let response = http::send(&access, http::Request::get(url.to_owned())).await?;
        let retry_after = http::get_retry_after(&response.headers, &Value::Null, SystemTime::now());
        terms.history.set_retry_after(retry_after.unwrap_or_default());
        match response.status.as_u16() {
            200..300 => Ok(response.body),
            404 | 410 => bail!(NotFound, "its URL answered HTTP {}", response.status),
            408 | 429 | 500.. => bail!(Unavailable, "its URL answered HTTP {}", response.status),
            _ => bail!(Failed, "its URL answered HTTP {}", response.status),
        }
    }

    async fn accept(&self, attachment: &Attachment, terms: &Terms, content: Blob) -> Result<Media> {
        let content = http::restore_attachment(terms, content).await?;
        self.check_size(content.size())?;
        // The error for an error page quotes that page.
        Media::new(content, attachment.claimed_kind()).map_err(|error| terms.secrets.mask_error(&error))
    }

    fn check_size(&self, size: u64) -> Result<()> {
        let limit = self.sandbox.limits.attachment_bytes();
        if size > limit {
            bail!(TooLarge, "it is larger than {} (limits.attachment_mib)", text::size(limit));
        }
        Ok(())
    }

    fn log(&self, message: impl std::fmt::Display) {
        self.options.emit("pipeline", EventKind::Log, Instant::now(), || message.to_string());
    }
}
