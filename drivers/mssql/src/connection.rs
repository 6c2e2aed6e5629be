//! A tiberius connection. Many rows are inserted by way of a temporary table of carriers: a direct
//! bulk insert would have to speak each column's own type, and would skip constraints.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use rowtide_core::driver::Rows;
use rowtide_core::schema::{Column, Upkeep};
use rowtide_core::value::{Batch, Row, Value};
use rowtide_core::{Error, Result};
use rowtide_sql::{Connection, Quoted, Results, Statement, missing_result, unreadable};
use tiberius::{Query, QueryStream, SqlBulkCopyOption, TokenRow};

use crate::connect::{Client, Connector};
use crate::errors::{error, is_broken_text};
use crate::{types, wire};

/// The staging table's name in a bulk insert, and in the dialect.
pub(crate) const STAGE: &str = "#rowtide_stage";
/// Up to this many rows and values go in one statement, which is sooner done than a bulk insert.
const FEW_ROWS: usize = 16;
const MAX_PARAMETERS: usize = 2000;

pub(crate) struct MssqlConnection {
    client: Client,
    connector: Arc<Connector>,
}

pub(crate) fn quote(name: &str) -> Quoted {
    Quoted::new(name, '[', ']')
}

/// A statement with values runs in a scope of its own, where `SET` and `BEGIN` would not last.
async fn send<'a>(client: &'a mut Client, statement: &Statement) -> Result<QueryStream<'a>> {
    if statement.parameters.is_empty() {
        return client.simple_query(statement.sql.clone()).await.map_err(error);
    }
    let nulls = statement.parameters.values().positions(|value| value.is_null());
    let nulls = nulls.map(|at| format!("SET @P{} = NULL; ", at + 1)).join("");
    let mut query = Query::new(nulls + &statement.sql);
    for value in statement.parameters.values() {
        query.bind(wire::parameter(value)?);
    }
    query.query(client).await.map_err(error)
}

impl MssqlConnection {
    pub async fn open(connector: &Arc<Connector>) -> Result<Self> {
        Ok(Self { client: connector.connect().await?, connector: connector.clone() })
    }

    /// Runs the statement, then `after`. The protocol's own counts would include a trigger's rows.
    async fn count(&mut self, mut statement: Statement, after: &str) -> Result<u64> {
        statement.sql = format!("{}; SELECT CAST(@@ROWCOUNT AS bigint){after}", statement.sql);
        let results =
            send(&mut self.client, &statement).await?.into_results().await.map_err(error)?;
        let count = results.last().and_then(|rows| rows.first()?.try_get::<i64, _>(0).ok()?);
        let count = count.and_then(|count| count.try_into().ok());
        count.ok_or_else(|| Error::failed("the server did not tell how many rows it wrote"))
    }

    /// Inserts what `rows`, a query or a list of values, yields.
    async fn insert_from(
        &mut self,
        table: &Quoted,
        columns: &[Column],
        mut rows: Statement,
    ) -> Result<u64> {
        let names = columns.iter().map(|column| quote(&column.name)).join(", ");
        rows.sql = format!("INSERT INTO {table} ({names}) {}", rows.sql);
        let mut after = String::new();
        if columns.iter().any(|column| column.upkeep == Upkeep::Identity) {
            rows.sql = format!("SET IDENTITY_INSERT {table} ON; {}", rows.sql);
            after = format!("; SET IDENTITY_INSERT {table} OFF");
            // A value gives the statement its own scope, which ends the setting even after an error.
            if rows.parameters.is_empty() {
                rows.parameters.push(Value::Int(0));
            }
        }
        self.count(rows, &after).await
    }

    /// Sends rows to the staging table, whose columns are the carriers of these.
    async fn fill_stage(&mut self, columns: &[Column], rows: Rows<'_>) -> Result<u64> {
        let is_small = |row: &Row<'_>| row.values().all(wire::is_small);
        let (mut rows, mut staged) = (rows.fuse(), 0);
        loop {
            let options = SqlBulkCopyOption::KeepNulls | SqlBulkCopyOption::TableLock;
            let bulk = self.client.bulk_insert_with_options(STAGE, &["*"], options, &[]);
            let mut bulk = bulk.await.map_err(error)?;
            let sending = async {
                while let Some(batch) = rows.try_next().await? {
                    staged += batch.len() as u64;
                    let mut sent = 0;
                    for row in batch.rows().filter(is_small) {
                        let mut cells = TokenRow::with_capacity(columns.len());
                        for (value, column) in row.values().zip(columns) {
                            cells.push(wire::cell(value, column.ty)?);
                        }
                        bulk.send(cells).await.map_err(error)?;
                        sent += 1;
                    }
                    if sent < batch.len() {
                        return Ok(Some(batch));
                    }
                }
                Ok::<_, Error>(None)
            };
            // Until the bulk insert has ended, the connection takes nothing else: not even a rollback.
            let (with_large_rows, ended) = (sending.await, bulk.finalize().await);
            let with_large_rows = with_large_rows?;
            ended.map_err(error)?;
            let Some(batch) = with_large_rows else { return Ok(staged) };
            for row in batch.rows().filter(|row| !is_small(row)) {
                let carried = |value: &str, column: &Column| {
                    format!("CAST({value} AS {})", types::carrier(column))
                };
                let mut statement = values(columns, row.values(), carried);
                statement.sql = format!("INSERT INTO {STAGE} {}", statement.sql);
                self.execute(statement).await?;
            }
        }
    }

    /// tiberius does not say where text was broken, so the query runs again on a connection that
    /// marks the place. The first `sound` rows had no such text.
    async fn find_broken_text(
        &self,
        statement: &Statement,
        columns: &[Column],
        sound: usize,
    ) -> Error {
        const WHY: &str = "it holds half of a surrogate pair, which is not text";
        let search = async {
            let mut client = self.connector.lossy().connect().await.ok()?;
            let mut rows = send(&mut client, statement).await.ok()?.into_row_stream().skip(sound);
            let (row, mut scratch) = (rows.next().await?.ok()?, String::new());
            let mut before = Batch::new(columns.len());
            for (_, data) in row.cells() {
                match wire::decode(data, &mut scratch)? {
                    Value::Text(text) if text.contains('\u{fffd}') => {
                        return Some(unreadable(&before, columns, WHY));
                    }
                    value => before.push(value),
                }
            }
            None
        };
        search.await.unwrap_or_else(|| {
            Error::refused(format!("a row cannot be read: {WHY}")).with_hint("correct the value")
        })
    }
}

#[inline]
fn push(
    row: &tiberius::Row,
    columns: &[Column],
    scratch: &mut String,
    batch: &mut Batch,
) -> Result<()> {
    for (_, data) in row.cells() {
        let value = wire::decode(data, scratch);
        batch.push(value.ok_or_else(|| unreadable(batch, columns, "its type has changed"))?);
    }
    Ok(())
}

/// `VALUES (…), (…)`, with each parameter cast for its column.
fn values<'a>(
    columns: &[Column],
    cells: impl Iterator<Item = Value<'a>>,
    cast: impl Fn(&str, &Column) -> String,
) -> Statement {
    let parameters = Batch::of(1, cells);
    let cell = |(at, column)| cast(&format!("@P{}", at + 1), column);
    let cells = (0..parameters.len()).zip(columns.iter().cycle()).map(cell).collect_vec();
    let rows = cells.chunks(columns.len()).map(|row| row.join(", ")).join("), (");
    Statement { sql: format!("VALUES ({rows})"), parameters, repeats: true }
}

#[async_trait]
impl Connection for MssqlConnection {
    async fn run(&mut self, sql: &str) -> Result<()> {
        send(&mut self.client, &Statement::new(sql))
            .await?
            .into_results()
            .await
            .map(drop)
            .map_err(error)
    }

    async fn execute(&mut self, statement: Statement) -> Result<u64> {
        self.count(statement, "").await
    }

    /// The server compiles the whole batch, but looks for a missing table only when it gets there.
    async fn check(&mut self, statement: Statement) -> Result<()> {
        let sql = format!("IF 1 = 0 {}", statement.sql);
        self.execute(Statement { sql, ..statement }).await.map(drop)
    }

    fn query<'a>(&'a mut self, statement: Statement, columns: &'a [Column]) -> Rows<'a> {
        Box::pin(async_stream::try_stream! {
            let mut rows = send(&mut self.client, &statement).await?.into_row_stream();
            let (mut batch, mut scratch, mut count) = (Batch::new(columns.len()), String::new(), 0);
            // An error may come after the last row, so the stream is always read to its end.
            let failure = loop {
                let row = match rows.try_next().await {
                    Ok(Some(row)) => row,
                    ended => break ended.err(),
                };
                push(&row, columns, &mut scratch, &mut batch)?;
                count += 1;
                if batch.is_full() {
                    yield batch.take();
                }
            };
            drop(rows);
            match failure {
                Some(cause) if is_broken_text(&cause) => {
                    Err(self.find_broken_text(&statement, columns, count).await)?
                }
                Some(cause) => Err(error(cause))?,
                None if batch.is_empty() => {}
                None => yield batch,
            }
        })
    }

    fn query_all<'a>(&'a mut self, queries: &'a [rowtide_sql::Query<'a>]) -> Results<'a> {
        if let [(sql, columns)] = queries {
            return self.query(Statement::new(*sql), columns).map_ok(|rows| (0, rows)).boxed();
        }
        Box::pin(async_stream::try_stream! {
            let statement = Statement::new(queries.iter().map(|(sql, _)| sql).join(";\n"));
            let (mut items, mut scratch) = (send(&mut self.client, &statement).await?, String::new());
            let (mut begun, mut batch) = (0, Batch::new(1));
            while let Some(item) = items.try_next().await.map_err(error)? {
                if !batch.is_empty() && (batch.is_full() || item.as_row().is_none()) {
                    yield (begun - 1, batch.take());
                }
                match item.as_row() {
                    Some(row) => push(row, queries[begun - 1].1, &mut scratch, &mut batch)?,
                    None => {
                        batch = Batch::new(queries.get(begun).ok_or_else(missing_result)?.1.len());
                        begun += 1;
                    }
                }
            }
            if begun < queries.len() {
                Err(missing_result())?;
            }
            if !batch.is_empty() {
                yield (begun - 1, batch);
            }
        })
    }

    async fn insert(&mut self, table: &Quoted, columns: &[Column], rows: Rows<'_>) -> Result<u64> {
        if *table == quote(STAGE) {
            return self.fill_stage(columns, rows).await;
        }
        let mut rows = rows.fuse();
        let Some(first) = rows.try_next().await? else { return Ok(0) };
        let second = rows.try_next().await?;
        if second.is_none() && first.len() <= FEW_ROWS && first.values().len() <= MAX_PARAMETERS {
            let listed = values(columns, first.values(), types::inward);
            return self.insert_from(table, columns, listed).await;
        }

        let staged = |at: usize| format!("c{at}");
        let numbered = || columns.iter().enumerate();
        let definitions = numbered()
            .map(|(at, it)| format!("{} {} NULL", staged(at), types::carrier(it)))
            .join(", ");
        self.run(&format!("CREATE TABLE {STAGE} ({definitions})")).await?;
        let rows = futures::stream::iter([first].into_iter().chain(second).map(Ok)).chain(rows);
        self.fill_stage(columns, rows.boxed()).await?;
        let selected = numbered().map(|(at, it)| types::inward(&staged(at), it)).join(", ");
        let select = Statement::new(format!("SELECT {selected} FROM {STAGE}"));
        let count = self.insert_from(table, columns, select).await?;
        self.run(&format!("DROP TABLE {STAGE}")).await.map(|()| count)
    }
}
