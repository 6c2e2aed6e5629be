//! The SQL of the benchmark that differs from one engine to the next.

mod mysql;
mod postgres;

pub use self::mysql::MySql;
pub use self::postgres::Postgres;
use super::table::Type;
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

    /// The column as a text that is the same in every engine.
    fn text(&self, column: &str, kind: Type) -> String;

    /// The number that eight hexadecimal digits spell.
    fn hex_to_integer(&self, digits: &str) -> String;

    /// A query for each index of the table: its first column, and 1 if it is the primary key, else 0.
    fn indexes(&self) -> String;

    /// Statements that do now what the server would otherwise do in the background of a timed run.
    fn settle(&self) -> Vec<String>;
}
