//! Errors with SQL Server's numbers, and which of them PostgreSQL's errors stand for.

use std::{fmt, io};

use sqlparser::parser::ParserError;
use tokio_postgres::error::DbError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub struct Error {
    pub number: u32,
    pub message: String,
}

/// The session has lost its client or its backend.
const DISCONNECTED: u32 = 596;
/// The number of errors that SQL Server itself would not have raised.
const OURS: u32 = 50_000;

impl Error {
    pub fn new(number: u32, message: impl Into<String>) -> Self {
        Self { number, message: message.into() }
    }

    /// Something that SQL Server would not parse.
    pub fn syntax(near: impl fmt::Display) -> Self {
        Self::new(102, format!("Incorrect syntax near '{:.200}'.", near.to_string()))
    }

    /// Something that may well be valid T-SQL.
    pub fn not_modelled(what: impl fmt::Display) -> Self {
        Self::new(OURS, format!("The stand-in does not model {:.200}.", what.to_string()))
    }

    pub fn disconnected(why: impl fmt::Display) -> Self {
        Self::new(DISCONNECTED, why.to_string())
    }

    pub fn ends_session(&self) -> bool {
        self.number == DISCONNECTED
    }

    /// Whether it rolls the transaction back even under `XACT_ABORT OFF`.
    pub fn ends_transaction(&self) -> bool {
        matches!(self.number, 241 | 245 | 1205 | 3951 | 3952 | 3960 | 8114 | 8169)
    }

    /// Whether the rest of its batch is skipped. Most errors end only their statement.
    pub fn ends_batch(&self) -> bool {
        self.ends_transaction()
            || matches!(self.number, 100..=209 | 257 | 402 | 529 | 4104 | OURS..)
    }

    fn of_backend(error: &DbError) -> Self {
        let said = error.message();
        let [table, column, constraint] =
            [error.table(), error.column(), error.constraint()].map(Option::unwrap_or_default);
        let (number, message) = match error.code().code() {
            // The prelude's own errors carry their number as a hint.
            "P0001" => (error.hint().and_then(|it| it.parse().ok()).unwrap_or(OURS), said.into()),
            "23505" => {
                let value = error.detail().and_then(|it| it.split_once(")=")).unwrap_or_default().1;
                let value = value.trim_end_matches(" already exists.");
                let (number, what) = match constraint.split_once(' ') {
                    _ if said.starts_with("could not create") => (1505, "The new unique index"),
                    Some(("pk", _)) => (2627, "Violation of PRIMARY KEY constraint"),
                    Some(("uq", _)) => (2627, "Violation of UNIQUE KEY constraint"),
                    _ => (2601, "Violation of unique index"),
                };
                let rest = format!("Cannot insert duplicate key in object '{table}'");
                (
                    number,
                    format!("{what} '{constraint}'. {rest}. The duplicate key value is {value}."),
                )
            }
            code @ ("23503" | "23514") => {
                let kind = match code {
                    "23514" => "CHECK",
                    _ if said.starts_with("update or delete") => "REFERENCE",
                    _ => "FOREIGN KEY",
                };
                (
                    547,
                    format!(
                        "The statement conflicted with the {kind} constraint \"{constraint}\"."
                    ),
                )
            }
            "23502" => (
                515,
                format!(
                    "Cannot insert the value NULL into column '{column}', table '{table}'; column \
                     does not allow nulls."
                ),
            ),
            "22003" => (8115, format!("Arithmetic overflow error: {said}.")),
            "22007" | "22008" => {
                (241, "Conversion failed when converting date and/or time.".into())
            }
            "22012" => (8134, "Divide by zero error encountered.".into()),
            "22P02" => (245, format!("Conversion failed: {said}.")),
            "0A000" if said.starts_with("cannot truncate") => (4712, format!("One {said}.")),
            "21000" => (512, "Subquery returned more than 1 value.".into()),
            "2BP01" => (3726, format!("Could not drop the object: {said}.")),
            "3D000" => (911, format!("The {said}.")),
            "3F000" => (2760, format!("The specified {said}.")),
            "40001" => {
                (3960, "Snapshot isolation transaction aborted due to update conflict.".into())
            }
            "40P01" => (1205, "Transaction was deadlocked and chosen as the victim.".into()),
            "42701" => (2705, format!("Column names in each table must be unique: {said}.")),
            "42704" if said.starts_with("collation") => {
                return Self::not_modelled(format!("a collation: {said}"));
            }
            "42704" => (15151, format!("The {said}.")),
            "42803" => (8120, format!("The {said}.")),
            "42830" => (1776, format!("In the referenced table, {said}.")),
            "42P01" => (208, format!("Invalid object name: {said}.")),
            "42P04" => (1801, format!("The {said}.")),
            "42P06" | "42P07" | "42710" => {
                (2714, format!("There is already such an object: {said}."))
            }
            "42P21" | "42P22" => (468, format!("Cannot resolve the collation conflict: {said}.")),
            "55006" => (3702, format!("Cannot drop the database: {said}.")),
            "55P03" => (1222, "Lock request time out period exceeded.".into()),
            "57P01" => (DISCONNECTED, said.into()),
            code => (OURS, format!("The stand-in's PostgreSQL says: {said} ({code}).")),
        };
        Self { number, message }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.number)
    }
}

impl std::error::Error for Error {}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        error.as_db_error().map_or_else(|| Self::disconnected(&error), Self::of_backend)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::disconnected(error)
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        Self::new(102, format!("Incorrect syntax: {error}."))
    }
}
