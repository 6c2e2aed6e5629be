//! Locks that a server holds for as long as a connection lives.

use std::sync::Arc;

use async_trait::async_trait;
use rowtide_core::Result;
use rowtide_core::driver::Lock;
use rowtide_core::schema::{TableName, Type};

use crate::{Connection, Engine, Pool, Statement, Watched};

/// The number under which a table is locked. Every release must compute the same one.
pub fn lock_number(database: &str, table: &TableName) -> i64 {
    xxhash_rust::xxh3::xxh3_64(format!("rowtide/{database}/{table}").as_bytes()).cast_signed()
}

/// Runs queries that each take locks without waiting, and select 1 if they got them all. `release`
/// gives up all locks of the connection.
pub async fn session_lock<E: Engine>(
    pool: &Arc<Pool<E>>,
    queries: Vec<String>,
    release: String,
) -> Result<Option<Box<dyn Lock>>> {
    let mut lock = Box::new(SessionLock {
        pool: pool.clone(),
        connection: pool.take().await?.into(),
        release,
    });
    for query in queries {
        let answer =
            lock.connection.get_mut().fetch(Statement::new(query), &[Type::BIGINT]).await?;
        if answer.rows().next().and_then(|row| row.int(0)) != Some(1) {
            lock.release().await;
            return Ok(None);
        }
    }
    Ok(Some(lock))
}

struct SessionLock<E: Engine> {
    pool: Arc<Pool<E>>,
    connection: tokio::sync::Mutex<Watched<E>>,
    release: String,
}

#[async_trait]
impl<E: Engine> Lock for SessionLock<E> {
    async fn release(self: Box<Self>) {
        let mut connection = self.connection.into_inner();
        if connection.run(&self.release).await.is_ok() {
            self.pool.give(connection);
        }
    }
}
