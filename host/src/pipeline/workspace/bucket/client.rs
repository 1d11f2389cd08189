//! Requests to an S3 store, each with a timeout. Every name is relative to the workspace's prefix.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::MultipartStore;
use object_store::path::{self, Path};
use object_store::{
    BackoffConfig, ClientConfigKey, Error, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, Result, RetryConfig,
    UpdateVersion,
};
use sha2::{Digest, Sha256};
use url::Url;

use super::settings::resolve_settings;
use crate::Blob;

/// For a request without a body, retries included. A reply waits for its save, so this is what a stalled store costs.
const BASE_TIMEOUT: Duration = Duration::from_secs(5);
/// A transfer's timeout grows with its size at this rate.
const MIN_BYTES_PER_SECOND: u64 = 64 << 10;
/// An upper estimate of one entry in a listing.
const LISTED_KEY_BYTES: u64 = 512;
/// With these, retries end before [`BASE_TIMEOUT`], so that the error is the store's own.
const MAX_RETRIES: usize = 5;
const MAX_BACKOFF: Duration = Duration::from_millis(600);
/// S3's smallest part. With [`CONCURRENT_PARTS`], it bounds what one upload holds in memory.
const PART_BYTES: u64 = 5 << 20;
const CONCURRENT_PARTS: usize = 2;

pub(in crate::pipeline::workspace) struct Bucket {
    store: AmazonS3,
    /// Empty, or it ends in a slash.
    prefix: String,
    /// The operator's `timeout` option replaces the timeouts of this module.
    has_configured_timeout: bool,
    /// Set when the store has rejected `If-Match` or `If-None-Match`, as Alibaba OSS does.
    lacks_conditional_put: AtomicBool,
    completed_upload_count: AtomicU64,
    /// When a request last timed out while no upload completed either.
    stalled_at: Mutex<Option<Instant>>,
}

/// An object in a listing.
pub(super) struct ListedObject {
    pub name: String,
    pub metadata: ObjectMeta,
}

impl Bucket {
    pub fn open(url: &Url, options: &[(AmazonS3ConfigKey, String)]) -> Result<Self> {
        crate::tls::install_provider();
        let settings = resolve_settings(url.host_str().unwrap_or_default(), options);
        let has_configured_timeout = settings.contains_key(&AmazonS3ConfigKey::Client(ClientConfigKey::Timeout));
        let backoff = BackoffConfig { max_backoff: MAX_BACKOFF, ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: MAX_RETRIES, ..RetryConfig::default() };
        let builder = AmazonS3Builder::new().with_url(url.as_str()).with_retry(retry);
        Ok(Self {
            store: settings
                .into_iter()
                .fold(builder, |builder, (key, value)| builder.with_config(key, value))
                .build()?,
            prefix: Path::from_url_path(url.path())?.parts().map(|part| format!("{}/", part.as_ref())).collect(),
            has_configured_timeout,
            lacks_conditional_put: AtomicBool::new(false),
            completed_upload_count: AtomicU64::new(0),
            stalled_at: Mutex::new(None),
        })
    }

    /// The content of a small object, if it exists.
    pub async fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let path = self.build_path(name)?;
        let read = async { Ok(self.store.get(&path).await?.bytes().await?.to_vec()) };
        allow_missing(self.send(0, read).await)
    }

    /// Writes a small object, unconditionally.
    pub async fn write(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.send(0, self.store.put(&self.build_path(name)?, content.into())).await.map(drop)
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        allow_missing(self.send(0, self.store.delete(&self.build_path(name)?)).await).map(drop)
    }

    /// The object's metadata, if it exists and its content has the hash `sha256`. It downloads the object.
    pub(super) async fn verify(&self, name: &str, sha256: &[u8; 32]) -> Result<Option<ObjectMeta>> {
        let Some(object) = allow_missing(self.send(0, self.store.get(&self.build_path(name)?)).await)? else {
            return Ok(None);
        };
        let (metadata, mut chunks, mut hasher) = (object.meta.clone(), object.into_stream(), Sha256::new());
        while let Some(chunk) = self.send(0, chunks.try_next()).await? {
            hasher.update(chunk);
        }
        Ok((hasher.finalize()[..] == sha256[..]).then_some(metadata))
    }

    /// Whether the object is still the version `expected`, or with `None` still missing.
    pub(super) async fn is_unchanged(&self, name: &str, expected: Option<&ObjectMeta>) -> Result<bool> {
        let actual = allow_missing(self.send(0, self.store.head(&self.build_path(name)?)).await)?;
        let get_version = |metadata: &ObjectMeta| (metadata.e_tag.clone(), metadata.last_modified);
        Ok(actual.as_ref().map(get_version) == expected.map(get_version))
    }

    /// Writes `content` if the object [is unchanged](Self::is_unchanged), and returns whether it did.
    pub(super) async fn upload(&self, name: &str, content: &Blob, expected: Option<&ObjectMeta>) -> Result<bool> {
        if content.size() > PART_BYTES {
            return self.upload_parts(name, content, expected).await;
        }
        let (path, bytes) = (self.build_path(name)?, content.bytes().await.map_err(wrap_error)?);
        if !self.lacks_conditional_put.load(Ordering::Relaxed) {
            let mode = expected.map_or(PutMode::Create, |expected| {
                PutMode::Update(UpdateVersion { e_tag: expected.e_tag.clone(), version: None })
            });
            let put = self.store.put_opts(&path, bytes.clone().into(), mode.into());
            match self.send_upload(content.size(), put).await {
                Ok(_) => return Ok(true),
                Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => return Ok(false),
                Err(cause) if is_not_implemented(&cause) => self.lacks_conditional_put.store(true, Ordering::Relaxed),
                Err(cause) => return Err(cause),
            }
        }
        let is_unchanged = self.is_unchanged(name, expected).await?;
        if is_unchanged {
            self.send_upload(content.size(), self.store.put(&path, bytes.into())).await?;
        }
        Ok(is_unchanged)
    }

    /// The objects whose names start with `name_prefix`, in pages of at most `page_size`.
    pub(super) fn list(
        &self,
        name_prefix: &str,
        page_size: usize,
    ) -> impl Stream<Item = Result<Vec<ListedObject>>> + use<'_> {
        let first = PaginatedListOptions { max_keys: Some(page_size), ..PaginatedListOptions::default() };
        stream::try_unfold(Some((format!("{}{name_prefix}", self.prefix), first)), move |state| async move {
            let Some((key_prefix, options)) = state else { return Ok(None) };
            let (objects, next) = self.list_page(&key_prefix, options, page_size).await?;
            Ok(Some((objects, next.map(|next| (key_prefix, next)))))
        })
    }

    /// Whether the store has stopped answering after `since`.
    pub(super) fn has_stalled(&self, since: Instant) -> bool {
        self.stalled_at.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|stalled_at| stalled_at > since)
    }

    /// Returns one page, and the options for the next.
    ///
    /// `object_store` rejects a whole page for one key with a control character or an empty segment. Then the page
    /// size is halved until that key is alone, and the listing continues after it.
    async fn list_page(
        &self,
        key_prefix: &str,
        options: PaginatedListOptions,
        max_page_size: usize,
    ) -> Result<(Vec<ListedObject>, Option<PaginatedListOptions>)> {
        let page_size = options.max_keys.unwrap_or(max_page_size);
        let list = self.store.list_paginated(Some(key_prefix), options.clone());
        match self.send(page_size as u64 * LISTED_KEY_BYTES, list).await {
            Ok(page) => {
                let objects = page.result.objects.into_iter().filter_map(|metadata| {
                    Some(ListedObject {
                        name: metadata.location.as_ref().strip_prefix(&self.prefix)?.to_owned(),
                        metadata,
                    })
                });
                let next = page.page_token.filter(|token| !token.is_empty()).map(|token| PaginatedListOptions {
                    page_token: Some(token),
                    max_keys: Some(max_page_size.min(2 * page_size)),
                    ..PaginatedListOptions::default()
                });
                Ok((objects.collect(), next))
            }
            Err(Error::InvalidPath { .. }) if page_size > 1 => {
                Ok((Vec::new(), Some(PaginatedListOptions { max_keys: Some(page_size / 2), ..options })))
            }
            Err(Error::InvalidPath {
                source: path::Error::BadSegment { path: key, .. } | path::Error::EmptySegment { path: key },
            }) if options.offset.as_ref() != Some(&key) => {
                Ok((Vec::new(), Some(PaginatedListOptions { offset: Some(key), page_token: None, ..options })))
            }
            Err(cause) => Err(cause),
        }
    }

    /// `object_store` cannot complete a multipart upload conditionally, so the check is a request of its own.
    async fn upload_parts(&self, name: &str, content: &Blob, expected: Option<&ObjectMeta>) -> Result<bool> {
        let path = &self.build_path(name)?;
        let upload_id = &self.send(0, self.store.create_multipart(path)).await?;
        let mut guard = AbortGuard(Some((self.store.clone(), path.clone(), upload_id.clone())));
        let uploads = stream::iter(0..content.size().div_ceil(PART_BYTES)).map(|index| async move {
            let part: Bytes = content.read(index * PART_BYTES, PART_BYTES).await.map_err(wrap_error)?;
            self.send_upload(part.len() as u64, self.store.put_part(path, upload_id, index as usize, part.into())).await
        });
        let parts = uploads.buffered(CONCURRENT_PARTS).try_collect().await?;
        if !self.is_unchanged(name, expected).await? {
            return Ok(false);
        }
        self.send_upload(PART_BYTES, self.store.complete_multipart(path, upload_id, parts)).await?;
        guard.0 = None;
        Ok(true)
    }

    async fn send_upload<T>(&self, byte_count: u64, request: impl Future<Output = Result<T>>) -> Result<T> {
        let response = self.send(byte_count, request).await?;
        self.completed_upload_count.fetch_add(1, Ordering::Relaxed);
        Ok(response)
    }

    /// Awaits `request`, which transfers about `byte_count` bytes, until its timeout.
    async fn send<T>(&self, byte_count: u64, request: impl Future<Output = Result<T>>) -> Result<T> {
        if self.has_configured_timeout {
            return request.await;
        }
        let timeout = BASE_TIMEOUT + Duration::from_secs(byte_count / MIN_BYTES_PER_SECOND);
        let upload_count = self.completed_upload_count.load(Ordering::Relaxed);
        tokio::time::timeout(timeout, request).await.unwrap_or_else(|_| {
            if self.completed_upload_count.load(Ordering::Relaxed) == upload_count {
                *self.stalled_at.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
            }
            Err(wrap_error(format!(
                "the store did not answer within {} s; check workspace.options.endpoint and the credentials, \
                 or set workspace.options.timeout for a slow store",
                timeout.as_secs()
            )))
        })
    }

    fn build_path(&self, name: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}{name}", self.prefix))?)
    }
}

pub(super) fn wrap_error(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::Generic { store: "S3", source: cause.into() }
}

fn allow_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        result => result.map(Some),
    }
}

/// Stores send this error code with status 400 or 501.
fn is_not_implemented(cause: &Error) -> bool {
    let message = cause.to_string();
    matches!(cause, Error::NotImplemented { .. })
        || message.contains("<Code>NotImplemented")
        || message.contains("501 Not Implemented")
}

/// Aborts a multipart upload that fails or is cancelled, as the store would keep its parts without listing them.
struct AbortGuard(Option<(AmazonS3, Path, String)>);

impl Drop for AbortGuard {
    fn drop(&mut self) {
        if let (Some((store, path, upload_id)), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { store.abort_multipart(&path, &upload_id).await });
        }
    }
}
