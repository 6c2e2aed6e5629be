//! A sqlx connection. Rows in bulk travel in the binary protocol. Only the text protocol takes several
//! queries at once.

use async_trait::async_trait;
use futures::TryStreamExt;
use itertools::Itertools;
use rowtide_core::driver::Rows;
use rowtide_core::schema::{Column, Type};
use rowtide_core::value::{Batch, Value};
use rowtide_core::{Error, Result};
use rowtide_sql::{Connection, Quoted, Results, Statement, missing_result, unreadable};
use sqlx::mysql::{MySql, MySqlArguments, MySqlConnection, MySqlRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, Decode, Executor, Row, SqlSafeStr};

use crate::errors::error;
use crate::wire;

/// The server keeps some 400 bytes for each, and slows down once those outgrow a core's cache.
const MAX_PLACEHOLDERS: usize = 4000;
const INSERT_ROWS: usize = 1000;
/// An insert is sent once it is this large. A larger row goes alone.
const INSERT_BYTES: usize = 512 * 1024;

pub(crate) struct MysqlConnection {
    inner: MySqlConnection,
    /// `max_allowed_packet`, once a row has come near it.
    packet_limit: Option<usize>,
}

impl MysqlConnection {
    pub fn new(inner: MySqlConnection) -> Self {
        Self { inner, packet_limit: None }
    }

    /// The server would answer a row past its limit by hanging up.
    async fn check_size<'a>(
        &mut self,
        row: impl Iterator<Item = Value<'a>>,
        size: usize,
    ) -> Result<()> {
        if size <= INSERT_BYTES {
            return Ok(());
        }
        if self.packet_limit.is_none() {
            let limit = self
                .fetch(
                    Statement::new("SELECT CAST(@@max_allowed_packet AS SIGNED)"),
                    &[Type::BIGINT],
                )
                .await?;
            self.packet_limit = limit.rows().next().and_then(|row| row.int(0)?.try_into().ok());
        }
        match self.packet_limit {
            Some(limit) if size > limit => {
                let row = row
                    .min_by_key(|value| wire::size(*value) > 1000)
                    .unwrap_or(Value::Null)
                    .brief();
                Err(Error::refused(format!(
                    "the row with {row} has {size} bytes, and the server takes {limit} at once"
                ))
                .with_hint("raise max_allowed_packet on the target"))
            }
            _ => Ok(()),
        }
    }

    async fn check_parameters(&mut self, statement: &Statement) -> Result<()> {
        let values = || statement.parameters.values();
        self.check_size(values(), values().map(wire::size).sum()).await
    }

    async fn send_insert(
        &mut self,
        head: &str,
        width: usize,
        rows: &mut Pending,
        is_whole: bool,
    ) -> Result<u64> {
        let Pending { arguments, count, .. } = std::mem::take(rows);
        if count == 0 {
            return Ok(0);
        }
        let row = format!("({})", vec!["?"; width].join(","));
        let sql = format!("{head} VALUES {}", vec![row.as_str(); count].join(","));
        let query = sqlx::query_with(AssertSqlSafe(sql), arguments).persistent(is_whole);
        Ok(self.inner.execute(query).await.map_err(error)?.rows_affected())
    }
}

/// The rows of the next insert.
#[derive(Default)]
struct Pending {
    arguments: MySqlArguments,
    count: usize,
    bytes: usize,
}

fn query(statement: Statement) -> Result<Query<'static, MySql, MySqlArguments>> {
    let (mut arguments, mut scratch) = (MySqlArguments::default(), String::new());
    statement
        .parameters
        .values()
        .try_for_each(|value| wire::bind(value, &mut arguments, &mut scratch))?;
    Ok(sqlx::query_with(AssertSqlSafe(statement.sql), arguments).persistent(statement.repeats))
}

#[inline]
fn push(
    row: &MySqlRow,
    columns: &[Column],
    decode: impl for<'a> Fn(Option<&'a [u8]>, Type, &'a mut String) -> Option<Value<'a>>,
    scratch: &mut String,
    batch: &mut Batch,
) -> Result<()> {
    for (at, column) in columns.iter().enumerate() {
        // The only error in taking the raw bytes is that there are none.
        let bytes = <&[u8] as Decode<MySql>>::decode(row.try_get_raw(at).map_err(error)?).ok();
        let value = decode(bytes, column.ty, scratch);
        batch.push(
            value.ok_or_else(|| {
                unreadable(batch, columns, "the server's bytes are not of its type")
            })?,
        );
    }
    Ok(())
}

#[async_trait]
impl Connection for MysqlConnection {
    async fn run(&mut self, sql: &str) -> Result<()> {
        self.inner.execute(AssertSqlSafe(sql.to_owned())).await.map(drop).map_err(error)
    }

    async fn execute(&mut self, statement: Statement) -> Result<u64> {
        self.check_parameters(&statement).await?;
        Ok(self.inner.execute(query(statement)?).await.map_err(error)?.rows_affected())
    }

    async fn check(&mut self, statement: Statement) -> Result<()> {
        let sql = AssertSqlSafe(statement.sql).into_sql_str();
        self.inner.prepare(sql).await.map(drop).map_err(error)
    }

    fn query<'a>(&'a mut self, statement: Statement, columns: &'a [Column]) -> Rows<'a> {
        Box::pin(async_stream::try_stream! {
            self.check_parameters(&statement).await?;
            let mut rows = self.inner.fetch_many(query(statement)?);
            let (mut batch, mut scratch) = (Batch::new(columns.len()), String::new());
            while let Some(item) = rows.try_next().await.map_err(error)? {
                let Some(row) = item.right() else { continue };
                push(&row, columns, wire::decode, &mut scratch, &mut batch)?;
                if batch.is_full() {
                    yield batch.take();
                }
            }
            if !batch.is_empty() {
                yield batch;
            }
        })
    }

    fn query_all<'a>(&'a mut self, queries: &'a [rowtide_sql::Query<'a>]) -> Results<'a> {
        Box::pin(async_stream::try_stream! {
            let sql = queries.iter().map(|(sql, _)| sql).join(";\n");
            let (mut items, mut scratch) = (self.inner.fetch_many(AssertSqlSafe(sql)), String::new());
            for (at, (_, columns)) in queries.iter().enumerate() {
                let mut batch = Batch::new(columns.len());
                while let Some(row) = items.try_next().await.map_err(error)?.ok_or_else(missing_result)?.right() {
                    push(&row, columns, wire::decode_text, &mut scratch, &mut batch)?;
                    if batch.is_full() {
                        yield (at, batch.take());
                    }
                }
                if !batch.is_empty() {
                    yield (at, batch);
                }
            }
            // Only this tells sqlx that nothing more will come.
            items.try_next().await.map_err(error)?;
        })
    }

    async fn insert(
        &mut self,
        table: &Quoted,
        columns: &[Column],
        mut rows: Rows<'_>,
    ) -> Result<u64> {
        let names = columns.iter().map(|column| Quoted::new(&column.name, '`', '`')).join(", ");
        let (head, width) = (format!("INSERT INTO {table} ({names})"), columns.len());
        let most = (MAX_PLACEHOLDERS / width).clamp(1, INSERT_ROWS);
        let (mut pending, mut scratch, mut inserted) = (Pending::default(), String::new(), 0);
        while let Some(batch) = rows.try_next().await? {
            for row in batch.rows() {
                let size = row.values().map(wire::size).sum();
                if pending.bytes + size > INSERT_BYTES {
                    inserted += self.send_insert(&head, width, &mut pending, false).await?;
                    self.check_size(row.values(), size).await?;
                }
                row.values().try_for_each(|value| {
                    wire::bind(value, &mut pending.arguments, &mut scratch)
                })?;
                pending.count += 1;
                pending.bytes += size;
                if pending.count == most {
                    inserted += self.send_insert(&head, width, &mut pending, true).await?;
                }
            }
        }
        Ok(inserted + self.send_insert(&head, width, &mut pending, false).await?)
    }
}
