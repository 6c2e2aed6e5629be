//! What a SQL driver implements besides its dialect.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use rowtide_core::cursor::{Cursor, Observation};
use rowtide_core::driver::{Alteration, Design, Lock, Rows, collect};
use rowtide_core::schema::{Catalog, Column, Table, TableName, Type};
use rowtide_core::value::{Batch, Fit};
use rowtide_core::{Error, Result};

use crate::tracking::Recorder;
use crate::{Dialect, Pool, Quoted, Statement, Watch};

/// The text of a query, and the columns of its result.
pub type Query<'a> = (&'a str, &'a [Column]);

/// The rows of several queries.
pub type Results<'a> = BoxStream<'a, Result<(usize, Batch)>>;

/// One connection of a client library. Dropping it rolls back.
#[async_trait]
pub trait Connection: Send + 'static {
    /// Runs one or more statements that take no values.
    async fn run(&mut self, sql: &str) -> Result<()>;

    /// Runs a statement, and returns how many rows it matched.
    async fn execute(&mut self, statement: Statement) -> Result<u64>;

    /// Finds out whether a statement is valid, and does not run it. Only the hub's scripts need it.
    async fn check(&mut self, _statement: Statement) -> Result<()> {
        Err(Error::refused("this driver cannot check scripts"))
    }

    /// Runs a statement once for each row of values, and returns how many rows it matched in all.
    async fn repeat(&mut self, sql: &str, rows: &Batch) -> Result<u64> {
        let mut matched = 0;
        for row in rows.rows() {
            let statement = Statement {
                sql: sql.into(),
                parameters: Batch::of(1, row.values()),
                repeats: true,
            };
            matched += self.execute(statement).await?;
        }
        Ok(matched)
    }

    /// Runs a query whose result has these columns.
    fn query<'a>(&'a mut self, statement: Statement, columns: &'a [Column]) -> Rows<'a>;

    /// Runs queries that have no values in their order, in one round trip if the client can. Each batch
    /// comes with the place of its query.
    fn query_all<'a>(&'a mut self, queries: &'a [Query<'a>]) -> Results<'a> {
        Box::pin(async_stream::try_stream! {
            for (at, (sql, columns)) in queries.iter().enumerate() {
                let mut rows = self.query(Statement::new(*sql), columns);
                while let Some(batch) = rows.try_next().await? {
                    yield (at, batch);
                }
            }
        })
    }

    /// Runs a query whose result is short and has columns of these types.
    async fn fetch(&mut self, statement: Statement, types: &[Type]) -> Result<Batch> {
        if statement.parameters.is_empty() && !statement.repeats {
            return fetch_all(self, [(&statement.sql, types)]).await.map(|[rows]| rows);
        }
        collect(types.len(), self.query(statement, &unnamed(types))).await
    }

    /// Runs a query for one whole number. `None` if it has no row, or selects NULL.
    async fn number(&mut self, statement: Statement) -> Result<Option<i64>> {
        Ok(self.fetch(statement, &[Type::BIGINT]).await?.rows().next().and_then(|row| row.int(0)))
    }

    /// Inserts rows through the engine's bulk path, and returns how many.
    async fn insert(&mut self, table: &Quoted, columns: &[Column], rows: Rows<'_>) -> Result<u64>;
}

/// Runs queries whose results are short and have columns of these types, all at once.
pub async fn fetch_all<const N: usize>(
    connection: &mut (impl Connection + ?Sized),
    queries: [(&str, &[Type]); N],
) -> Result<[Batch; N]> {
    let columns = queries.map(|(_, types)| unnamed(types));
    let queries: [Query<'_>; N] = std::array::from_fn(|at| (queries[at].0, &*columns[at]));
    let mut all = queries.map(|(_, columns)| Batch::new(columns.len()));
    let mut results = connection.query_all(&queries);
    while let Some((at, rows)) = results.try_next().await? {
        all[at].extend(rows.values());
    }
    Ok(all)
}

fn unnamed(types: &[Type]) -> Vec<Column> {
    types.iter().map(|ty| Column::new("", *ty)).collect()
}

/// One database of an engine. Methods that [`rowtide_core::driver`] has too mean the same here.
#[async_trait]
pub trait Engine: Dialect + Sized + 'static {
    /// Its client's connection.
    type Connection: Connection;

    /// Opens another connection, with the session settings that the driver relies on.
    async fn connect(&self) -> Result<Self::Connection>;

    /// How to notice a stalled connection. `None` for a database that no network lies before.
    fn watch(&self) -> Option<Watch>;

    /// Lists the tables and views.
    async fn describe(&self, pool: &Pool<Self>) -> Result<Catalog>;

    /// The version that each of at most 400 tables has now, or an empty one if it is gone.
    async fn versions(
        &self,
        connection: &mut dyn Connection,
        tables: &[&Table],
    ) -> Result<Vec<String>>;

    /// The cursor for a table.
    fn cursor(&self, table: &Table, named: Option<&Column>, lookback: Duration) -> Option<Cursor>;

    /// Looks at the clock, the counter and the open transactions.
    async fn observe(&self, pool: &Pool<Self>) -> Result<Observation>;

    /// How it tracks tables. An engine may decline with `None`.
    fn recorder(&self) -> Option<&dyn Recorder>;

    /// The statements that let another connection read this one's snapshot, if the engine has any.
    async fn share_snapshot(&self, connection: &mut dyn Connection) -> Result<Option<String>>;

    /// What a column makes of values.
    fn fit(&self, column: &Column, from: Type) -> Box<dyn Fit>;

    /// How many write transactions can make progress at once.
    fn max_writers(&self) -> usize;

    /// The name that a table of another database gets here.
    fn name(&self, wanted: &TableName) -> TableName;

    /// The table that would be created.
    fn design(&self, wanted: &Table) -> Result<Design>;

    /// The DDL of one step.
    fn script(&self, alteration: Alteration<'_>) -> Vec<String>;

    /// Moves the counter of an identity column.
    async fn raise_ids(
        &self,
        _connection: &mut dyn Connection,
        _table: &Table,
        _column: &Column,
        _next: i64,
    ) -> Result<i64> {
        Err(Error::refused("this driver cannot move a table's counter"))
    }

    /// Locks the tables against other runs.
    async fn lock(
        &self,
        pool: &Arc<Pool<Self>>,
        tables: &[TableName],
        site: &str,
    ) -> Result<Option<Box<dyn Lock>>>;
}

/// The error for a cell that a driver cannot decode. `batch` ends with the cells before it.
pub fn unreadable(batch: &Batch, columns: &[Column], why: impl Display) -> Error {
    let at = batch.values().len() - batch.len() * batch.width();
    let first = batch.values().nth(batch.len() * batch.width());
    let row = first
        .map(|value| format!("row ({} = {}): ", columns[0].name, value.brief()))
        .unwrap_or_default();
    Error::refused(format!("{row}column \"{}\" cannot be read: {why}", columns[at].name))
        .with_hint("correct the value in that row")
}

/// The error for a server that has answered fewer queries than it was sent.
pub fn missing_result() -> Error {
    Error::failed("the server left a query unanswered")
}
