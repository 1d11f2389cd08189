//! What chatdock has stored, and its removal. All of it is safe while other hosts are running.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::{Stream, TryStreamExt, future};
use serde::Serialize;

use crate::error::error;
use crate::pipeline::{Cache, PruneOptions, StoredFile, Workspace};
use crate::sandbox::compile_cache;
use crate::{Config, Host, Result, WorkspaceContext, new_file};

const MAX_CONCURRENT_DELETIONS: usize = 16;

/// A number of things, and their size together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Amount {
    /// How many.
    pub count: u64,
    /// Their bytes.
    pub bytes: u64,
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), |a, b| Self { count: a.count + b.count, bytes: a.bytes + b.bytes })
    }
}

/// Which saved attachments. The default is all of them.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Only this session's.
    pub session: Option<WorkspaceContext>,
    /// Only those that were last sent longer ago than this.
    pub older_than: Option<Duration>,
}

/// What the two caches hold.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Caches {
    /// The description cache's file or server.
    pub descriptions_at: String,
    /// The descriptions.
    pub descriptions: Amount,
    /// The files of machine code.
    pub compiled: Amount,
}

impl Selection {
    fn to_prune_options(&self, is_dry_run: bool) -> PruneOptions {
        let cutoff = self.older_than.map(|age| SystemTime::now().checked_sub(age).unwrap_or(UNIX_EPOCH));
        PruneOptions { cutoff, is_dry_run }
    }
}

/// The selected attachments, by their session's directory. It reads no file's content, so it counts edited files too.
pub async fn list_attachments(config: &Config, selection: &Selection) -> Result<BTreeMap<String, Amount>> {
    let workspace = Workspace::new(config.workspace());
    sum_by_session(select_files(&workspace, selection, selection.to_prune_options(true)).await?).await
}

/// What [`delete_attachments`] would delete. It reads every selected file.
pub async fn list_deletable_attachments(config: &Config, selection: &Selection) -> Result<BTreeMap<String, Amount>> {
    prune_attachments(config, selection, selection.to_prune_options(true), None).await
}

/// Deletes the selected attachments and their cached descriptions, and returns what it deleted.
///
/// A file stays if its content differs from the hash in its name: someone else wrote or edited it.
pub async fn delete_attachments(config: &Config, selection: &Selection) -> Result<BTreeMap<String, Amount>> {
    let (cache, options) = (Cache::new(config.cache.clone(), &config.home), selection.to_prune_options(false));
    let delete = async {
        let deleted = prune_attachments(config, selection, options, Some(&cache)).await?;
        // Any description without a recorded source may be of a file that was just deleted. A named session's are
        // deleted even when it has no file left, so that an interrupted run can be repeated.
        if !deleted.is_empty() || selection.session.is_some() {
            cache.delete_without_source(options.cutoff).await?;
            cache.compact().await?;
        }
        Ok(deleted)
    };
    let result = delete.await;
    cache.close().await;
    result
}

/// Measures the caches.
pub async fn caches(config: &Config) -> Result<Caches> {
    let cache = Cache::new(config.cache.clone(), &config.home);
    let counted = cache.count().await;
    cache.close().await;
    let descriptions = counted.map(|(count, bytes)| Amount { count: count as u64, bytes: bytes as u64 })?;
    let compiled = compiled_files(config)?.iter().map(|(_, file)| Amount { count: 1, bytes: file.len() }).sum();
    Ok(Caches { descriptions_at: cache.get_location(), descriptions, compiled })
}

/// Deletes expired descriptions, and all machine code but the newest for each of the host's plugins.
pub async fn prune_caches(host: &Host) -> Result<()> {
    sweep(host.config(), host.plugins().iter().flat_map(|plugin| plugin.file().list_hashes()).collect(), false).await
}

/// Empties both caches.
pub async fn clear_caches(config: &Config) -> Result<()> {
    sweep(config, HashSet::new(), true).await
}

async fn select_files<'a>(
    workspace: &'a Workspace,
    selection: &Selection,
    options: PruneOptions,
) -> Result<impl Stream<Item = Result<StoredFile>> + use<'a>> {
    let files = workspace.list_files(selection.session.as_ref()).await?;
    Ok(files.try_filter(move |file| future::ready(options.is_old_enough(file.modified))))
}

async fn prune_attachments(
    config: &Config,
    selection: &Selection,
    options: PruneOptions,
    cache: Option<&Cache>,
) -> Result<BTreeMap<String, Amount>> {
    let workspace = &Workspace::new(config.workspace());
    let deletions = select_files(workspace, selection, options).await?.map_ok(|file| async move {
        // The description goes first, because only the file's name leads to it.
        if let (Some(cache), Some(sha256)) = (cache, &file.sha256) {
            cache.delete_by_source(sha256).await?;
        }
        Ok(workspace.prune_file(&file, options).await?.then_some(file))
    });
    sum_by_session(deletions.try_buffer_unordered(MAX_CONCURRENT_DELETIONS).try_filter_map(future::ok)).await
}

async fn sum_by_session(files: impl Stream<Item = Result<StoredFile>>) -> Result<BTreeMap<String, Amount>> {
    let add_file = |mut sessions: BTreeMap<String, Amount>, file: StoredFile| {
        let amount = sessions.entry(file.session).or_default();
        (amount.count, amount.bytes) = (amount.count + 1, amount.bytes + file.size);
        future::ok(sessions)
    };
    files.try_fold(BTreeMap::new(), add_file).await
}

/// `wanted` holds the hashes of the plugins whose machine code stays.
async fn sweep(config: &Config, mut wanted: HashSet<String>, all_descriptions: bool) -> Result<()> {
    let mut files = compiled_files(config)?;
    files.sort_by_key(|(_, file)| std::cmp::Reverse(file.modified().ok()));
    for (path, _) in files {
        let plugin = path.file_name().and_then(|name| name.to_str()?.split('-').next()).unwrap_or_default();
        if !wanted.remove(plugin) {
            new_file::remove(&path)
                .map_err(|cause| error!(Unavailable, "cannot delete {}: {cause}", path.display()))?;
        }
    }
    let cache = Cache::new(config.cache.clone(), &config.home);
    let delete = async {
        if all_descriptions { cache.delete_all().await } else { cache.delete_expired().await }?;
        cache.compact().await
    };
    let result = delete.await;
    cache.close().await;
    result
}

fn compiled_files(config: &Config) -> Result<Vec<(PathBuf, Metadata)>> {
    let folder = config.home.join(compile_cache::FOLDER);
    let entries = match fs::read_dir(&folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(|cause| error!(Unavailable, "cannot read {}: {cause}", folder.display()))?,
    };
    // Another host may replace a file between its listing and the look at it.
    let entries = entries.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_compiled_file_name));
    let files = entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)));
    Ok(files.filter(|(_, file)| file.is_file()).collect())
}

/// Whether the compile cache writes such a name: `<plugin hash>-<engine hash>.v<format>`, or a partial file's.
fn is_compiled_file_name(name: &str) -> bool {
    let is_complete = name.split_once(".v").is_some_and(|(hashes, format)| {
        hashes.chars().all(|c| c.is_ascii_hexdigit() || c == '-') && format.parse::<u32>().is_ok()
    });
    is_complete || new_file::is_partial(name)
}
