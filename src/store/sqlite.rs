//! Connections and disk space for SQLite.
//!
//! Every write, even a deletion, goes to the write-ahead log first, and the log is reused only once
//! it has been copied into the database file. A database that has filled its disk can do neither,
//! so its growth is stopped before that point.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Sqlite, SqliteConnection, SqlitePool};
use tokio::time::Instant;

use super::{Access, BULK_TIMEOUT, Database, Pools, Result, Store};

const READERS: u32 = 4;
/// How long a write waits for another program's lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// The same once a write has failed, so that the queued writes do not each wait in full.
const SHORT_LOCK_TIMEOUT: Duration = Duration::from_millis(20);
/// The log is normally reused at 4 MB. If it grew beyond this size, it shrinks again.
const LOG_BYTES: u64 = 5 << 20;
/// The disk space that conversations leave free for the log, for deletions and for agents.
const RESERVED_BYTES: u64 = 8 << 20;
/// SQLite's own upper limit.
const MAX_PAGES: u64 = 0xffff_fffe;
const SQLITE_BUSY: i32 = 5;

pub(super) struct File {
    path: PathBuf,
    page_bytes: u64,
}

/// Opens a database that lasts as long as the returned connection.
pub(super) async fn open_memory() -> Result<(Database, SqliteConnection)> {
    let options: SqliteConnectOptions = "sqlite::memory:".parse()?;
    let connection = options.connect().await?;
    // Without a write-ahead log, a read cannot run beside a write.
    let writers = pool(options, 1);
    let readers = writers.clone();
    let database = Database::Sqlite(Pools { readers, writers }, None);
    Ok((database, connection))
}

/// Opens a file without changing its contents, and creates it if it is missing.
pub(super) async fn open_file(path: &Path) -> Result<Database> {
    create_private_file(path)?;
    let options = SqliteConnectOptions::new()
        .filename(path)
        .synchronous(SqliteSynchronous::Full)
        // Otherwise a replaced secret or a deleted conversation stays in the file's unused space.
        .pragma("secure_delete", "ON")
        // A container may have no other writable directory.
        .pragma("temp_store", "MEMORY")
        .pragma("journal_size_limit", LOG_BYTES.to_string());
    // SQLite allows one writer at a time, and waiting in the pool is fairer than waiting on its
    // locks.
    let writers = pool(options.clone(), 1);
    let readers = pool(options, READERS);
    let page_size = sqlx::query_scalar("PRAGMA page_size");
    let file = File {
        path: path.into(),
        page_bytes: page_size.fetch_one(&writers).await?,
    };
    Ok(Database::Sqlite(Pools { readers, writers }, Some(file)))
}

/// Switches a file to write-ahead logging, which is permanent. SQLite does not wait for the lock
/// that this needs, so it is retried while another process is doing the same.
pub(super) async fn enable_wal(pools: &Pools<Sqlite>) -> Result<()> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        let switch = sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&pools.writers);
        match switch.await {
            Err(error) if has_code(&error, SQLITE_BUSY) && Instant::now() < deadline => {
                tokio::time::sleep(SHORT_LOCK_TIMEOUT).await;
            }
            outcome => return Ok(outcome.map(drop)?),
        }
    }
}

fn pool(options: SqliteConnectOptions, connections: u32) -> SqlitePool {
    SqlitePoolOptions::new()
        .max_connections(connections)
        .test_before_acquire(false)
        .acquire_timeout(BULK_TIMEOUT)
        // Reopening would fail while the process has no file descriptors to spare.
        .idle_timeout(None)
        .max_lifetime(None)
        .connect_lazy_with(options.disable_statement_logging())
}

/// The file holds agents' headers, so only its owner may read it.
fn create_private_file(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut options = fs::OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn has_code(error: &sqlx::Error, primary_code: i32) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    let extended_code = code.and_then(|code| code.parse::<i32>().ok());
    extended_code.is_some_and(|code| code & 0xff == primary_code)
}

impl File {
    /// Returns `None` if the file system does not report its space.
    #[cfg(unix)]
    fn free_bytes(&self) -> Option<u64> {
        let disk = rustix::fs::statvfs(&self.path).ok()?;
        (disk.f_blocks > 0).then(|| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    #[cfg(not(unix))]
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// Returns the number of pages that the database may grow to.
    fn max_pages(&self, access: Access) -> Option<u64> {
        let reserved = match access {
            Access::Save | Access::UnsyncedSave => RESERVED_BYTES,
            _ => 0,
        };
        // A new page needs space twice: in the log, and then in the file.
        let growth = self.free_bytes()?.saturating_sub(reserved) / 2;
        let bytes = fs::metadata(&self.path).ok()?.len() + growth;
        Some((bytes / self.page_bytes).clamp(1, MAX_PAGES))
    }
}

impl Store {
    pub(super) fn begin_sqlite_write(
        &self,
        file: Option<&File>,
        access: Access,
    ) -> AssertSqlSafe<String> {
        let lock_timeout = if self.is_writable() {
            LOCK_TIMEOUT
        } else {
            SHORT_LOCK_TIMEOUT
        };
        let max_pages = file.and_then(|file| file.max_pages(access));
        let synchronous = match access {
            Access::UnsyncedSave => "NORMAL",
            _ => "FULL",
        };
        AssertSqlSafe(format!(
            "PRAGMA synchronous = {synchronous}; PRAGMA busy_timeout = {}; \
            PRAGMA max_page_count = {}; BEGIN IMMEDIATE",
            lock_timeout.as_millis(),
            max_pages.unwrap_or(MAX_PAGES)
        ))
    }

    /// Rewrites the file if anything has been erased since the last time, because SQLite leaves copies
    /// of rows behind when it moves them between pages. An attempt that fails or is cut off changes
    /// nothing. Only call this before closing the store.
    pub(crate) async fn vacuum_if_due(&self) -> Result<()> {
        const DUE: &str = "SELECT version FROM router_erasure_state WHERE version > vacuumed";
        let Database::Sqlite(pools, Some(file)) = &self.database else {
            return Ok(());
        };
        let due = sqlx::query_scalar::<_, i64>(DUE).fetch_optional(&pools.readers);
        let Some(version) = due.await? else {
            return Ok(());
        };
        tracing::info!("rewriting the store's file, to remove what is left of erased data");
        // The copy may be too large for memory, and no other directory is known to be writable.
        let directory = std::path::absolute(&file.path)?.with_file_name("");
        let vacuum = format!(
            "PRAGMA busy_timeout = {}; PRAGMA temp_store = FILE; PRAGMA temp_store_directory = '{}'; \
            VACUUM; UPDATE router_erasure_state SET vacuumed = {version}",
            LOCK_TIMEOUT.as_millis(),
            directory.to_string_lossy().replace('\'', "''")
        );
        let vacuum = sqlx::raw_sql(AssertSqlSafe(vacuum));
        vacuum.execute(&pools.writers).await?;
        self.empty_log().await;
        Ok(())
    }

    /// Empties SQLite's log, which holds earlier versions of rows that have since been changed or
    /// deleted. If a long read prevents that, it is left to the next call.
    pub(crate) async fn empty_log(&self) {
        const CHECKPOINT: &str = "PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(TRUNCATE)";
        if let Database::Sqlite(pools, Some(_)) = &self.database {
            sqlx::raw_sql(CHECKPOINT).execute(&pools.writers).await.ok();
        }
    }
}
