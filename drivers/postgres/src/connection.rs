//! A tokio-postgres connection: prepared statements in the binary protocol, and binary `COPY`.

use std::collections::HashMap;
use std::pin::pin;

use async_trait::async_trait;
use bytes::{BufMut, Bytes, BytesMut};
use futures::stream::{self, FuturesOrdered};
use futures::{SinkExt, Stream, StreamExt, TryStreamExt};
use itertools::Itertools;
use rowtide_core::driver::Rows;
use rowtide_core::schema::Column;
use rowtide_core::value::Batch;
use rowtide_core::{Error, Result};
use rowtide_sql::{Connection, Query, Quoted, Results, Statement, unreadable};
use tokio::task::AbortHandle;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, RowStream};

use crate::errors::error;
use crate::types::Native;
use crate::wire::{Format, Parameter, Raw};

pub(crate) struct PostgresConnection {
    client: Client,
    socket: AbortHandle,
    prepared: HashMap<String, tokio_postgres::Statement>,
}

impl PostgresConnection {
    const MAX_PREPARED: usize = 64;

    pub fn new(client: Client, socket: AbortHandle) -> Self {
        Self { client, socket, prepared: HashMap::new() }
    }

    async fn prepare(&mut self, statement: &Statement) -> Result<tokio_postgres::Statement> {
        if let Some(prepared) = self.prepared.get(&statement.sql) {
            return Ok(prepared.clone());
        }
        let prepared = self.client.prepare(&statement.sql).await.map_err(error)?;
        if statement.repeats {
            if self.prepared.len() == Self::MAX_PREPARED {
                self.prepared.clear();
            }
            self.prepared.insert(statement.sql.clone(), prepared.clone());
        }
        Ok(prepared)
    }

    /// Sends a query that has no values, in one round trip unless the client must look up a type. It
    /// would ask for that behind the rows, which nobody reads meanwhile.
    async fn send(&self, sql: &str, columns: &[Column]) -> Result<RowStream> {
        let rows = match is_built_in(columns) {
            true => self.client.query_typed_raw(sql, [] as [(bool, Type); 0]).await,
            false => self.client.query_raw(sql, [] as [bool; 0]).await,
        };
        rows.map_err(error)
    }
}

fn is_built_in(columns: &[Column]) -> bool {
    columns.iter().map(|column| Native::of(&column.native)).all(|it| it.name == it.base)
}

fn batches(rows: RowStream, columns: &[Column]) -> impl Stream<Item = Result<Batch>> {
    async_stream::try_stream! {
        let (mut rows, mut known) = (pin!(rows), Vec::new());
        let (mut batch, mut scratch) = (Batch::new(columns.len()), String::new());
        while let Some(row) = rows.try_next().await.map_err(error)? {
            if known.is_empty() {
                known = formats(row.columns())?;
            }
            for (at, format) in known.iter().enumerate() {
                let Raw(bytes) = row.try_get(at).map_err(error)?;
                match format.decode(bytes, &mut scratch) {
                    Some(value) => batch.push(value),
                    None => Err(unreadable(&batch, columns, "the server's bytes are not of its type"))?,
                }
            }
            if batch.is_full() {
                yield batch.take();
            }
        }
        if !batch.is_empty() {
            yield batch;
        }
    }
}

impl Drop for PostgresConnection {
    /// Left to itself, the socket's task would first read an abandoned scan to its end.
    fn drop(&mut self) {
        self.socket.abort();
    }
}

#[async_trait]
impl Connection for PostgresConnection {
    async fn run(&mut self, sql: &str) -> Result<()> {
        self.client.batch_execute(sql).await.map_err(error)
    }

    async fn execute(&mut self, statement: Statement) -> Result<u64> {
        let prepared = self.prepare(&statement).await?;
        let parameters = statement.parameters.values().map(Parameter).collect_vec();
        self.client.execute_raw(&prepared, parameters).await.map_err(error)
    }

    async fn check(&mut self, statement: Statement) -> Result<()> {
        self.prepare(&statement).await.map(drop)
    }

    fn query<'a>(&'a mut self, statement: Statement, columns: &'a [Column]) -> Rows<'a> {
        let rows = async move {
            if statement.parameters.is_empty() && !statement.repeats {
                return self.send(&statement.sql, columns).await;
            }
            let prepared = self.prepare(&statement).await?;
            let parameters = statement.parameters.values().map(Parameter).collect_vec();
            self.client.query_raw(&prepared, parameters).await.map_err(error)
        };
        stream::once(rows).map_ok(|rows| batches(rows, columns)).try_flatten().boxed()
    }

    fn query_all<'a>(&'a mut self, queries: &'a [Query<'a>]) -> Results<'a> {
        let connection = &*self;
        Box::pin(async_stream::try_stream! {
            let mut at = 0;
            for run in queries.chunk_by(|a, b| is_built_in(a.1) && is_built_in(b.1)) {
                let mut sent: FuturesOrdered<_> = run.iter().map(|(sql, columns)| connection.send(sql, columns)).collect();
                while let Some(rows) = sent.try_next().await? {
                    let mut batches = pin!(batches(rows, queries[at].1));
                    while let Some(batch) = batches.try_next().await? {
                        yield (at, batch);
                    }
                    at += 1;
                }
            }
        })
    }

    async fn insert(
        &mut self,
        table: &Quoted,
        columns: &[Column],
        mut rows: Rows<'_>,
    ) -> Result<u64> {
        let names = columns.iter().map(|column| Quoted::new(&column.name, '"', '"')).join(", ");
        let (select, copy) = (
            format!("SELECT {names} FROM {table}"),
            format!("COPY {table} ({names}) FROM STDIN BINARY"),
        );
        let (select, copy) =
            futures::try_join!(self.client.prepare(&select), self.client.prepare(&copy))
                .map_err(error)?;
        let formats = formats(select.columns())?;
        let width = i16::try_from(formats.len())
            .map_err(|_| Error::failed("the table has too many columns"))?;
        let mut sink = pin!(self.client.copy_in::<_, Bytes>(&copy).await.map_err(error)?);
        let mut out = BytesMut::from(&b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0"[..]);
        while let Some(batch) = rows.try_next().await? {
            for row in batch.rows() {
                out.put_i16(width);
                for (value, format) in row.values().zip(&formats) {
                    format.encode_field(value, &mut out)?;
                }
            }
            let size = out.len().min(1 << 20);
            sink.send(
                std::mem::replace(&mut out, BytesMut::with_capacity(size + size / 8)).freeze(),
            )
            .await
            .map_err(error)?;
        }
        out.put_i16(-1);
        sink.send(out.freeze()).await.map_err(error)?;
        sink.finish().await.map_err(error)
    }
}

fn formats(columns: &[tokio_postgres::Column]) -> Result<Vec<Format>> {
    let format = |column: &tokio_postgres::Column| {
        let unknown = || {
            Error::failed(format!("column \"{}\" now has type {}", column.name(), column.type_()))
        };
        Format::of(column.type_()).ok_or_else(unknown)
    };
    columns.iter().map(format).collect()
}
