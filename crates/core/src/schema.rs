//! Tables as every driver describes them, in one logical type model.

use std::fmt;

use serde::{Deserialize, Serialize};

pub use crate::names::{find_named, suggestion};
use crate::options::Numbers;
use crate::template::BoundSql;
use crate::track::Tracking;

/// What a database holds.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    /// Tells this running server from a clone of it, whose tables have the same [`Table::identity`].
    pub instance: String,
    /// The schema of the tables whose names give none, on an engine that has schemas.
    pub own_schema: Option<String>,
    /// Its tables and views.
    pub tables: Vec<Table>,
}

impl Catalog {
    /// The table of exactly this name.
    pub fn table(&self, name: &TableName) -> Option<&Table> {
        self.tables.iter().find(|table| table.name == *name)
    }
}

/// The name of a table.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    /// The schema, unless it is the connection's own.
    pub schema: Option<String>,
    /// The name within the schema.
    pub name: String,
}

impl From<&str> for TableName {
    fn from(name: &str) -> Self {
        Self { schema: None, name: name.into() }
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

/// A table or a view.
#[derive(Debug, Clone, Default)]
pub struct Table {
    /// Its name.
    pub name: TableName,
    /// The engine whose spelling [`Column::native`] uses.
    pub engine: &'static str,
    /// Names the server, the database and the table, however the URL spells them.
    pub identity: String,
    /// Changes when rows may have changed behind a cursor's back, as by a swap or a restore.
    pub version: String,
    /// Changes when it is dropped and created again, and as seldom otherwise as the engine allows.
    pub birth: String,
    /// How it is stored.
    pub kind: TableKind,
    /// What it promises under concurrent use.
    pub isolation: Isolation,
    /// Its columns, in order.
    pub columns: Vec<Column>,
    /// The columns of its primary key. Empty if it has none.
    pub primary_key: Vec<String>,
    /// Its other indexes and unique constraints.
    pub indexes: Vec<Index>,
    /// The foreign keys from it to tables of the same database.
    pub foreign_keys: Vec<ForeignKey>,
    /// What else it has that a copy would lack, such as `trigger audit_orders`.
    pub extras: Vec<String>,
    /// How much of it the login may read.
    pub access: Access,
    /// Whether its changes are logged.
    pub tracking: Tracking,
    /// What a row must meet to be seen by a scan, a digest or a checksum. A catalog gives none.
    pub conditions: Vec<Condition>,
    /// A query of the user's whose rows a scan reads in place of the table's. A catalog gives none.
    pub query: Option<BoundSql>,
    /// What becomes of its identities when rows that have theirs are inserted. A catalog gives the
    /// default.
    pub numbering: Numbering,
}

/// How a table's identities follow the values that are inserted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Numbering {
    /// They stay ahead of them.
    #[default]
    Ahead,
    /// They need not, since another site numbered those rows.
    Free,
    /// They should go on as before, where the engine can have that at any cost.
    Unmoved,
}

/// How much of a table a login may read.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Access {
    /// All of it, as far as the catalog tells.
    #[default]
    Whole,
    /// Its columns one by one, except for these.
    Except(Vec<String>),
    /// The columns that the catalog shows. There are others.
    Shown,
}

impl Access {
    /// Whether it is known that the column may not be read.
    pub fn denies(&self, column: &str) -> bool {
        matches!(self, Self::Except(denied) if denied.iter().any(|name| name == column))
    }
}

/// A test of a row.
#[derive(Debug, Clone)]
pub enum Condition {
    /// A predicate as the user wrote it, in the database's own language. A driver that has no
    /// language refuses it.
    Predicate(String),
    /// The same with values.
    Bound(BoundSql),
    /// The column is NULL or, if it [is a flag](Type::is_flag), zero.
    Unset(Column),
    /// The column holds one of these numbers, of which there is at least one.
    Among(Column, Numbers),
}

/// How a table is stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TableKind {
    /// It holds its own rows.
    #[default]
    Table,
    /// Its partitions hold its rows.
    Partitioned,
    /// Its rows are computed or held elsewhere. It is synced only when named.
    View,
}

/// What a table promises under concurrent use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Isolation {
    /// All reads of a transaction show one instant.
    #[default]
    Snapshots,
    /// Writes are atomic, but reads see commits as they happen.
    Transactions,
    /// Neither. Such a table can be a source only.
    None,
}

impl Table {
    /// The column of exactly this name.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The named columns, if all of them exist.
    pub fn columns_named(&self, names: &[String]) -> Option<Vec<Column>> {
        names.iter().map(|name| self.column(name).cloned()).collect()
    }

    /// The names of its triggers, in lower case.
    pub(crate) fn triggers(&self) -> impl Iterator<Item = String> {
        self.extras.iter().filter_map(|it| it.strip_prefix("trigger ")).map(str::to_lowercase)
    }

    /// The sets of columns that identify a row: the primary key, then each NOT NULL unique index.
    pub fn keys(&self) -> impl Iterator<Item = &[String]> {
        let required = |name: &String| self.column(name).is_some_and(|column| !column.nullable);
        let unique = self
            .indexes
            .iter()
            .filter(move |index| index.unique && index.plain && index.columns.iter().all(required));
        std::iter::once(&self.primary_key)
            .chain(unique.map(|index| &index.columns))
            .filter(|columns| !columns.is_empty())
            .map(Vec::as_slice)
    }
}

/// A column.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// What its values mean.
    pub ty: Type,
    /// Its type as its own engine declares it.
    pub native: String,
    /// Whether it admits NULL.
    pub nullable: bool,
    /// What an insert that leaves it out stores.
    pub default: Option<Initial>,
    /// What the database itself writes into it.
    pub upkeep: Upkeep,
    /// Whether `SELECT *` leaves it out. A design keeps this only where the engine can hide a column.
    pub is_hidden: bool,
}

impl Column {
    /// A NOT NULL column with no default.
    pub fn new(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty, ..Self::default() }
    }

    /// Whether its name suggests that every write sets it.
    pub(crate) fn sounds_like_a_stamp(&self) -> bool {
        let name = self.name.to_lowercase();
        ["update", "modif", "changed"].iter().any(|word| name.contains(word))
    }

    /// Whether its name says that and nothing else, as `updated_at` and `LastModifiedDate` do.
    pub(crate) fn is_named_as_a_stamp(&self) -> bool {
        const BEFORE: [&str; 6] = ["", "last", "date", "datelast", "row", "record"];
        const VERBS: [&str; 5] = ["updated", "update", "modified", "modification", "changed"];
        const AFTER: [&str; 9] =
            ["", "at", "on", "date", "time", "datetime", "timestamp", "utc", "atutc"];
        let name = self.name.to_lowercase().replace(['_', ' '], "");
        let mut parts = VERBS.iter().filter_map(|verb| name.split_once(verb));
        self.ty != Type::Date && parts.any(|(a, b)| BEFORE.contains(&a) && AFTER.contains(&b))
    }

    /// Whether an insert that leaves it out fails.
    pub fn needs_a_value(&self) -> bool {
        !self.nullable && self.default.is_none() && self.upkeep == Upkeep::None
    }
}

/// The default of a column.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Initial {
    /// A constant, as text without quotes.
    Literal(String),
    /// The current time.
    Now,
    /// Anything else. It is not carried over.
    Expression,
}

/// What a database writes into a column by itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Upkeep {
    /// Nothing.
    #[default]
    None,
    /// The next number, on insert.
    Identity,
    /// The time, on each update.
    Stamp,
    /// A value that cannot be written, such as one computed from other columns.
    Generated,
}

/// A logical type. Each driver maps its own types to and from these.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    /// True or false.
    Bool,
    /// An integer.
    Int {
        /// Its width, at most 64.
        bits: u8,
        /// Whether it can be negative.
        signed: bool,
    },
    /// IEEE 754 single precision.
    Float32,
    /// IEEE 754 double precision.
    Float64,
    /// An exact number, of any size unless its digits are given.
    Decimal(Option<Digits>),
    /// Unicode text, its length counted in characters.
    Text(Length),
    /// A string of bytes.
    Bytes(Length),
    /// A day of the Gregorian calendar.
    Date,
    /// A time of day, with this many digits after the second.
    Time(u8),
    /// A length of time, which may be negative or longer than a day.
    Elapsed(u8),
    /// A date and time as a wall clock shows them.
    DateTime(u8),
    /// A point in time. Its values travel in UTC.
    Instant(u8),
    /// A point in time, with the offset from UTC at which it was written.
    Zoned(u8),
    /// A UUID.
    Uuid,
    /// A JSON document whose spacing and order of keys the engine does not keep.
    Json,
    /// A column in which each value has a type of its own.
    Any,
    /// A type that rowtide cannot read.
    #[default]
    Other,
}

/// The size of a decimal type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digits {
    /// All digits.
    pub precision: u16,
    /// The digits after the point.
    pub scale: u16,
}

/// The size of a text or binary type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Length {
    /// As much as the engine takes.
    Unbounded,
    /// At most this much.
    Max(u32),
    /// Exactly this much, padded if need be.
    Fixed(u32),
}

impl Length {
    /// The greatest length, if there is one.
    pub fn limit(self) -> Option<u32> {
        match self {
            Self::Unbounded => None,
            Self::Max(limit) | Self::Fixed(limit) => Some(limit),
        }
    }
}

impl Type {
    /// A signed 64-bit integer.
    pub const BIGINT: Self = Self::Int { bits: 64, signed: true };
    /// Text of any length.
    pub const TEXT: Self = Self::Text(Length::Unbounded);

    /// The least and the greatest value of an integer type.
    #[inline]
    pub fn range(self) -> Option<(i128, i128)> {
        match self {
            Self::Int { bits, signed: true } => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            Self::Int { bits, signed: false } => Some((0, (1 << bits) - 1)),
            _ => None,
        }
    }

    /// Whether its sizes are such as a driver could have given.
    pub fn is_sound(self) -> bool {
        match self {
            Self::Int { bits, .. } => (1..=64).contains(&bits),
            other => other.second_digits() <= Some(9),
        }
    }

    /// Whether it holds true and false as 1 and 0.
    pub fn is_flag(self) -> bool {
        matches!(self, Self::Bool | Self::Int { .. })
    }

    /// The digits after the second, for a type that holds a date and a time.
    pub fn stamp_digits(self) -> Option<u8> {
        match self {
            Self::DateTime(digits) | Self::Instant(digits) | Self::Zoned(digits) => Some(digits),
            _ => None,
        }
    }

    /// The digits after the second, for any type that has seconds.
    pub fn second_digits(self) -> Option<u8> {
        match self {
            Self::Time(digits) | Self::Elapsed(digits) => Some(digits),
            _ => self.stamp_digits(),
        }
    }
}

/// An index or a unique constraint.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Index {
    /// Its name. Empty if the engine made one up.
    pub name: String,
    /// The columns that it covers or, if it is not plain, those that it is known to depend on.
    pub columns: Vec<String>,
    /// Whether it admits each value once.
    pub unique: bool,
    /// Whether it covers whole columns of every row: no expression, predicate or special method.
    pub plain: bool,
    /// Whether a unique index counts NULL as a value like any other.
    pub nulls_clash: bool,
}

/// A foreign key.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ForeignKey {
    /// Its name. Empty if it has none.
    pub name: String,
    /// The referring columns.
    pub columns: Vec<String>,
    /// The table referred to.
    pub parent: TableName,
    /// The columns referred to.
    pub parent_columns: Vec<String>,
    /// What deleting a parent does to its children.
    pub on_delete: Action,
    /// What changing a parent's key does to its children.
    pub on_update: Action,
}

/// What a foreign key does to children when their parent goes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Nothing: the parent cannot go.
    #[default]
    Refuse,
    /// They follow.
    Cascade,
    /// Their reference becomes NULL.
    SetNull,
    /// Their reference gets its default.
    SetDefault,
}
