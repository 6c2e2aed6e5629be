//! The SQL that engines spell differently. Where a method has a body, it is the common spelling.

use std::fmt;

use itertools::Itertools;
use rowtide_core::cursor::Gauge;
use rowtide_core::driver::{Level, Purpose};
use rowtide_core::schema::{Column, Index, Table, TableName, Type};

use crate::Statement;

/// A name that is safe to put in SQL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Quoted(String);

impl Quoted {
    /// Puts a name between two marks, and doubles each closing mark within it.
    pub fn new(name: &str, open: char, close: char) -> Self {
        Self(format!("{open}{}{close}", name.replace(close, &format!("{close}{close}"))))
    }

    /// This name as a member of a schema.
    #[must_use]
    pub fn within(self, schema: &Self) -> Self {
        Self(format!("{schema}.{self}"))
    }
}

impl fmt::Display for Quoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How an engine puts off checking foreign keys.
#[derive(Debug, Clone, Copy)]
pub enum Deferral {
    /// This statement makes it check them at the commit.
    UntilCommit(&'static str),
    /// It checks each statement as a whole, and no later.
    Never,
    /// It can only stop checking, and cascading. The rows are then checked by a query.
    Unchecked {
        /// Turns the checks off.
        off: &'static str,
        /// Turns them on again.
        on: &'static str,
    },
}

/// How an identity that an insert has moved is set back.
pub struct Reseed {
    /// Keeps others from taking a number until the transaction ends.
    pub lock: String,
    /// Selects the last number that was taken.
    pub get: String,
    /// Makes this the last number.
    pub set: Box<dyn Fn(i128) -> String + Send + Sync>,
}

/// The standard's words for the isolation level of a write transaction.
pub fn isolation_level(purpose: Purpose) -> &'static str {
    match purpose {
        Purpose::Merge(Level::RepeatableRead) => "ISOLATION LEVEL REPEATABLE READ",
        Purpose::Merge(Level::Serializable) => "ISOLATION LEVEL SERIALIZABLE",
        _ => "ISOLATION LEVEL READ COMMITTED",
    }
}

/// Writes SQL for one engine. It does no I/O.
pub trait Dialect: Send + Sync {
    /// A name in quotes.
    fn quote(&self, name: &str) -> Quoted {
        Quoted::new(name, '"', '"')
    }

    /// Whether a name is short enough for a table or a column.
    fn takes_name(&self, name: &str) -> bool;

    /// Whether two columns of a table can have names that differ only in case.
    fn tells_case_apart(&self) -> bool {
        false
    }

    /// The name of a table in quotes.
    fn table(&self, name: &TableName) -> Quoted {
        self.quote(&name.name)
    }

    /// The table where a statement reads, updates or deletes its own rows.
    fn rows_of(&self, table: &Table) -> String {
        self.table(&table.name).to_string()
    }

    /// The table where a scan must see one instant of it without a snapshot.
    fn locked_rows_of(&self, table: &Table) -> String {
        self.rows_of(table)
    }

    /// What follows the table, and what ends the query, to lock each row that it reads against all
    /// other writers.
    fn row_locks(&self) -> [&'static str; 2] {
        ["", " FOR UPDATE"]
    }

    /// A statement that keeps other writers, and no reader, from the table until the transaction ends.
    /// `None` where any write transaction does that.
    fn hold(&self, table: &Table) -> Option<String> {
        Some(format!("LOCK TABLE {} IN EXCLUSIVE MODE", self.table(&table.name)))
    }

    /// Column names in quotes, with commas between them.
    fn list(&self, names: &[String]) -> String {
        names.iter().map(|name| self.quote(name)).join(", ")
    }

    /// The `number`th placeholder of a statement, counted from 1, for a value of `column`.
    fn placeholder(&self, number: usize, column: &Column) -> String;

    /// The same in SQL of the user's, where its place may not tell its type. Without a column, the value
    /// is text that the server reads as the type that it needs there.
    fn parameter(&self, number: usize, column: Option<&Column>) -> String {
        self.placeholder(number, column.unwrap_or(&Column::new("", Type::TEXT)))
    }

    /// What to select to read a column in the form that the driver decodes.
    fn read(&self, column: &Column) -> String {
        self.quote(&column.name).to_string()
    }

    /// What a scan would return after the `number`th parameter was written to `column`. `None` where
    /// the column's fit foretells that.
    fn read_back(&self, number: usize, column: &Column) -> Option<String>;

    /// A query for one row of an ordered or unordered selection, after skipping `skip`.
    fn one_row(
        &self,
        columns: &str,
        from: &str,
        order: Option<&dyn fmt::Display>,
        skip: u64,
    ) -> String {
        let order = order.map(|column| format!(" ORDER BY {column}")).unwrap_or_default();
        format!("SELECT {columns} FROM {from}{order} LIMIT 1 OFFSET {skip}")
    }

    /// The function that counts rows in 64 bits.
    fn count(&self) -> &'static str {
        "COUNT"
    }

    /// A query for the number of a table's rows that reads none of them, if the engine keeps one.
    fn estimate_rows(&self, _table: &Table) -> Option<String> {
        None
    }

    /// Whether ranges of the column's values cut a table cleanly.
    fn has_ranges(&self, column: &Column) -> bool;

    /// Whether `IN` with a list of placeholders finds the column's values.
    fn has_lists(&self, _column: &Column) -> bool {
        true
    }

    /// A condition that the columns equal one of the keys, given as rows of placeholders.
    fn any_key(&self, columns: &[Column], keys: &[Vec<String>]) -> String;

    /// A position as a constant that a counter column can be compared with.
    fn position(&self, _counter: &Column, position: i64) -> String {
        position.to_string()
    }

    /// A condition that a row's position is at or above `from`. Without a bound value, it can be sent
    /// together with other queries.
    fn at_or_above(&self, gauge: &Gauge, from: i64, statement: &mut Statement) -> String;

    /// What follows the word SELECT, to have the rows above a position read through this index.
    fn index_hint(&self, _table: &Table, _index: &Index) -> Option<String> {
        None
    }

    /// A column of dates or timestamps as microseconds since 1970. NULL stays NULL, and any other value that is no
    /// point in time is [`rowtide_core::digest::ODD`] plus a hash of it.
    fn micros(&self, column: &Column) -> String;

    /// A column of whole numbers, in a type that has arithmetic.
    fn number(&self, column: &Column) -> String {
        self.quote(&column.name).to_string()
    }

    /// A number as a signed 64-bit integer.
    fn bigint(&self, number: &str) -> String {
        format!("CAST({number} AS BIGINT)")
    }

    /// A 64-bit integer, or a whole-number `column`, divided and rounded toward zero.
    fn quotient(&self, number: &str, column: Option<&Column>, divisor: i64) -> String;

    /// Whether the server's arithmetic can be trusted with digests.
    fn has_digests(&self) -> bool;

    /// The first seven bytes of a SHA-256 as a 64-bit integer, for a column of
    /// [`rowtide_core::digest::Kind::Text`] or `Bytes`. NULL stays NULL. `None` if the server has no way.
    fn hash(&self, _column: &Column) -> Option<String> {
        None
    }

    /// A value that is equal for two rows just if they hold exactly the same values, NULLs included.
    /// Each column comes with the expression that names it.
    fn fingerprint(&self, columns: &[(String, &Column)]) -> String;

    /// A hash of a fingerprint, as a whole number that can be summed over any table.
    fn checksum(&self, fingerprint: &str) -> String;

    /// Starts a read transaction whose snapshot is taken at once.
    fn begin_read(&self, tables: &[&Table]) -> String;

    /// Statements that limit each wait for a lock to a second, and that undo this.
    fn haste(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// Starts a write transaction.
    fn begin_write(&self, purpose: Purpose) -> String;

    /// Rolls back, and undoes whatever the beginning of a transaction has set.
    fn rollback(&self) -> &'static str {
        "ROLLBACK"
    }

    /// How foreign keys are deferred.
    fn deferral(&self) -> Deferral;

    /// Whether adding a foreign key checks the rows that are there.
    fn checks_new_foreign_keys(&self) -> bool {
        true
    }

    /// The most rows that are updated sooner one by one than through a staging table.
    fn few_rows(&self) -> usize;

    /// The name of the connection's staging table.
    fn stage(&self) -> Quoted;

    /// The type in which the staging table holds the values of a column.
    fn staged_type(&self, column: &Column) -> String {
        column.native.clone()
    }

    /// A staged value as one of its column's own type.
    fn unstaged(&self, value: &str, _column: &Column) -> String {
        value.into()
    }

    /// Creates the staging table from column definitions.
    fn create_stage(&self, definitions: &str) -> String {
        format!("CREATE TEMPORARY TABLE {} ({definitions})", self.stage())
    }

    /// Drops the staging table if it exists, without ending the transaction.
    fn drop_stage(&self) -> String {
        format!("DROP TABLE IF EXISTS {}", self.stage())
    }

    /// The words that begin an insert from the staging table, if the bulk path cannot fill these
    /// columns.
    fn insert_from_stage(&self, _table: &Table, _columns: &[Column]) -> Option<String> {
        None
    }

    /// The words that begin an update.
    fn update(&self) -> &'static str {
        "UPDATE"
    }

    /// Updates the table, called `t`, from the staging table, called `s`. `set` gives each column
    /// its value.
    fn update_from_stage(&self, table: &Table, set: &[(Quoted, String)], on: &str) -> String {
        let set = set.iter().map(|(to, value)| format!("{to} = {value}")).join(", ");
        format!(
            "{} {} AS t SET {set} FROM {} AS s WHERE {on}",
            self.update(),
            self.rows_of(table),
            self.stage()
        )
    }

    /// Deletes each row of the table, called `t`, whose fingerprint `held` equals the fingerprint
    /// `staged` of a row of the staging table, called `s`.
    fn delete_staged(&self, table: &Table, held: &str, staged: &str) -> String {
        let (table, stage) = (self.rows_of(table), self.stage());
        format!("DELETE FROM {table} AS t WHERE {held} IN (SELECT {staged} FROM {stage} AS s)")
    }

    /// `None` unless inserts move the table's identity, and it can be set below the highest value.
    fn reseed(&self, _table: &Table) -> Option<Reseed> {
        None
    }

    /// What must follow an insert that gave identity columns their values, to keep them ahead.
    fn advance_identities(&self, table: &Table) -> Vec<Statement>;
}
