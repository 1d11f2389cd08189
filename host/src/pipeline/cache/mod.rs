//! Descriptions that outlive the process: in SQLite, or in PostgreSQL for several hosts.
//!
//! Each is stored after a hash of itself and its key, so damage can lose one but never change it. Every deletion
//! is a bounded batch, so that no write waits long for another.

mod connection;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, SqlitePool};

use self::connection::{Connection, Connector, Pool, on_pool};
use crate::Result;
use crate::config::CacheSettings;

const GET: &str = "SELECT description FROM chatdock_descriptions_v1 WHERE key = $1 AND made_at_ms > $2";
const PUT: &str = "INSERT INTO chatdock_descriptions_v1 VALUES ($1, $2, $3) \
     ON CONFLICT (key) DO UPDATE SET description = excluded.description, made_at_ms = excluded.made_at_ms";
const PUT_SOURCE: &str = "INSERT INTO chatdock_description_sources_v1 VALUES ($1, $2) ON CONFLICT (key) DO NOTHING";
const COUNT: &str =
    "SELECT COUNT(*), CAST(COALESCE(SUM(LENGTH(description)), 0) AS BIGINT) FROM chatdock_descriptions_v1";
const SELECT_BY_SOURCE: &str = "SELECT key FROM chatdock_description_sources_v1 WHERE sha256 = $1";
const SELECT_OLDER: &str = "SELECT key FROM chatdock_descriptions_v1 WHERE made_at_ms <= $1 LIMIT $2";
const SELECT_OLDER_WITHOUT_SOURCE: &str = "SELECT key FROM chatdock_descriptions_v1 AS d WHERE made_at_ms <= $1 \
     AND NOT EXISTS (SELECT 1 FROM chatdock_description_sources_v1 AS s WHERE s.key = d.key) LIMIT $2";

/// A cache that is slower than this is not worth waiting for.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const HOUSEKEEPING_TIMEOUT: Duration = Duration::from_secs(600);
/// More than the one row that a `put` adds, so that a backlog of expired rows shrinks.
const EXPIRED_ROWS_PER_PUT: i64 = 32;
const ROWS_PER_BATCH: i64 = 500;
/// The value of `PRAGMA auto_vacuum` for a file that can shrink in steps.
const INCREMENTAL_AUTO_VACUUM: i64 = 2;
const CHECKPOINT_RETRY_DELAY: Duration = Duration::from_millis(50);

pub(crate) struct Cache {
    lifetime: Duration,
    connector: Connector,
}

impl Cache {
    pub fn new(settings: CacheSettings, home: &Path) -> Self {
        Self { lifetime: settings.lifetime, connector: Connector::new(settings.database, home) }
    }

    pub async fn get(&self, key: &str) -> Result<Option<String>> {
        if self.lifetime.is_zero() {
            return Ok(None);
        }
        let expiry_ms = self.get_expiry_ms();
        let get = move |connection: Arc<Connection>| async move {
            on_pool!(&connection.reader, |pool| {
                sqlx::query_scalar(GET).bind(key).bind(expiry_ms).fetch_optional(pool).await
            })
        };
        let stored: Option<Vec<u8>> = self.connector.run(REQUEST_TIMEOUT, get).await?;
        Ok(stored.and_then(|stored| unseal(key, &stored)))
    }

    /// Stores `text` as a description of the bytes whose hash is `sha256`, and deletes a few expired rows.
    pub async fn put(&self, key: &str, sha256: &[u8; 32], text: &str) -> Result<()> {
        if self.lifetime.is_zero() {
            return Ok(());
        }
        let (stored, source, expiry_ms) = (&seal(key, text.as_bytes()), &hex::encode(sha256), self.get_expiry_ms());
        let put = move |connection: Arc<Connection>| async move {
            on_pool!(&connection.writer, |pool| {
                let now_ms = to_unix_ms(SystemTime::now());
                let mut transaction = pool.begin().await?;
                sqlx::query(PUT).bind(key).bind(stored).bind(now_ms).execute(&mut *transaction).await?;
                sqlx::query(PUT_SOURCE).bind(key).bind(source).execute(&mut *transaction).await?;
                transaction.commit().await?;
            });
            delete_batch(&connection, SELECT_OLDER, expiry_ms, EXPIRED_ROWS_PER_PUT).await.map(drop)
        };
        self.connector.run(REQUEST_TIMEOUT, put).await
    }

    /// How many descriptions it holds, and their bytes.
    pub async fn count(&self) -> Result<(i64, i64)> {
        let count = |connection: Arc<Connection>| async move {
            on_pool!(&connection.reader, |pool| sqlx::query_as(COUNT).fetch_one(pool).await)
        };
        self.connector.run(HOUSEKEEPING_TIMEOUT, count).await
    }

    pub async fn delete_expired(&self) -> Result<()> {
        self.delete_in_batches(SELECT_OLDER, self.get_expiry_ms()).await
    }

    pub async fn delete_all(&self) -> Result<()> {
        self.delete_in_batches(SELECT_OLDER, i64::MAX).await
    }

    /// Deletes every describer's description of the bytes whose hash is `sha256`.
    pub async fn delete_by_source(&self, sha256: &[u8; 32]) -> Result<()> {
        let source = &hex::encode(sha256);
        let delete = move |connection: Arc<Connection>| async move {
            on_pool!(&connection.writer, |pool| {
                sqlx::query(build_delete(SELECT_BY_SOURCE)).bind(source).execute(pool).await.map(drop)
            })
        };
        self.connector.run(HOUSEKEEPING_TIMEOUT, delete).await
    }

    /// Deletes the descriptions that [`Self::delete_by_source`] cannot find: all, or those made before `cutoff`.
    pub async fn delete_without_source(&self, cutoff: Option<SystemTime>) -> Result<()> {
        self.delete_in_batches(SELECT_OLDER_WITHOUT_SOURCE, cutoff.map_or(i64::MAX, to_unix_ms)).await
    }

    /// Shrinks a SQLite file, and empties its write-ahead log, which still holds deleted text.
    pub async fn compact(&self) -> Result<()> {
        let compact = |connection: Arc<Connection>| async move {
            match &connection.writer {
                Pool::Sqlite(pool) => compact_sqlite(pool).await,
                Pool::Postgres(_) => Ok(()),
            }
        };
        self.connector.run(HOUSEKEEPING_TIMEOUT, compact).await
    }

    /// Its file or server, without any password.
    pub fn get_location(&self) -> String {
        self.connector.database.to_string()
    }

    pub async fn check(&self) -> Result<String> {
        self.get("").await?;
        Ok(if self.lifetime.is_zero() { "turned off".to_owned() } else { self.get_location() })
    }

    pub async fn close(&self) {
        let _timed_out = tokio::time::timeout(REQUEST_TIMEOUT, self.connector.close()).await;
    }

    /// `select` takes a time in milliseconds and a row limit, and returns keys.
    async fn delete_in_batches(&self, select: &'static str, cutoff_ms: i64) -> Result<()> {
        let delete = move |connection: Arc<Connection>| async move {
            // A search that finds nothing may scan the whole table, so it runs first without the write lock.
            let key: Option<String> = on_pool!(&connection.reader, |pool| {
                sqlx::query_scalar(select).bind(cutoff_ms).bind(1_i64).fetch_optional(pool).await?
            });
            if key.is_none() {
                return Ok(0);
            }
            run_then_pause(delete_batch(&connection, select, cutoff_ms, ROWS_PER_BATCH)).await
        };
        while self.connector.run(HOUSEKEEPING_TIMEOUT, delete).await? > 0 {}
        Ok(())
    }

    /// A description that was made at or before this time has expired.
    fn get_expiry_ms(&self) -> i64 {
        to_unix_ms(SystemTime::now()).saturating_sub(self.lifetime.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

fn build_delete(select: &'static str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!("DELETE FROM chatdock_descriptions_v1 WHERE key IN ({select})"))
}

/// Returns the number of deleted descriptions.
async fn delete_batch(connection: &Connection, select: &'static str, cutoff_ms: i64, limit: i64) -> sqlx::Result<u64> {
    on_pool!(&connection.writer, |pool| {
        Ok(sqlx::query(build_delete(select)).bind(cutoff_ms).bind(limit).execute(pool).await?.rows_affected())
    })
}

/// Sleeps for as long as `write` took. SQLite's writers poll for the lock, so back-to-back writes would starve them.
async fn run_then_pause<T>(write: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let result = write.await;
    tokio::time::sleep(started.elapsed()).await;
    result
}

async fn compact_sqlite(pool: &SqlitePool) -> sqlx::Result<()> {
    let read_pragma = |pragma: &'static str| sqlx::query_scalar::<_, i64>(pragma).fetch_one(pool);
    if read_pragma("PRAGMA auto_vacuum").await? != INCREMENTAL_AUTO_VACUUM {
        // Changing the mode takes one full rewrite of the file. Reads continue during it.
        sqlx::raw_sql("PRAGMA auto_vacuum = INCREMENTAL; VACUUM").execute(pool).await?;
    }
    let mut previous_count = i64::MAX;
    while let free_page_count @ 1.. = read_pragma("PRAGMA freelist_count").await?
        && free_page_count < previous_count
    {
        previous_count = free_page_count;
        run_then_pause(sqlx::raw_sql("PRAGMA incremental_vacuum(1000)").execute(pool)).await?;
    }
    // The first column is 1 if another connection blocked the checkpoint.
    while read_pragma("PRAGMA wal_checkpoint(TRUNCATE)").await? != 0 {
        tokio::time::sleep(CHECKPOINT_RETRY_DELAY).await;
    }
    Ok(())
}

/// Bytes, also because PostgreSQL's text cannot hold a NUL and a document's can.
fn seal(key: &str, text: &[u8]) -> Vec<u8> {
    [&Sha256::new_with_prefix(key).chain_update(text).finalize()[..], text].concat()
}

fn unseal(key: &str, stored: &[u8]) -> Option<String> {
    let text = stored.get(Sha256::output_size()..)?;
    String::from_utf8(text.to_vec()).ok().filter(|_| seal(key, text) == stored)
}

fn to_unix_ms(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

#[cfg(test)]
mod tests {
    use chatdock_testkit::database::{self, Engine};
    use chatdock_testkit::{block_on, repository};

    use super::*;
    use crate::config::Database;

    /// The key of the row that has no source, in each fixture.
    const FIRST_KEY: &str = include_str!("../../../../tests/fixtures/stored/descriptions-1.key").trim_ascii();

    fn open_cache(database: Database) -> Cache {
        Cache::new(CacheSettings { database: Some(database), lifetime: Duration::MAX }, Path::new(""))
    }

    fn open_sqlite_fixture(name: &str) -> (Cache, tempfile::TempDir) {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(name);
        std::fs::copy(repository().join("tests/fixtures/stored").join(name), &path).unwrap();
        (open_cache(Database::Sqlite(path)), directory)
    }

    /// Expects `FIRST_KEY`, and the key `second` with the source `[2; 32]`.
    async fn assert_both_formats_are_read_and_deleted(cache: &Cache) {
        let get_both = async || [cache.get(FIRST_KEY).await.unwrap(), cache.get("second").await.unwrap()];
        let [first, second] = ["一只橘猫", "两只橘猫"].map(|text| Some(text.to_owned()));
        cache.delete_without_source(Some(UNIX_EPOCH)).await.unwrap();
        cache.delete_by_source(&[3; 32]).await.unwrap();
        cache.compact().await.unwrap();
        assert_eq!(get_both().await, [first, second.clone()]);
        cache.delete_without_source(None).await.unwrap();
        assert_eq!(get_both().await, [None, second]);
        cache.delete_by_source(&[2; 32]).await.unwrap();
        assert_eq!(get_both().await, [None, None]);
    }

    fn assert_first_format_is_migrated(cache: &Cache) {
        block_on(cache.put("second", &[2; 32], "两只橘猫")).unwrap();
        block_on(assert_both_formats_are_read_and_deleted(cache));
    }

    #[test]
    fn a_cache_of_the_first_format_opens_on_sqlite() {
        let (cache, _directory) = open_sqlite_fixture("descriptions-1.db");
        assert_first_format_is_migrated(&cache);
    }

    #[test]
    fn a_cache_of_the_first_format_opens_on_postgres() {
        let server = database::Database::start(Engine::Postgres);
        server.execute(include_str!("../../../../tests/fixtures/stored/descriptions-1.sql"));
        assert_first_format_is_migrated(&open_cache(Database::parse(&server.url(), Path::new("")).unwrap()));
    }

    #[test]
    fn a_cache_with_sources_opens_on_sqlite() {
        let (cache, _directory) = open_sqlite_fixture("descriptions-2.db");
        block_on(assert_both_formats_are_read_and_deleted(&cache));
    }
}
