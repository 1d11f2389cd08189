//! Turns media into text: from the cache, from a run already under way, or from its describer.

use std::time::Instant;

use sha2::{Digest, Sha256};

use super::{Description, Media, Stages};
use crate::error::{bail, error};
use crate::sandbox::{Content, Described};
use crate::{Blob, Context, EventKind, MediaKind, Plugin, Result};

impl Stages {
    pub async fn describe(&self, media: &Media) -> Result<Description> {
        let describer = self.describer(media.kind, Some(media.mime_type))?;
        self.in_time("describing it", async {
            self.describe_once(describer, media, &media.content.sha256().await?).await
        })
        .await
    }

    /// Runs one describer, past the cache.
    pub async fn run_describer(&self, describer: &Plugin, content: Blob) -> Result<Described> {
        // The answer is shared between chats, so the describer is not told which one asks.
        let mut terms = self.create_terms();
        terms.options.context = Context::default();
        let describer = describer.select_variant(&content);
        let Described { text, may_be_cached } = Box::pin(self.sandbox.call(describer, terms, Content(content))).await?;
        // A leading tab is the empty first cell of a TSV file.
        match text.trim_end().trim_start_matches(|c: char| c.is_whitespace() && c != '\t') {
            "" => bail!(Failed, "the describer {} gave an empty answer", describer.name()),
            answer => Ok(Described { text: answer.to_owned(), may_be_cached }),
        }
    }

    /// The describer for a MIME type, else for a kind. It fails as `not-configured` if there is none that can work.
    pub(super) fn describer(&self, kind: MediaKind, mime_type: Option<&str>) -> Result<&Plugin> {
        let by_type = mime_type.and_then(|mime_type| self.registry.describer(mime_type));
        let describer = by_type.or_else(|| self.registry.describer(&kind.to_string()));
        let describer = describer.ok_or_else(|| error!(NotConfigured, "no plugin describes the type {kind}"))??;
        let services = || describer.grants().services.values();
        if services().len() > 0 && services().all(|service| service.providers.is_empty()) {
            let settings: Vec<_> = services().map(|service| format!("services.{}", service.name)).collect();
            bail!(
                NotConfigured,
                "the describer {} has no service to use; set {}, and restart any running server",
                describer.name(),
                settings.join(" or ")
            );
        }
        Ok(describer)
    }

    /// Whether some describer could take an attachment of this kind, whatever its bytes turn out to be.
    pub(super) fn check_describable(&self, kind: MediaKind) -> Result<()> {
        let mut mime_types = self.registry.media_types();
        let by_type =
            mime_types.any(|name| MediaKind::from_word(name) == Some(kind) && self.describer(kind, Some(name)).is_ok());
        if by_type { Ok(()) } else { self.describer(kind, None).map(drop) }
    }

    pub(super) async fn describe_once(
        &self,
        describer: &Plugin,
        media: &Media,
        sha256: &[u8; 32],
    ) -> Result<Description> {
        let (key, cache) = (cache_key(describer.select_variant(&media.content), sha256), &self.pipeline.cache);
        let describe = async {
            let started = Instant::now();
            match cache.get(&key).await {
                Ok(Some(text)) => return Ok(Description { text, cached: true }),
                Ok(None) => {}
                Err(cause) => self.options.emit("cache", EventKind::Warning, started, || cause.to_string()),
            }
            let Described { text, may_be_cached } = self.run_describer(describer, media.content.clone()).await?;
            if may_be_cached
                && !self.options.dry_run
                && let Err(cause) = cache.put(&key, sha256, &text).await
            {
                self.options.emit("cache", EventKind::Warning, started, || cause.to_string());
            }
            Ok(Description { text, cached: false })
        };
        if self.options.dry_run {
            return describe.await;
        }
        let (description, led) = self.pipeline.flights.join(&key, self.deadline, describe).await;
        description.map(|description| Description { cached: description.cached || !led, ..description })
    }
}

/// All that a description depends on: the bytes, the describer, its settings, and each provider's URL and model.
fn cache_key(describer: &Plugin, sha256: &[u8; 32]) -> String {
    let grants = describer.grants();
    let mut key = Sha256::new_with_prefix(sha256).chain_update(describer.file().sha256());
    let providers = grants.services.values().flat_map(|service| {
        service.providers.iter().flat_map(|provider| [&service.name, provider.url.as_str(), &provider.settings])
    });
    for part in [grants.settings.as_str()].into_iter().chain(providers) {
        key.update((part.len() as u64).to_le_bytes());
        key.update(part);
    }
    hex::encode(key.finalize())
}
