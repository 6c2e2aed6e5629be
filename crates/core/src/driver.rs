//! What a driver implements. The algorithms are plain functions above these traits.
//!
//! rowtide's own state is kept in ordinary tables, reached through the same methods.

use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;

use crate::cursor::{Cursor, Gauge, Observation};
use crate::digest::{Bucket, Grouping};
use crate::question::{self, Answers, Question};
use crate::schema::{Catalog, Column, ForeignKey, Index, Table, TableName, Type};
use crate::template::Command;
use crate::track::Tracker;
use crate::value::{Batch, Fit, Value};
use crate::{Error, Location, Result};

/// Rows on their way, in batches of bounded size.
pub type Rows<'a> = BoxStream<'a, Result<Batch>>;

/// Opens one kind of database.
#[async_trait]
pub trait Driver: Send + Sync {
    /// The URL schemes that it answers to.
    fn schemes(&self) -> &'static [&'static str];

    /// Whether the location is one of its own. A connection string has no scheme to go by.
    fn accepts(&self, location: &Location) -> bool {
        self.schemes().contains(&location.scheme())
    }

    /// Opens a database for reading. It must work with nothing but the right to select.
    async fn open_source(&self, location: &Location) -> Result<Arc<dyn Source>>;

    /// Opens a database for writing, and changes nothing yet. A source-only driver returns an error.
    async fn open_target(&self, location: &Location) -> Result<Arc<dyn Target>>;
}

/// A database that can be read.
#[async_trait]
pub trait Source: Send + Sync {
    /// Lists the tables and views.
    async fn describe(&self) -> Result<Catalog>;

    /// The cursor for a table: over the `named` column, or else over whatever the database itself
    /// maintains. `None` if there is no such thing, or if the named column cannot serve.
    fn cursor(&self, table: &Table, named: Option<&Column>, lookback: Duration) -> Option<Cursor>;

    /// What `column` makes of values that come from a column of type `from`.
    fn fit(&self, column: &Column, from: Type) -> Box<dyn Fit>;

    /// Looks at the clock, the counter and the open transactions, outside any snapshot.
    async fn observe(&self) -> Result<Observation>;

    /// How its tables are tracked. A driver may decline with `None`.
    fn tracker(&self) -> Option<&dyn Tracker>;

    /// Starts reading the tables, as of one instant where they have snapshots.
    async fn snapshot(&self, tables: &[&Table]) -> Result<Box<dyn Reader>>;

    /// The same, but its reads fail rather than wait for a lock for more than about a second.
    async fn hasty_snapshot(&self, tables: &[&Table]) -> Result<Box<dyn Reader>> {
        self.snapshot(tables).await
    }
}

/// Some columns of some rows of a table.
#[derive(Debug, Clone, Copy)]
pub struct Scan<'a> {
    /// The table.
    pub table: &'a Table,
    /// The columns, in the order wanted.
    pub columns: &'a [Column],
    /// The rows, which may come in any order.
    pub filter: Filter<'a>,
}

/// Which rows a scan reads.
#[derive(Debug, Clone, Copy)]
pub enum Filter<'a> {
    /// Every row.
    All,
    /// Every row as of one instant, though writers may have to wait. Asked only of a table with
    /// [`crate::schema::Isolation::Transactions`].
    Locked,
    /// Any one row.
    One,
    /// Any one set of values that the scanned columns have in two rows, or that holds NULL.
    Ambiguous,
    /// Rows whose position is at or above `from`, or within one of the `earlier` spans, or NULL.
    Since {
        /// What gives a row its position.
        gauge: &'a Gauge,
        /// The saved position.
        from: i64,
        /// Spans of a stamp that must be read again.
        earlier: &'a [Span],
    },
    /// Rows whose `column` lies in one of the ranges, by the database's own order, in which NULL is
    /// the lowest value.
    Ranges {
        /// The column.
        column: &'a Column,
        /// At most [`MAX_RANGES`] ranges that do not overlap.
        ranges: &'a [Range<'a>],
    },
    /// Rows in some buckets of a [`Grouping::Scattered`]. Asked only of a driver that has summed them.
    Buckets {
        /// The columns of the key.
        columns: &'a [Column],
        /// The grouping's divisor.
        count: i64,
        /// At most a thousand.
        ids: &'a [i128],
    },
    /// Rows whose `columns` equal one of the `keys`, as the database compares them.
    Keys {
        /// The columns.
        columns: &'a [Column],
        /// Values that those columns can hold.
        keys: &'a Batch,
    },
}

/// One number about the rows of a table. There is none where no row gives one.
#[derive(Debug, Clone, Copy)]
pub enum Measure<'a> {
    /// The lowest value of a counter column.
    Lowest(&'a Column),
    /// Its highest value.
    Highest(&'a Column),
    /// The value of an integer column, in a row in which a counter column has this position.
    At(&'a Column, &'a Column, i64),
    /// Any number, if there are more rows than this. It reads no further along the column's index.
    Beyond(&'a Column, u64),
    /// How many rows there are. The column is one that is never NULL.
    Rows(&'a Column),
    /// The same as the catalog tells it at once, if it does. It may be wrong.
    EstimatedRows,
}

/// Positions from `start` up to, but not including, `end`.
pub type Span = std::ops::Range<i64>;

/// The lower and upper end of a range of values.
pub type Range<'a> = (Bound<Value<'a>>, Bound<Value<'a>>);

/// The most ranges or spans in one filter.
pub const MAX_RANGES: usize = 400;

/// A read transaction. Dropping it ends the transaction, and may cost its connection.
#[async_trait]
pub trait Reader: Send {
    /// Reads rows.
    fn scan<'a>(&'a mut self, scan: Scan<'a>) -> Rows<'a>;

    /// Rising values of `column` that cut the table into pieces of roughly `rows` rows.
    async fn split(&mut self, table: &Table, column: &Column, rows: u64) -> Result<Batch>;

    /// Sums [`crate::digest::term`] over each bucket that has rows, on the server. Each column has a
    /// [`crate::digest::Kind`]. A driver may decline with `None`.
    async fn digest(
        &mut self,
        table: &Table,
        columns: &[Column],
        grouping: Grouping,
    ) -> Result<Option<Vec<Bucket>>>;

    /// For each second within `spans` in which `stamp` has rows: that second, counted from 1970, and
    /// a checksum of their `columns`. Only the same driver ever compares two checksums.
    async fn checksums(
        &mut self,
        table: &Table,
        columns: &[Column],
        stamp: &Column,
        spans: &[Span],
    ) -> Result<Vec<(i64, u64)>>;

    /// Answers the questions in their order. A driver that has a network before it should send them
    /// all at once.
    fn ask<'a>(&'a mut self, questions: &'a [Question<'a>]) -> Answers<'a> {
        question::one_by_one(self, questions)
    }

    /// Finds one number. Only a `sequence` cursor needs it: without it, such a table is compared.
    async fn measure(&mut self, table: &Table, measure: Measure<'_>) -> Result<Option<i64>>;

    /// The [`Table::version`] that each table has now.
    async fn versions(&mut self, tables: &[&Table]) -> Result<Vec<String>>;

    /// A second reader of the same snapshot. A driver may decline with `None`.
    async fn fork(&mut self) -> Result<Option<Box<dyn Reader>>>;

    /// Ends the transaction without committing, and keeps the connection for the next.
    async fn close(self: Box<Self>);
}

/// A database that can be written.
#[async_trait]
pub trait Target: Source {
    /// How many write transactions can make progress at once.
    fn max_writers(&self) -> usize;

    /// The name that a table of another database gets here.
    fn name(&self, wanted: &TableName) -> TableName;

    /// The name that a column of another database gets here.
    fn column_name(&self, wanted: &str) -> String;

    /// Tries values where only the server can tell what their column would make of them. Returns up to
    /// `most` of those that it would reject or change, with no two from one row.
    async fn rehearse(&self, columns: &[Column], rows: &Batch, most: usize) -> Result<Vec<Flaw>>;

    /// The table that would be created to hold every value of `wanted`. It does no I/O.
    fn design(&self, wanted: &Table) -> Result<Design>;

    /// The statements that [`Target::alter`] runs, for a person to read. It does no I/O.
    fn script(&self, alteration: Alteration<'_>) -> Vec<String>;

    /// Changes the schema, outside any transaction of rowtide's.
    async fn alter(&self, alteration: Alteration<'_>) -> Result<()>;

    /// Locks the tables, which need not exist, against other runs that name the same `site`, which is
    /// any text. `None` if one is taken. The lock ends when it is dropped or the process dies.
    async fn lock(&self, tables: &[TableName], site: &str) -> Result<Option<Box<dyn Lock>>>;

    /// Has an identity column generate nothing below `next` from now on, outside any transaction, and
    /// returns the least value that it may generate. With 0 it only tells that. Only `--id-range` needs it.
    async fn raise_ids(&self, _table: &Table, _column: &Column, _next: i64) -> Result<i64> {
        Err(Error::refused("this driver cannot move a table's counter"))
    }

    /// Starts a write transaction.
    async fn begin(&self, purpose: Purpose) -> Result<Box<dyn Writer>>;
}

/// A value that its column would not keep.
#[derive(Debug, Clone)]
pub struct Flaw {
    /// Where it stands in its batch.
    pub row: usize,
    /// Where it stands in its row.
    pub column: usize,
    /// The end of the sentence "… holds X, which …".
    pub why: String,
}

/// A table as a target would create it.
#[derive(Debug, Clone)]
pub struct Design {
    /// The table, with the types that [`Source::describe`] will report for it.
    pub table: Table,
    /// Whether a large load is faster if the primary key is added afterwards.
    pub key_after_load: bool,
    /// Whether a small load is faster with [`Alteration::CreateIndexed`].
    pub indexes_before_load: bool,
    /// Where it falls short of what was wanted.
    pub notes: Vec<String>,
}

/// One step of creating or changing a table. Each is atomic, and visible in the catalog once it is done.
#[derive(Debug, Clone, Copy)]
pub enum Alteration<'a> {
    /// Creates the table with its columns and primary key, and nothing that could refuse a row of a
    /// load in progress.
    Create(&'a Table),
    /// The same, with some of its indexes that are not unique. Only where the [`Design`] asks for it.
    CreateIndexed(&'a Table, &'a [Index]),
    /// Adds the primary key to a table that was created without it.
    AddKey(&'a Table),
    /// Adds an index or a unique constraint.
    AddIndex(&'a Table, &'a Index),
    /// Adds a foreign key, and checks the rows against it.
    AddForeignKey(&'a Table, &'a ForeignKey),
    /// Moves identities past the loaded rows. It may be repeated.
    FinishLoad(&'a Table),
    /// Adds a column, which is nullable or has a constant default.
    AddColumn(&'a Table, &'a Column),
    /// Gives a column a type that holds more, or lets it hold NULL.
    AlterColumn {
        /// The table.
        table: &'a Table,
        /// The column as the catalog shows it.
        from: &'a Column,
        /// What it becomes.
        to: &'a Column,
    },
    /// Drops an index that [`Self::AddIndex`] added.
    DropIndex(&'a Table, &'a Index),
    /// Drops a foreign key that [`Self::AddForeignKey`] added.
    DropForeignKey(&'a Table, &'a ForeignKey),
    /// Drops one of the tables that hold rowtide's state.
    Drop(&'a Table),
}

/// A held lock.
#[async_trait]
pub trait Lock: Send + Sync {
    /// Releases it, and returns when another run can take it.
    async fn release(self: Box<Self>);
}

/// What a write transaction is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Filling tables whose foreign keys are not built yet.
    Load,
    /// Changing rows that others write too.
    Merge(Level),
    /// Anything else.
    Change,
}

/// The isolation level of a transaction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum Level {
    /// Each read sees what has been committed by then
    #[default]
    ReadCommitted,
    /// A row that has been read stays as it is
    RepeatableRead,
    /// As if no other transaction ran meanwhile
    Serializable,
}

/// Rows to be written to a table.
#[derive(Debug, Clone, Copy)]
pub struct Write<'a> {
    /// The table.
    pub table: &'a Table,
    /// The columns that each row gives.
    pub columns: &'a [Column],
    /// What to do with each row.
    pub operation: Operation,
}

/// What a write does with each row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    /// Inserts it through the bulk path. Identities are left to [`Alteration::FinishLoad`].
    Load,
    /// Inserts it, and keeps identities ahead of it.
    Insert,
    /// Finds the row by the first `key` columns, and sets the rest.
    Update {
        /// How many columns form the key.
        key: usize,
    },
    /// Deletes the row that has this key.
    Delete,
    /// Deletes every row that holds exactly these values, NULLs included, whatever the collation.
    DeleteCopies,
}

/// A write transaction. Dropping it rolls back.
#[async_trait]
pub trait Writer: Reader {
    /// Writes the rows, whose values the columns can hold, and returns how many rows were affected.
    /// A broken unique or foreign key is an error of kind [`crate::ErrorKind::Constraint`].
    async fn write(&mut self, write: Write<'_>, rows: Rows<'_>) -> Result<u64>;

    /// Reads rows by [`Filter::Keys`], and keeps others from changing them, or from giving them
    /// children, until the transaction ends. Only two-way sync needs it.
    fn lock_rows<'a>(&'a mut self, _scan: Scan<'a>) -> Rows<'a> {
        Box::pin(futures::stream::iter([Err(Error::refused("this driver cannot lock rows"))]))
    }

    /// Keeps others from writing to the tables, but not from reading them, until the transaction ends.
    /// Only `--lock-tables` needs it.
    async fn hold(&mut self, _tables: &[&Table]) -> Result<()> {
        Err(Error::refused("this driver cannot lock tables"))
    }

    /// Runs a statement of the user's with these values, one to a row. Without them, it only finds out
    /// whether the statement is valid. Only the hub's scripts need it.
    async fn run(&mut self, _command: Command<'_>, _values: Option<&Batch>) -> Result<()> {
        Err(Error::refused("this driver cannot run scripts"))
    }

    /// Puts off checking foreign keys until the commit, as far as the engine can. `keys` lists each
    /// one that the coming writes could break, with its table. Deletes still cascade.
    async fn defer_foreign_keys(&mut self, keys: &[(TableName, ForeignKey)]) -> Result<()>;

    /// Commits.
    async fn commit(self: Box<Self>) -> Result<()>;
}

/// One batch as a stream.
pub fn once(batch: Batch) -> Rows<'static> {
    Box::pin(futures::stream::iter([Ok(batch)]))
}

/// All rows of a stream that is known to be short, in one batch.
pub async fn collect(width: usize, mut rows: Rows<'_>) -> Result<Batch> {
    use futures::TryStreamExt;
    let mut all = Batch::new(width);
    while let Some(batch) = rows.try_next().await? {
        all.extend(batch.values());
    }
    Ok(all)
}
