//! A rusqlite connection, used from tokio's blocking threads.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use itertools::Itertools;
use rowtide_core::driver::Rows;
use rowtide_core::schema::Column;
use rowtide_core::value::{Batch, Value};
use rowtide_core::{Error, ErrorKind, Result};
use rowtide_sql::{Connection, Quoted, Statement, unreadable};
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{ErrorCode, OpenFlags, ffi};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Rows are inserted several to a statement, with about this many values in each.
const INSERT_VALUES: usize = 400;

pub(crate) struct SqliteConnection(Arc<Mutex<rusqlite::Connection>>);

impl SqliteConnection {
    pub async fn open(path: PathBuf, is_target: bool) -> Result<Self> {
        let open = move || {
            let access = match is_target {
                true => OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE,
                false => OpenFlags::SQLITE_OPEN_READ_ONLY,
            };
            let opened = rusqlite::Connection::open_with_flags(
                &path,
                access | OpenFlags::SQLITE_OPEN_NO_MUTEX,
            );
            opened.and_then(prepare).map_err(|cause| match error(cause) {
                busy if busy.is_transient() => busy,
                other => Error::new(
                    ErrorKind::Connection,
                    format!("cannot open {}: {other}", path.display()),
                )
                .with_hint("check that it is a SQLite database, and that you may open it"),
            })
        };
        Ok(Self(Arc::new(Mutex::new(join(tokio::task::spawn_blocking(open)).await?))))
    }

    fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce(&rusqlite::Connection) -> Result<T> + Send + 'static,
    ) -> JoinHandle<Result<T>> {
        let connection = self.0.clone();
        tokio::task::spawn_blocking(move || {
            work(&connection.lock().unwrap_or_else(PoisonError::into_inner))
        })
    }

    fn spawn_repeat(&self, sql: String, rows: Batch) -> JoinHandle<Result<u64>> {
        self.spawn(move |connection| {
            let mut prepared = connection.prepare_cached(&sql).map_err(error)?;
            let run = |row: rowtide_core::value::Row<'_>| {
                bind(&mut prepared, row.values())?;
                Ok(prepared.raw_execute().map_err(error)? as u64)
            };
            rows.rows().map(run).sum()
        })
    }
}

fn prepare(connection: rusqlite::Connection) -> rusqlite::Result<rusqlite::Connection> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Otherwise a column that has gone would read as a string of its own name.
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    connection.execute_batch("PRAGMA cache_size = -8192")?;
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    connection.create_scalar_function("rowtide_fingerprint", -1, flags, |call| {
        Ok(hash(call).to_le_bytes())
    })?;
    connection.create_scalar_function("rowtide_checksum", -1, flags, |call| {
        Ok((hash(call) >> 96) as u32)
    })?;
    connection.query_row("SELECT count(*) FROM sqlite_master", [], |_| Ok(()))?;
    Ok(connection)
}

/// Hashes a function's arguments, each with its storage class and length.
fn hash(call: &Context<'_>) -> u128 {
    let mut all = Vec::new();
    for at in 0..call.len() {
        let (class, bytes): (u8, &[u8]) = match call.get_raw(at) {
            ValueRef::Null => (0, &[]),
            ValueRef::Integer(number) => (1, &number.to_le_bytes()),
            // Adding zero turns -0 into 0.
            ValueRef::Real(number) => (2, &(number + 0.0).to_le_bytes()),
            ValueRef::Text(text) => (3, text),
            ValueRef::Blob(bytes) => (4, bytes),
        };
        all.push(class);
        all.extend((bytes.len() as u64).to_le_bytes());
        all.extend_from_slice(bytes);
    }
    xxhash_rust::xxh3::xxh3_128(&all)
}

#[async_trait]
impl Connection for SqliteConnection {
    async fn run(&mut self, sql: &str) -> Result<()> {
        let sql = sql.to_owned();
        join(self.spawn(move |connection| {
            let mut statements = rusqlite::Batch::new(connection, &sql);
            while let Some(mut statement) =
                rusqlite::fallible_iterator::FallibleIterator::next(&mut statements)
                    .map_err(error)?
            {
                statement.raw_query().next().map_err(error)?;
            }
            Ok(())
        }))
        .await
    }

    async fn execute(&mut self, statement: Statement) -> Result<u64> {
        join(self.spawn(move |connection| {
            let mut prepared = connection.prepare_cached(&statement.sql).map_err(error)?;
            bind(&mut prepared, statement.parameters.values())?;
            Ok(prepared.raw_execute().map_err(error)? as u64)
        }))
        .await
    }

    async fn check(&mut self, statement: Statement) -> Result<()> {
        join(self.spawn(move |it| it.prepare(&statement.sql).map(drop).map_err(error))).await
    }

    async fn repeat(&mut self, sql: &str, rows: &Batch) -> Result<u64> {
        join(self.spawn_repeat(sql.into(), rows.clone())).await
    }

    fn query<'a>(&'a mut self, statement: Statement, columns: &'a [Column]) -> Rows<'a> {
        let (sender, mut batches) = mpsc::channel(2);
        let columns = columns.to_vec();
        let reading = self.spawn(move |connection| read(connection, &statement, &columns, &sender));
        Box::pin(async_stream::try_stream! {
            while let Some(batch) = batches.recv().await {
                yield batch;
            }
            join(reading).await?;
        })
    }

    async fn insert(
        &mut self,
        table: &Quoted,
        columns: &[Column],
        mut rows: Rows<'_>,
    ) -> Result<u64> {
        let names = columns.iter().map(|column| Quoted::new(&column.name, '"', '"')).join(", ");
        let (width, row) = (columns.len(), format!("({})", vec!["?"; columns.len()].join(", ")));
        let many = (INSERT_VALUES / width).max(1);
        // A table's own ON CONFLICT clause could drop or replace rows without a word.
        let sql = Arc::new([1, many].map(|count| {
            format!(
                "INSERT OR ABORT INTO {table} ({names}) VALUES {}",
                vec![&*row; count].join(", ")
            )
        }));
        let insert = |batch: Batch| {
            let sql = sql.clone();
            self.spawn(move |connection| {
                let (mut values, mut inserted) = (batch.values(), 0);
                for (sql, count) in [(&sql[1], many * width), (&sql[0], width)] {
                    while values.len() >= count {
                        let mut prepared = connection.prepare_cached(sql).map_err(error)?;
                        bind(&mut prepared, values.by_ref().take(count))?;
                        inserted += prepared.raw_execute().map_err(error)? as u64;
                    }
                }
                Ok(inserted)
            })
        };
        let mut inserted = 0;
        let mut next = rows.try_next().await?;
        while let Some(batch) = next {
            let (written, read) = futures::join!(join(insert(batch)), rows.try_next());
            inserted += written?;
            next = read?;
        }
        Ok(inserted)
    }
}

fn read(
    connection: &rusqlite::Connection,
    statement: &Statement,
    columns: &[Column],
    batches: &mpsc::Sender<Batch>,
) -> Result<()> {
    let mut prepared = connection.prepare_cached(&statement.sql).map_err(error)?;
    bind(&mut prepared, statement.parameters.values())?;
    let mut rows = prepared.raw_query();
    let mut batch = Batch::new(columns.len());
    while let Some(row) = rows.next().map_err(error)? {
        for at in 0..columns.len() {
            let value = match row.get_ref(at).map_err(error)? {
                ValueRef::Null => Value::Null,
                ValueRef::Integer(number) => Value::Int(number),
                ValueRef::Real(number) => Value::Float(number),
                ValueRef::Text(text) => Value::Text(
                    str::from_utf8(text).map_err(|why| unreadable(&batch, columns, why))?,
                ),
                ValueRef::Blob(bytes) => Value::Bytes(bytes),
            };
            batch.push(value);
        }
        // A send fails when the scan has been dropped.
        if batch.is_full() && batches.blocking_send(batch.take()).is_err() {
            return Ok(());
        }
    }
    if !batch.is_empty() {
        let _ = batches.blocking_send(batch);
    }
    Ok(())
}

fn bind<'a>(
    statement: &mut rusqlite::Statement<'_>,
    values: impl Iterator<Item = Value<'a>>,
) -> Result<()> {
    for (at, value) in values.enumerate() {
        let value = match value {
            Value::Null => ValueRef::Null,
            Value::Int(number) => ValueRef::Integer(number),
            Value::Float(number) => ValueRef::Real(number),
            Value::Text(text) => ValueRef::Text(text.as_bytes()),
            Value::Bytes(bytes) => ValueRef::Blob(bytes),
            other => {
                return Err(Error::failed(format!(
                    "{} is in no storage class of SQLite",
                    other.brief()
                )));
            }
        };
        statement.raw_bind_parameter(at + 1, ToSqlOutput::Borrowed(value)).map_err(error)?;
    }
    Ok(())
}

async fn join<T>(task: JoinHandle<Result<T>>) -> Result<T> {
    task.await.map_err(|cause| Error::failed(format!("SQLite's thread stopped: {cause}")))?
}

fn error(cause: rusqlite::Error) -> Error {
    let error = Error::failed(cause.to_string());
    let Some(failure) = cause.sqlite_error() else { return error };
    match (failure.code, failure.extended_code) {
        (
            _,
            ffi::SQLITE_CONSTRAINT_UNIQUE
            | ffi::SQLITE_CONSTRAINT_PRIMARYKEY
            | ffi::SQLITE_CONSTRAINT_NOTNULL
            | ffi::SQLITE_CONSTRAINT_FOREIGNKEY,
        ) => error.with_kind(ErrorKind::Constraint),
        // RESTRICT is enforced by a trigger of SQLite's own.
        (_, ffi::SQLITE_CONSTRAINT_TRIGGER) => error.with_kind(ErrorKind::Constraint),
        (ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig, _) => error
            .with_kind(ErrorKind::Refused)
            .with_hint("correct the row in the source, or alter the target's table"),
        (ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked, _) => {
            error.crowded().with_hint("another program holds the file: end its transaction")
        }
        (ErrorCode::DiskFull, _) => error.with_hint("free space on the disk that holds the file"),
        (ErrorCode::ReadOnly, _) => {
            error.with_hint("check that the file and its folder can be written")
        }
        _ => error,
    }
}
