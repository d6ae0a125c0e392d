//! Connects to a database and migrates its schema to the current format.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use serde::Deserialize;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqlSafeStr};

use super::{BULK_TIMEOUT, Pool, Store, StoreError, postgres};

/// The migration script for each format version, starting at 1. Never edit a released script; add a
/// new one instead.
const SQLITE_MIGRATIONS: &[&str] = &[include_str!("migrations/sqlite/0001_initial.sql")];
const POSTGRES_MIGRATIONS: &[&str] = &[include_str!("migrations/postgres/0001_initial.sql")];
/// This differs from sqlx's default table name, which another program in the same database may be
/// using.
const FORMATS_TABLE: &str = "router_formats";

/// The setting `store.url`. It is displayed without its password.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum StoreUrl {
    Memory,
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl Default for StoreUrl {
    fn default() -> Self {
        Self::Sqlite("decision-router.db".into())
    }
}

impl TryFrom<String> for StoreUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        match url.split_once(':').unwrap_or((&url, "")) {
            ("memory", "") | ("sqlite", ":memory:" | "//:memory:") => Ok(Self::Memory),
            ("sqlite", path) => match path.strip_prefix("//").unwrap_or(path) {
                "" => Err("must name a file after sqlite://"),
                path if path.contains('?') => Err("must name a SQLite file without ?options"),
                path => Ok(Self::Sqlite(path.into())),
            },
            ("postgres" | "postgresql", _) => match url.parse() {
                Ok(options) => Ok(Self::Postgres(Box::new(options))),
                Err(_) => Err("must look like postgres://user:password@host:5432/database"),
            },
            _ => Err("must be sqlite://FILE, postgres://... or memory"),
        }
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Memory => f.write_str("memory"),
            Self::Sqlite(path) => write!(f, "sqlite://{}", path.display()),
            Self::Postgres(db) => write!(f, "postgres://{}:{}", db.get_host(), db.get_port()),
        }
    }
}

impl Store {
    pub(crate) async fn open(url: &StoreUrl) -> Result<Self, StoreError> {
        // SQLite allows one writer at a time, and waiting in the pool is fairer than waiting on its
        // locks.
        let sqlite = SqlitePoolOptions::new()
            .max_connections(1)
            .test_before_acquire(false)
            .acquire_timeout(BULK_TIMEOUT);
        let mut memory_connection = None;
        let pool = match url {
            StoreUrl::Memory => {
                let options: SqliteConnectOptions = "sqlite::memory:".parse()?;
                memory_connection = Some(options.connect().await?.into());
                Pool::Sqlite(
                    sqlite
                        .connect_with(options.disable_statement_logging())
                        .await?,
                )
            }
            StoreUrl::Sqlite(path) => {
                create_private_file(path)?;
                let options = SqliteConnectOptions::new().filename(path);
                reject_newer_format(&options).await?;
                let options = options
                    .journal_mode(SqliteJournalMode::Wal)
                    .synchronous(SqliteSynchronous::Full)
                    .disable_statement_logging();
                Pool::Sqlite(sqlite.connect_with(options).await?)
            }
            StoreUrl::Postgres(options) => {
                Pool::Postgres(postgres::connect((**options).clone()).await?)
            }
        };
        // On PostgreSQL this holds an advisory lock, so replicas that start together migrate one at
        // a time.
        let migrated = match &pool {
            Pool::Sqlite(pool) => migrator(SQLITE_MIGRATIONS).run(pool).await,
            Pool::Postgres(pool) => migrator(POSTGRES_MIGRATIONS).run(pool).await,
        };
        migrated.map_err(|error| match error {
            MigrateError::VersionMissing(format) => StoreError::Newer(format),
            error => StoreError::Migration(error),
        })?;
        Ok(Self {
            pool,
            up: true.into(),
            _memory_connection: memory_connection,
        })
    }
}

fn migrator(scripts: &[&'static str]) -> Migrator {
    let migrations = scripts.iter().zip(1..).map(|(script, format)| {
        let description = format!("format {format}").into();
        Migration::new(
            format,
            description,
            MigrationType::Simple,
            script.into_sql_str(),
            false,
        )
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    migrator.dangerous_set_table_name(FORMATS_TABLE);
    migrator
}

/// Fails if a newer release wrote the file. This must run before the journal mode is set, because
/// setting it rewrites the file's header.
async fn reject_newer_format(options: &SqliteConnectOptions) -> Result<(), StoreError> {
    let mut connection = options.connect().await?;
    let query = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM router_formats");
    let format: i64 = query.fetch_one(&mut connection).await.unwrap_or(0);
    connection.close().await?;
    if format > SQLITE_MIGRATIONS.len() as i64 {
        return Err(StoreError::Newer(format));
    }
    Ok(())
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
