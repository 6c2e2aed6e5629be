//! Notices a connection that has stalled. A statement may rightly take hours, so silence alone proves
//! nothing: the server is asked, over another connection, whether it is still at work on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use rowtide_core::driver::Rows;
use rowtide_core::schema::{Column, Type};
use rowtide_core::value::Batch;
use rowtide_core::{Error, Result};
use tokio::time::{sleep, timeout};

use crate::{Connection, Engine, Query, Quoted, Results, Statement};

/// How an engine's connections are watched.
#[derive(Debug, Clone, Copy)]
pub struct Watch {
    /// How long a connection may be silent while the server is not at work on it.
    pub patience: Duration,
    /// Selects the number of the connection's own session.
    pub session: &'static str,
    /// A query that has a row if that session is at work, and is not waiting for the network.
    pub is_working: fn(i64) -> String,
}

/// A connection whose statements fail, as transient, once it has stalled.
pub struct Watched<E: Engine> {
    connection: E::Connection,
    guard: Guard<E>,
}

struct Guard<E> {
    engine: Arc<E>,
    session: Option<i64>,
    has_stalled: bool,
}

impl<E: Engine> Watched<E> {
    pub(crate) fn new(engine: Arc<E>, connection: E::Connection) -> Self {
        Self { connection, guard: Guard { engine, session: None, has_stalled: false } }
    }

    /// Whether [`Self::greet`] has been answered.
    pub(crate) fn is_known(&self) -> bool {
        self.guard.session.is_some()
    }

    /// Learns the number of its session, which also shows that it is alive.
    pub(crate) async fn greet(&mut self) -> Result<()> {
        let Some(watch) = self.guard.engine.watch() else { return Ok(()) };
        let asking = self.connection.fetch(Statement::new(watch.session), &[Type::BIGINT]);
        let answer = timeout(watch.patience, asking).await.map_err(|_| stalled())??;
        self.guard.session = answer.rows().next().and_then(|row| row.int(0));
        Ok(())
    }
}

fn stalled() -> Error {
    Error::transient("the connection stalled")
        .with_hint("check the network; on a slow one, raise stall_timeout=SECONDS in the URL")
}

impl<E: Engine> Guard<E> {
    /// `steps` rises as the work proceeds, and is odd while the work waits for something else.
    async fn over<T>(
        &mut self,
        steps: &AtomicU64,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if !self.has_stalled {
            tokio::select! {
                biased;
                outcome = work => return outcome,
                () = Box::pin(self.stall(steps)) => {}
            }
        }
        self.has_stalled = true;
        Err(stalled())
    }

    async fn over_one<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.over(&AtomicU64::new(0), work).await
    }

    fn over_each<'a, T: Send + 'a>(
        &'a mut self,
        mut items: BoxStream<'a, Result<T>>,
    ) -> BoxStream<'a, Result<T>> {
        Box::pin(async_stream::try_stream! {
            while let Some(item) = self.over_one(async { items.next().await.transpose() }).await? {
                yield item;
            }
        })
    }

    /// Returns once the server has twice in a row been found idle or out of reach, or has been full
    /// for thirty times as long.
    async fn stall(&self, steps: &AtomicU64) {
        let Some((watch, session)) = self.engine.watch().zip(self.session) else {
            return std::future::pending().await;
        };
        let mut doubt = 0;
        while doubt < 2 * IDLE {
            let before = steps.load(Relaxed);
            let is_silent = || before.is_multiple_of(2) && steps.load(Relaxed) == before;
            sleep(watch.patience / 2).await;
            let more = if is_silent() { self.doubt(watch, session).await } else { 0 };
            doubt = if more > 0 && is_silent() { doubt + more } else { 0 };
        }
    }

    /// How much speaks against the server being at work. Nothing does, if it will not tell.
    async fn doubt(&self, watch: Watch, session: i64) -> u32 {
        let asking = async {
            let mut other = match self.engine.connect().await {
                Ok(other) => other,
                Err(error) => return if error.is_transient() { FULL } else { IDLE },
            };
            match other.fetch(Statement::new((watch.is_working)(session)), &[Type::BIGINT]).await {
                Ok(found) if found.is_empty() => IDLE,
                Err(error) if error.is_transient() => IDLE,
                _ => 0,
            }
        };
        timeout(watch.patience, asking).await.unwrap_or(IDLE)
    }
}

/// The doubt from a server that is idle or out of reach, and from one that is too full to be asked.
const IDLE: u32 = 30;
const FULL: u32 = 1;

#[async_trait]
impl<E: Engine> Connection for Watched<E> {
    async fn run(&mut self, sql: &str) -> Result<()> {
        self.guard.over_one(self.connection.run(sql)).await
    }

    async fn execute(&mut self, statement: Statement) -> Result<u64> {
        self.guard.over_one(self.connection.execute(statement)).await
    }

    async fn check(&mut self, statement: Statement) -> Result<()> {
        self.guard.over_one(self.connection.check(statement)).await
    }

    async fn repeat(&mut self, sql: &str, rows: &Batch) -> Result<u64> {
        self.guard.over_one(self.connection.repeat(sql, rows)).await
    }

    fn query<'a>(&'a mut self, statement: Statement, columns: &'a [Column]) -> Rows<'a> {
        self.guard.over_each(self.connection.query(statement, columns))
    }

    fn query_all<'a>(&'a mut self, queries: &'a [Query<'a>]) -> Results<'a> {
        self.guard.over_each(self.connection.query_all(queries))
    }

    async fn insert(&mut self, table: &Quoted, columns: &[Column], rows: Rows<'_>) -> Result<u64> {
        let steps = &AtomicU64::new(0);
        let counted = futures::stream::unfold(rows, async |mut rows| {
            steps.fetch_add(1, Relaxed);
            let next = rows.next().await;
            steps.fetch_add(1, Relaxed);
            Some((next?, rows))
        });
        self.guard.over(steps, self.connection.insert(table, columns, counted.fuse().boxed())).await
    }
}
