//! Keeps connections between transactions, so that many small tables do not each log in.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rowtide_core::Result;
use rowtide_core::schema::Type;
use rowtide_core::value::Batch;

use crate::{Connection, Engine, Statement};

/// An engine and its idle connections. Only a connection outside any transaction is given back.
pub struct Pool<E: Engine> {
    pub(crate) engine: E,
    idle: Mutex<Vec<(E::Connection, Instant)>>,
}

impl<E: Engine> Pool<E> {
    /// A connection that has been idle for longer is tested before use. It is less than the delay
    /// before a retry, which therefore never meets a connection that died with the last attempt.
    const TRUSTED_FOR: Duration = Duration::from_millis(90);

    pub(crate) fn new(engine: E) -> Self {
        Self { engine, idle: Mutex::default() }
    }

    /// An idle connection, or a new one.
    pub async fn take(&self) -> Result<E::Connection> {
        while let Some((mut connection, since)) = self.pop() {
            if since.elapsed() < Self::TRUSTED_FOR || connection.run("SELECT 1").await.is_ok() {
                return Ok(connection);
            }
        }
        self.engine.connect().await
    }

    /// Keeps a connection for later.
    pub fn give(&self, connection: E::Connection) {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push((connection, Instant::now()));
    }

    /// Runs a query with a short result, outside any transaction.
    pub async fn fetch(&self, statement: Statement, types: &[Type]) -> Result<Batch> {
        let mut connection = self.take().await?;
        let rows = connection.fetch(statement, types).await?;
        self.give(connection);
        Ok(rows)
    }

    fn pop(&self) -> Option<(E::Connection, Instant)> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop()
    }
}
