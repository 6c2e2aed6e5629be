//! A transaction on one connection, as a reader and a writer.

use std::sync::Arc;

use async_trait::async_trait;
use itertools::Itertools;
use rowtide_core::digest::{Bucket, Grouping};
use rowtide_core::driver::{Measure, Reader, Rows, Scan, Span, Write, Writer};
use rowtide_core::question::{Answers, Question};
use rowtide_core::schema::{Column, ForeignKey, Table, TableName};
use rowtide_core::template::Command;
use rowtide_core::value::{Batch, Value};
use rowtide_core::{ErrorKind, Result};

use crate::{Connection, Deferral, Engine, Pool, Statement, Watched, questions, read, sums, write};

const VERSIONS_AT_ONCE: usize = 400;

pub(crate) struct Session<E: Engine> {
    pool: Arc<Pool<E>>,
    connection: Watched<E>,
    /// The foreign keys whose checks have been put off, if any have.
    deferred: Option<Vec<(TableName, ForeignKey)>>,
    /// What must follow the rollback.
    undo: Option<&'static str>,
}

impl<E: Engine> Session<E> {
    pub async fn begin(pool: &Arc<Pool<E>>, sql: &str) -> Result<Box<Self>> {
        let mut connection = pool.take().await?;
        connection.run(sql).await?;
        Ok(Box::new(Self { pool: pool.clone(), connection, deferred: None, undo: None }))
    }

    /// Only for reading.
    pub async fn begin_in_haste(pool: &Arc<Pool<E>>, sql: &str) -> Result<Box<Self>> {
        let Some([haste, undo]) = pool.engine.haste() else { return Self::begin(pool, sql).await };
        let mut session = Self::begin(pool, &format!("{haste}; {sql}")).await?;
        session.undo = Some(undo);
        Ok(session)
    }

    /// Whether the engine's own checks are off. Such a connection is not used again.
    fn is_unchecked(&self) -> bool {
        self.deferred.is_some() && matches!(self.pool.engine.deferral(), Deferral::Unchecked { .. })
    }

    async fn check_deferred(&mut self) -> Result<()> {
        for (child, key) in self.deferred.iter().flatten() {
            write::check_foreign_key(&*self.pool.engine, &mut self.connection, child, key).await?;
        }
        Ok(())
    }

    fn give_back(self) {
        if !self.is_unchecked() {
            self.pool.give(self.connection);
        }
    }
}

#[async_trait]
impl<E: Engine> Reader for Session<E> {
    fn scan<'a>(&'a mut self, scan: Scan<'a>) -> Rows<'a> {
        read::scan(&*self.pool.engine, &mut self.connection, scan)
    }

    async fn split(&mut self, table: &Table, column: &Column, rows: u64) -> Result<Batch> {
        read::split(&*self.pool.engine, &mut self.connection, table, column, rows).await
    }

    async fn digest(
        &mut self,
        table: &Table,
        columns: &[Column],
        grouping: Grouping,
    ) -> Result<Option<Vec<Bucket>>> {
        let Some(statement) = sums::digest(&*self.pool.engine, table, columns, grouping) else {
            return Ok(None);
        };
        sums::buckets(&self.connection.fetch(statement, &sums::TOTALS).await?).map(Some)
    }

    async fn checksums(
        &mut self,
        table: &Table,
        columns: &[Column],
        stamp: &Column,
        spans: &[Span],
    ) -> Result<Vec<(i64, u64)>> {
        let statement = sums::checksums(&*self.pool.engine, table, columns, stamp, spans);
        sums::seconds(&self.connection.fetch(statement, &sums::TOTALS[..2]).await?)
    }

    fn ask<'a>(&'a mut self, questions: &'a [Question<'a>]) -> Answers<'a> {
        questions::ask(&*self.pool.engine, &mut self.connection, questions)
    }

    async fn measure(&mut self, table: &Table, measure: Measure<'_>) -> Result<Option<i64>> {
        crate::measure(&*self.pool.engine, &mut self.connection, table, measure).await
    }

    async fn versions(&mut self, tables: &[&Table]) -> Result<Vec<String>> {
        let mut versions = Vec::new();
        for tables in tables.chunks(VERSIONS_AT_ONCE) {
            versions.extend(self.pool.engine.versions(&mut self.connection, tables).await?);
        }
        Ok(versions)
    }

    async fn fork(&mut self) -> Result<Option<Box<dyn Reader>>> {
        let Some(sql) = self.pool.engine.share_snapshot(&mut self.connection).await? else {
            return Ok(None);
        };
        Ok(Some(Self::begin(&self.pool, &sql).await?))
    }

    async fn close(mut self: Box<Self>) {
        // If this fails the connection is dropped, which rolls back too.
        let sql = [self.pool.engine.rollback()].into_iter().chain(self.undo).join("; ");
        if self.connection.run(&sql).await.is_ok() {
            self.give_back();
        }
    }
}

#[async_trait]
impl<E: Engine> Writer for Session<E> {
    async fn write(&mut self, write: Write<'_>, rows: Rows<'_>) -> Result<u64> {
        let is_unchecked = self.is_unchecked();
        write::write(&*self.pool.engine, &mut self.connection, write, rows, is_unchecked).await
    }

    fn lock_rows<'a>(&'a mut self, scan: Scan<'a>) -> Rows<'a> {
        read::lock_rows(&*self.pool.engine, &mut self.connection, scan)
    }

    async fn hold(&mut self, tables: &[&Table]) -> Result<()> {
        for table in tables {
            if let Some(sql) = self.pool.engine.hold(table) {
                self.connection.run(&sql).await.map_err(|e| e.at(&table.name))?;
            }
        }
        Ok(())
    }

    async fn run(&mut self, command: Command<'_>, values: Option<&Batch>) -> Result<()> {
        let Command { template, columns } = command;
        let sql = template.fill(|at| self.pool.engine.parameter(at + 1, columns[at].as_ref()));
        let nulls = || Batch::of(1, columns.iter().map(|_| Value::Null));
        let parameters = values.cloned().unwrap_or_else(nulls);
        let statement = Statement { sql, parameters, repeats: true };
        match values {
            Some(_) => self.connection.execute(statement).await.map(drop),
            None => self.connection.check(statement).await,
        }
    }

    async fn defer_foreign_keys(&mut self, keys: &[(TableName, ForeignKey)]) -> Result<()> {
        self.deferred.get_or_insert_default().extend_from_slice(keys);
        match self.pool.engine.deferral() {
            Deferral::Never => Ok(()),
            Deferral::UntilCommit(sql) | Deferral::Unchecked { off: sql, .. } => {
                self.connection.run(sql).await
            }
        }
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        if self.is_unchecked() {
            self.check_deferred().await?;
        }
        match self.connection.run("COMMIT").await {
            // Where the transaction stays open, a query can name the key that the engine does not.
            Err(error) if error.kind() == ErrorKind::Constraint => {
                self.check_deferred().await.and(Err(error))
            }
            outcome => outcome.map(|()| self.give_back()),
        }
    }
}
