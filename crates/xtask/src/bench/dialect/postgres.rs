//! The benchmark's SQL for PostgreSQL.

use super::{DOUBLE_SCALE, Dialect};
use crate::bench::shape::{EPOCH, Type};
use crate::servers::engine::{self, Engine};

pub struct Postgres;

impl Dialect for Postgres {
    fn engine(&self) -> &'static dyn Engine {
        &engine::Postgres
    }

    fn type_name(&self, kind: Type) -> &'static str {
        match kind {
            Type::Standard(name) => name,
            Type::Uuid => "UUID",
            Type::Document => "TEXT",
            Type::Double => "DOUBLE PRECISION",
            Type::Boolean => "BOOLEAN",
            Type::Date => "DATE",
            Type::DateTime => "TIMESTAMP(6)",
            Type::Stamp => "TIMESTAMPTZ(6)",
        }
    }

    fn insert_for_each(&self, insert: &str, rows: u32) -> String {
        format!("{insert} FROM generate_series(1::bigint, {rows}) AS n")
    }

    fn time(&self, microseconds: &str) -> String {
        format!("TIMESTAMP '{EPOCH}' + ({microseconds}) * INTERVAL '1 microsecond'")
    }

    fn uuid(&self, digits: &str) -> String {
        format!("{digits}::uuid")
    }

    fn text(&self, column: &str, kind: Type) -> String {
        match kind {
            Type::Boolean => format!("{column}::integer::text"),
            Type::Double => format!("({column} * {DOUBLE_SCALE})::bigint::text"),
            Type::DateTime | Type::Stamp => {
                format!("to_char({column}, 'YYYY-MM-DD HH24:MI:SS.US')")
            }
            _ => format!("{column}::text"),
        }
    }

    fn hex_to_integer(&self, digits: &str) -> String {
        format!("('x' || {digits})::bit(32)::bigint")
    }

    fn indexes(&self) -> &'static str {
        "SELECT indrelid::regclass, attname, indisprimary::integer FROM pg_index
         JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0] WHERE indisvalid"
    }

    fn settle(&self, tables: &str) -> Vec<String> {
        vec![format!("VACUUM ANALYZE {tables}"), "CHECKPOINT".to_owned()]
    }

    fn include(&self, file: &str) -> String {
        format!("\\include '{file}'")
    }

    fn export(&self, query: &str) -> String {
        format!("COPY ({query}) TO STDOUT BINARY")
    }

    fn as_declared(&self, column: &str, kind: Type) -> String {
        if kind == Type::Boolean { format!("{column}::integer <> 0") } else { column.into() }
    }

    fn import(&self, table: &str, file: &str) -> String {
        format!("\\copy {table} FROM '{file}' BINARY")
    }

    fn adds_key_after_load(&self) -> bool {
        true
    }

    fn allow_import(&self, _: bool) -> Option<String> {
        None
    }

    fn on_conflict(&self, key: &str, columns: &[&str]) -> String {
        let each = columns.iter().map(|name| format!("{name} = excluded.{name}"));
        format!("ON CONFLICT ({key}) DO UPDATE SET {}", each.collect::<Vec<_>>().join(", "))
    }
}
