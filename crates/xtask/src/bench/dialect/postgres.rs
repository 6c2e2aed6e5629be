//! The benchmark's SQL for PostgreSQL.

use super::{DOUBLE_SCALE, Dialect};
use crate::bench::table::{EPOCH, NAME, Type};
use crate::servers::engine::{self, Engine};

pub struct Postgres;

impl Dialect for Postgres {
    fn engine(&self) -> &'static dyn Engine {
        &engine::Postgres
    }

    fn type_name(&self, kind: Type) -> &'static str {
        match kind {
            Type::Standard(name) => name,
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

    fn text(&self, column: &str, kind: Type) -> String {
        match kind {
            Type::Standard(_) | Type::Date => format!("{column}::text"),
            Type::Boolean => format!("{column}::integer::text"),
            Type::Double => format!("({column} * {DOUBLE_SCALE})::bigint::text"),
            Type::DateTime | Type::Stamp => {
                format!("to_char({column}, 'YYYY-MM-DD HH24:MI:SS.US')")
            }
        }
    }

    fn hex_to_integer(&self, digits: &str) -> String {
        format!("('x' || {digits})::bit(32)::bigint")
    }

    fn indexes(&self) -> String {
        format!(
            "SELECT attname, indisprimary::integer FROM pg_index
             JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
             WHERE indrelid = '{NAME}'::regclass AND indisvalid"
        )
    }

    fn settle(&self) -> Vec<String> {
        vec![format!("VACUUM ANALYZE {NAME}"), "CHECKPOINT".to_owned()]
    }
}
