//! The SQL of the benchmark that differs from one engine to the next.

mod mysql;
mod postgres;

pub use self::mysql::MySql;
pub use self::postgres::Postgres;
use super::shape::Type;
use crate::servers::engine::Engine;

/// Scales a generated double, which is below 2^10, so that its significant bits make an integer.
/// Engines print doubles differently, but multiply by a power of two exactly.
const DOUBLE_SCALE: u64 = 1 << 52;

/// One engine's way of saying things.
pub trait Dialect: Sync {
    fn engine(&self) -> &'static dyn Engine;

    /// The type as `CREATE TABLE` wants it.
    fn type_name(&self, kind: Type) -> &'static str;

    /// Runs `insert`, an `INSERT … SELECT` without its `FROM`, for each 64-bit `n` from 1 to `rows`.
    fn insert_for_each(&self, insert: &str, rows: u32) -> String;

    /// The time that many microseconds after the table's epoch.
    fn time(&self, microseconds: &str) -> String;

    /// The UUID that has these 32 digits.
    fn uuid(&self, digits: &str) -> String;

    /// The column as a text that is the same in every engine.
    fn text(&self, column: &str, kind: Type) -> String;

    /// The number that eight hexadecimal digits spell.
    fn hex_to_integer(&self, digits: &str) -> String;

    /// A query for each index: its table, its first column, and 1 if it is the primary key, else 0.
    fn indexes(&self) -> &'static str;

    /// Statements that do now what the server would otherwise do in the background of a timed run.
    fn settle(&self, tables: &str) -> Vec<String>;

    /// Has the client run the statements of a file.
    fn include(&self, file: &str) -> String;

    /// A query whose output the client prints in a form that [`Self::import`] takes.
    fn export(&self, query: &str) -> String;

    /// A column that rowtide has created, in the type that [`Self::type_name`] gives.
    fn as_declared(&self, column: &str, _kind: Type) -> String {
        column.into()
    }

    /// A line of that output as a file has it.
    fn exported(&self, output: Vec<u8>) -> Vec<u8> {
        output
    }

    /// Loads such a file, on a line of its own.
    fn import(&self, table: &str, file: &str) -> String;

    /// Whether a load ends sooner if the primary key is added afterwards.
    fn adds_key_after_load(&self) -> bool;

    /// A statement that allows or forbids [`Self::import`], where the default is to forbid it.
    fn allow_import(&self, is_allowed: bool) -> Option<String>;

    /// What makes an insert update these columns of a row whose `key` is taken.
    fn on_conflict(&self, key: &str, columns: &[&str]) -> String;
}
