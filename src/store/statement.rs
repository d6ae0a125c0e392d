//! Runs a statement on either database, with a list of values for its `$1`, `$2` and so on.

use sqlx::error::BoxDynError;
use sqlx::postgres::{PgConnection, PgRow, Postgres};
use sqlx::sqlite::{Sqlite, SqliteConnection, SqliteRow};
use sqlx::{Arguments, Database, Encode, FromRow, SqlSafeStr, Type};

use super::{Access, BULK_TIMEOUT, ROW_TIMEOUT, Result, Store};

type Sql = &'static str;
type Rows<T> = sqlx::Result<Vec<T>>;
pub(super) type Params<'a> = &'a [&'a dyn Param];

/// Like [`Encode`], in a form that lets values of different types share a list.
pub(super) trait Bind<D: Database> {
    fn add_to(&self, arguments: &mut D::Arguments) -> Result<(), BoxDynError>;
}

impl<D: Database, T: for<'q> Encode<'q, D> + Type<D>> Bind<D> for T {
    fn add_to(&self, arguments: &mut D::Arguments) -> Result<(), BoxDynError> {
        arguments.add(self)
    }
}

/// A value that both databases take.
pub(super) trait Param: Bind<Sqlite> + Bind<Postgres> + Sync {}
impl<T: Bind<Sqlite> + Bind<Postgres> + Sync> Param for T {}

/// A tuple that both databases can read a row into.
pub(super) trait Row:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}
impl<T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for T {}

fn arguments<D: Database>(params: &[&(impl Bind<D> + ?Sized)]) -> sqlx::Result<D::Arguments> {
    let mut arguments = D::Arguments::default();
    for &param in params {
        param.add_to(&mut arguments).map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

/// What the connection of a `transaction!` can do on both databases.
pub(super) trait Statements {
    /// Returns how many rows the statement changed.
    async fn change(&mut self, sql: Sql, params: Params<'_>) -> sqlx::Result<u64>;
    async fn rows<T: Row>(&mut self, sql: impl SqlSafeStr, params: Params<'_>) -> Rows<T>;
}

macro_rules! impl_statements {
    ($connection:ty, $database:ty) => {
        impl Statements for $connection {
            async fn change(&mut self, sql: Sql, params: Params<'_>) -> sqlx::Result<u64> {
                let query = sqlx::query_with(sql, arguments::<$database>(params)?);
                Ok(query.execute(self).await?.rows_affected())
            }

            async fn rows<T: Row>(&mut self, sql: impl SqlSafeStr, params: Params<'_>) -> Rows<T> {
                let arguments = arguments::<$database>(params)?;
                sqlx::query_as_with(sql, arguments).fetch_all(self).await
            }
        }
    };
}
impl_statements!(SqliteConnection, Sqlite);
impl_statements!(PgConnection, Postgres);

impl Store {
    /// Runs a query that may read many rows.
    pub(super) async fn select<T: Row>(&self, sql: Sql, params: Params<'_>) -> Result<Vec<T>> {
        transaction!(self, Access::Read, BULK_TIMEOUT, |db| {
            db.rows(sql, params).await?
        })
    }

    /// Like [`Self::select`], for a query that a working database answers at once.
    pub(super) async fn look_up<T: Row>(&self, sql: Sql, params: Params<'_>) -> Result<Vec<T>> {
        transaction!(self, Access::Read, ROW_TIMEOUT, |db| {
            db.rows(sql, params).await?
        })
    }

    /// Like [`Self::select`], for a query of one column.
    pub(super) async fn column<T>(&self, sql: Sql, params: Params<'_>) -> Result<Vec<T>>
    where
        (T,): Row,
    {
        let rows: Vec<(T,)> = self.select(sql, params).await?;
        Ok(rows.into_iter().map(|(value,)| value).collect())
    }

    /// Runs a statement that saves one row, and returns whether it changed any.
    pub(super) async fn save(&self, sql: Sql, params: Params<'_>) -> Result<bool> {
        transaction!(self, Access::Save, ROW_TIMEOUT, |db| {
            db.change(sql, params).await? > 0
        })
    }

    /// Runs a statement that needs no new space, for a batch of the ids at a time.
    pub(super) async fn change_ids(&self, sql: &str, ids: &[String], rows: usize) -> Result<()> {
        for batch in ids.chunks(rows) {
            transaction!(self, Access::Delete, BULK_TIMEOUT, |db| {
                let mut query = query_by_ids!(sql, batch);
                query.build().execute(db).await?;
            })?;
        }
        Ok(())
    }
}
