//! The benchmark's SQL for MySQL.

use super::{DOUBLE_SCALE, Dialect};
use crate::bench::table::{EPOCH, NAME, Type};
use crate::servers::engine::{self, Engine};

pub struct MySql;

impl Dialect for MySql {
    fn engine(&self) -> &'static dyn Engine {
        &engine::MySql
    }

    fn type_name(&self, kind: Type) -> &'static str {
        match kind {
            Type::Standard(name) => name,
            Type::Double => "DOUBLE",
            Type::Boolean => "BOOLEAN",
            Type::Date => "DATE",
            Type::DateTime => "DATETIME(6)",
            Type::Stamp => {
                "TIMESTAMP(6) DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)"
            }
        }
    }

    fn insert_for_each(&self, insert: &str, rows: u32) -> String {
        format!(
            "SET SESSION cte_max_recursion_depth = {rows};
             {insert} FROM (
                 WITH RECURSIVE counted (n) AS (
                     SELECT CAST(1 AS SIGNED) UNION ALL SELECT n + 1 FROM counted WHERE n < {rows}
                 ) SELECT n FROM counted
             ) AS numbers"
        )
    }

    fn time(&self, microseconds: &str) -> String {
        format!("TIMESTAMP '{EPOCH}' + INTERVAL ({microseconds}) MICROSECOND")
    }

    fn text(&self, column: &str, kind: Type) -> String {
        match kind {
            Type::Standard(_) | Type::Boolean | Type::Date => format!("CAST({column} AS CHAR)"),
            Type::Double => format!("CAST(CAST({column} * {DOUBLE_SCALE} AS SIGNED) AS CHAR)"),
            Type::DateTime | Type::Stamp => format!("DATE_FORMAT({column}, '%Y-%m-%d %T.%f')"),
        }
    }

    fn hex_to_integer(&self, digits: &str) -> String {
        format!("CAST(CONV({digits}, 16, 10) AS SIGNED)")
    }

    fn indexes(&self) -> String {
        format!(
            "SELECT column_name, index_name = 'PRIMARY' FROM information_schema.statistics
             WHERE table_schema = DATABASE() AND table_name = '{NAME}' AND seq_in_index = 1"
        )
    }

    fn settle(&self) -> Vec<String> {
        // FOR EXPORT writes the table's dirty pages; its lock ends with the connection.
        vec![format!("ANALYZE TABLE {NAME}"), format!("FLUSH TABLES {NAME} FOR EXPORT")]
    }
}
