//! Connects to a database and migrates its schema to the current format.

use sqlx::migrate::{AppliedMigration, Migrate, MigrateError, Migration, MigrationType, Migrator};
use sqlx::{Pool, SqlSafeStr, SqlStr};

use super::{Database, Result, Store, StoreError, StoreUrl, erasure, origin, postgres, sqlite};

/// The migration script for each format version, starting at 1. Never edit a released script; add a
/// new one instead.
pub(super) const SQLITE_MIGRATIONS: &[&str] = &[
    include_str!("migrations/sqlite/0001_initial.sql"),
    include_str!("migrations/sqlite/0002_decisions_and_labels.sql"),
    include_str!("migrations/sqlite/0003_generated_examples.sql"),
    include_str!("migrations/sqlite/0004_decision_teams.sql"),
    include_str!("migrations/sqlite/0005_turns_and_runs.sql"),
    include_str!("migrations/sqlite/0006_tasks.sql"),
    include_str!("migrations/sqlite/0007_decision_indexes.sql"),
];
pub(super) const POSTGRES_MIGRATIONS: &[&str] = &[
    include_str!("migrations/postgres/0001_initial.sql"),
    include_str!("migrations/postgres/0002_decisions_and_labels.sql"),
    include_str!("migrations/postgres/0003_generated_examples.sql"),
    include_str!("migrations/postgres/0004_decision_teams.sql"),
    include_str!("migrations/postgres/0005_turns_and_runs.sql"),
    include_str!("migrations/postgres/0006_tasks.sql"),
    include_str!("migrations/postgres/0007_decision_indexes.sql"),
];
/// This differs from sqlx's default table name, which another program in the same database may be
/// using.
const FORMATS_TABLE: &str = "router_formats";

impl Store {
    pub(crate) async fn open(url: &StoreUrl) -> Result<Self> {
        for warning in url.warnings() {
            tracing::warn!("{warning}");
        }
        let mut memory_connection = None;
        let database = match url {
            StoreUrl::Memory => {
                let (database, connection) = sqlite::open_memory().await?;
                memory_connection = Some(connection.into());
                database
            }
            StoreUrl::Sqlite(path) => sqlite::open_file(path).await?,
            StoreUrl::Postgres { options, .. } => postgres::connect((**options).clone()).await?,
        };
        let mut store = Self {
            database,
            health: Default::default(),
            digest_key: origin::digest_key(""),
            erasures: erasure::Erasures::new(),
            _memory_connection: memory_connection,
        };
        if let Err(error) = store.prepare().await {
            store.close().await;
            return Err(error);
        }
        Ok(store)
    }

    /// Migrates the schema if that is due, and reads the key of the digests.
    async fn prepare(&mut self) -> Result<()> {
        match &self.database {
            Database::Sqlite(pools, _) => {
                let migrator = migrator(SQLITE_MIGRATIONS);
                let is_current = has_current_format(&pools.writers, &migrator).await?;
                // This rewrites the file's header, so a newer format must be refused first.
                sqlite::enable_wal(pools).await?;
                if !is_current {
                    // Another process may be migrating, and indexing a large log takes a while.
                    let begin = "PRAGMA busy_timeout = 600000; BEGIN IMMEDIATE".into_sql_str();
                    migrate(&pools.writers, &migrator, begin).await?;
                }
            }
            Database::Postgres(pools) => {
                let migrator = migrator(POSTGRES_MIGRATIONS);
                if !has_current_format(&pools.writers, &migrator).await? {
                    let begin = postgres::begin_migration().into_sql_str();
                    migrate(&pools.writers, &migrator, begin).await?;
                }
            }
        }
        self.load_digest_key().await
    }
}

/// Fails if a newer release wrote the store. This only reads, so it needs neither a lock nor the
/// right to create tables.
async fn has_current_format<D>(pool: &Pool<D>, migrator: &Migrator) -> Result<bool>
where
    D: sqlx::Database<Connection: Migrate>,
{
    let mut transaction = pool.begin().await?;
    // A new store has no such table. The migration reports any other cause of an error.
    let applied = transaction.list_applied_migrations(FORMATS_TABLE).await;
    let applied: Vec<AppliedMigration> = applied.unwrap_or_default();
    transaction.rollback().await?;
    if let Some(latest) = applied.last()
        && !migrator.version_exists(latest.version)
    {
        return Err(StoreError::Newer(latest.version));
    }
    let checksums = applied.iter().map(|migration| &migration.checksum);
    Ok(checksums.eq(migrator.iter().map(|migration| &migration.checksum)))
}

/// Migrates in one transaction. `begin` takes a lock, so routers that start together migrate one
/// at a time.
async fn migrate<D>(pool: &Pool<D>, migrator: &Migrator, begin: SqlStr) -> Result<()>
where
    D: sqlx::Database<Connection: Migrate>,
{
    let mut transaction = pool.begin_with(begin).await?;
    let migrated = migrator.run_direct(None, &mut *transaction, false).await;
    migrated.map_err(|error| match error {
        MigrateError::VersionMissing(format) => StoreError::Newer(format),
        error => StoreError::Migration(error),
    })?;
    Ok(transaction.commit().await?)
}

pub(super) fn migrator(scripts: &[&'static str]) -> Migrator {
    let migrations = scripts.iter().zip(1..).map(|(script, format)| {
        let description = format!("format {format}").into();
        let (kind, sql) = (MigrationType::Simple, script.into_sql_str());
        Migration::new(format, description, kind, sql, false)
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    migrator.dangerous_set_table_name(FORMATS_TABLE);
    // Its own lock belongs to a session, which a connection pooler does not preserve.
    migrator.set_locking(false);
    migrator
}
