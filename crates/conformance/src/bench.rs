//! The database under test, with short ways to set it up and read it.

use std::sync::Arc;

use rowtide_core::driver::{
    Alteration, Driver, Filter, Operation, Purpose, Reader, Scan, Target, Write, collect, once,
};
use rowtide_core::schema::{Column, Table, Type};
use rowtide_core::value::{Batch, Value};
use rowtide_core::{Location, Result};

pub(crate) struct Bench {
    pub target: Arc<dyn Target>,
    /// The same database, as another process has it.
    pub rival: Arc<dyn Target>,
}

/// A table whose first `key` columns are its primary key. The others are nullable.
pub(crate) fn table(name: &str, key: usize, columns: &[(&str, Type)]) -> Table {
    let column = |(at, (name, ty)): (usize, &(&str, Type))| Column {
        nullable: at >= key,
        ..Column::new(name, *ty)
    };
    Table {
        name: name.into(),
        columns: columns.iter().enumerate().map(column).collect(),
        primary_key: columns[..key].iter().map(|(name, _)| (*name).into()).collect(),
        ..Table::default()
    }
}

pub(crate) fn ints<const N: usize>(rows: impl IntoIterator<Item = [i64; N]>) -> Batch {
    Batch::of(N, rows.into_iter().flatten().map(Value::Int))
}

/// The rows in a form that can be compared and shown, whatever their order.
pub(crate) fn sorted(rows: &Batch) -> Vec<String> {
    let mut rows: Vec<_> =
        rows.rows().map(|row| format!("{:?}", row.values().collect::<Vec<_>>())).collect();
    rows.sort();
    rows
}

pub(crate) async fn scan(reader: &mut dyn Reader, table: &Table, filter: Filter<'_>) -> Batch {
    collect(table.columns.len(), reader.scan(Scan { table, columns: &table.columns, filter }))
        .await
        .expect("a scan")
}

impl Bench {
    pub async fn open(driver: &dyn Driver, location: &Location) -> Self {
        let open = async || driver.open_target(location).await.expect("a database");
        Self { target: open().await, rival: open().await }
    }

    /// Creates a table with all that it has, and returns it as the catalog describes it.
    pub async fn create(&self, wanted: &Table) -> Table {
        let table = &self.target.design(wanted).expect("a design").table;
        let indexes = table.indexes.iter().map(|index| Alteration::AddIndex(table, index));
        let keys = table.foreign_keys.iter().map(|key| Alteration::AddForeignKey(table, key));
        for step in [Alteration::Create(table)].into_iter().chain(indexes).chain(keys) {
            self.target.alter(step).await.expect("an alteration");
        }
        self.target
            .describe()
            .await
            .expect("a catalog")
            .table(&table.name)
            .expect("the created table")
            .clone()
    }

    /// The rows as the table will hold them. They come from the first columns of `from`.
    pub fn fit(&self, from: &Table, table: &Table, rows: &Batch) -> Batch {
        let mut fitted = Batch::new(rows.width());
        for row in rows.rows() {
            for ((value, from), to) in row.values().zip(&from.columns).zip(&table.columns) {
                match value {
                    Value::Null => fitted.push(value),
                    _ => self
                        .target
                        .fit(to, from.ty)
                        .fit(value, &mut String::new(), &mut fitted)
                        .unwrap_or_else(|why| {
                            panic!(
                                "{} {why} in {}, which was designed for {:?}",
                                value.brief(),
                                to.native,
                                from.ty
                            )
                        }),
                }
            }
        }
        fitted
    }

    /// Writes the first columns of a table in a transaction of its own.
    pub async fn try_write(
        &self,
        table: &Table,
        operation: Operation,
        rows: &Batch,
    ) -> Result<u64> {
        let mut writer = self.target.begin(Purpose::Change).await?;
        let write = Write { table, columns: &table.columns[..rows.width()], operation };
        let affected = writer.write(write, once(rows.clone())).await?;
        writer.commit().await.map(|()| affected)
    }

    pub async fn write(&self, table: &Table, operation: Operation, rows: &Batch) -> u64 {
        self.try_write(table, operation, rows).await.expect("a write")
    }

    pub async fn snapshot(&self, table: &Table) -> Box<dyn Reader> {
        self.target.snapshot(&[table]).await.expect("a snapshot")
    }

    pub async fn read(&self, table: &Table, filter: Filter<'_>) -> Vec<String> {
        let mut reader = self.snapshot(table).await;
        let rows = scan(&mut *reader, table, filter).await;
        reader.close().await;
        sorted(&rows)
    }
}
