//! A SQL database as a source and a target.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rowtide_core::Result;
use rowtide_core::cursor::{Cursor, Observation};
use rowtide_core::driver::{
    Alteration, Design, Flaw, Lock, Purpose, Reader, Source, Target, Writer,
};
use rowtide_core::schema::{Catalog, Column, Numbering, Table, TableName, Type};
use rowtide_core::track::Tracker;
use rowtide_core::value::{Batch, Fit};

use crate::session::Session;
use crate::write::check_foreign_key;
use crate::{Connection, Engine, Pool, ddl, rehearsal, tracking};

/// Implements the driver traits for any [`Engine`].
pub struct Database<E: Engine>(Arc<Pool<E>>);

impl<E: Engine> Database<E> {
    /// `first` is the connection that the driver opened to learn about the server, if it did.
    pub fn new(engine: E, first: Option<E::Connection>) -> Arc<Self> {
        Arc::new(Self(Arc::new(Pool::new(engine, first))))
    }
}

#[async_trait]
impl<E: Engine> Source for Database<E> {
    async fn describe(&self) -> Result<Catalog> {
        let mut catalog = self.0.engine.describe(&self.0).await?;
        tracking::attach(&self.0, &mut catalog).await.map(|()| catalog)
    }

    fn cursor(&self, table: &Table, named: Option<&Column>, lookback: Duration) -> Option<Cursor> {
        self.0.engine.cursor(table, named, lookback)
    }

    fn fit(&self, column: &Column, from: Type) -> Box<dyn Fit> {
        self.0.engine.fit(column, from)
    }

    async fn observe(&self) -> Result<Observation> {
        self.0.engine.observe(&self.0).await
    }

    fn tracker(&self) -> Option<&dyn Tracker> {
        self.0.engine.recorder().map(|_| &*self.0 as &dyn Tracker)
    }

    async fn snapshot(&self, tables: &[&Table]) -> Result<Box<dyn Reader>> {
        Ok(Session::begin(&self.0, &self.0.engine.begin_read(tables)).await?)
    }

    async fn hasty_snapshot(&self, tables: &[&Table]) -> Result<Box<dyn Reader>> {
        Ok(Session::begin_in_haste(&self.0, &self.0.engine.begin_read(tables)).await?)
    }
}

#[async_trait]
impl<E: Engine> Target for Database<E> {
    fn max_writers(&self) -> usize {
        self.0.engine.max_writers()
    }

    fn name(&self, wanted: &TableName) -> TableName {
        let TableName { schema, name } = self.0.engine.name(wanted);
        let fit = |name: String| self.column_name(&name);
        TableName { schema: schema.map(fit), name: fit(name) }
    }

    fn column_name(&self, wanted: &str) -> String {
        ddl::shorten(&*self.0.engine, wanted)
    }

    async fn rehearse(&self, columns: &[Column], rows: &Batch, most: usize) -> Result<Vec<Flaw>> {
        rehearsal::rehearse(&self.0, columns, rows, most).await
    }

    fn design(&self, wanted: &Table) -> Result<Design> {
        ddl::check_names(&*self.0.engine, wanted)?;
        self.0.engine.design(wanted)
    }

    fn script(&self, alteration: Alteration<'_>) -> Vec<String> {
        self.0.engine.script(alteration)
    }

    async fn alter(&self, alteration: Alteration<'_>) -> Result<()> {
        let mut connection = self.0.take().await?;
        if let Alteration::AddForeignKey(table, key) = alteration
            && !self.0.engine.checks_new_foreign_keys()
        {
            check_foreign_key(&*self.0.engine, &mut connection, &table.name, key).await?;
        }
        for sql in self.script(alteration) {
            tracing::debug!("{sql}");
            connection.run(&sql).await?;
        }
        if let Alteration::FinishLoad(table) = alteration
            && table.numbering == Numbering::Ahead
        {
            for statement in self.0.engine.advance_identities(table) {
                connection.execute(statement).await?;
            }
        }
        self.0.give(connection);
        Ok(())
    }

    async fn lock(&self, tables: &[TableName], site: &str) -> Result<Option<Box<dyn Lock>>> {
        self.0.engine.lock(&self.0, tables, site).await
    }

    async fn raise_ids(&self, table: &Table, column: &Column, next: i64) -> Result<i64> {
        let mut connection = self.0.take().await?;
        let raised = self.0.engine.raise_ids(&mut connection, table, column, next).await?;
        self.0.give(connection);
        Ok(raised)
    }

    async fn begin(&self, purpose: Purpose) -> Result<Box<dyn Writer>> {
        Ok(Session::begin(&self.0, &self.0.engine.begin_write(purpose)).await?)
    }
}
