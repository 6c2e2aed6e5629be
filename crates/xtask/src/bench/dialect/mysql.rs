//! The benchmark's SQL for MySQL.

use super::{DOUBLE_SCALE, Dialect};
use crate::bench::shape::{EPOCH, Type};
use crate::servers::engine::{self, Engine};

pub struct MySql;

impl Dialect for MySql {
    fn engine(&self) -> &'static dyn Engine {
        &engine::MySql
    }

    fn type_name(&self, kind: Type) -> &'static str {
        match kind {
            Type::Standard(name) => name,
            Type::Uuid => "CHAR(36)",
            Type::Document => "LONGTEXT",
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

    fn uuid(&self, digits: &str) -> String {
        format!("BIN_TO_UUID(UNHEX({digits}))")
    }

    fn text(&self, column: &str, kind: Type) -> String {
        match kind {
            Type::Double => format!("CAST(CAST({column} * {DOUBLE_SCALE} AS SIGNED) AS CHAR)"),
            Type::DateTime | Type::Stamp => format!("DATE_FORMAT({column}, '%Y-%m-%d %T.%f')"),
            _ => format!("CAST({column} AS CHAR)"),
        }
    }

    fn hex_to_integer(&self, digits: &str) -> String {
        format!("CAST(CONV({digits}, 16, 10) AS SIGNED)")
    }

    fn indexes(&self) -> &'static str {
        "SELECT table_name, column_name, index_name = 'PRIMARY' FROM information_schema.statistics
         WHERE table_schema = DATABASE() AND seq_in_index = 1"
    }

    fn settle(&self, tables: &str) -> Vec<String> {
        // FOR EXPORT writes the tables' dirty pages; its lock ends with the connection.
        vec![format!("ANALYZE TABLE {tables}"), format!("FLUSH TABLES {tables} FOR EXPORT")]
    }

    fn include(&self, file: &str) -> String {
        format!("source {file}")
    }

    fn export(&self, query: &str) -> String {
        query.into()
    }

    /// No generated text begins with the word that the client prints for NULL.
    fn exported(&self, output: Vec<u8>) -> Vec<u8> {
        String::from_utf8_lossy(&output).replace("\tNULL", "\t\\N").into()
    }

    fn import(&self, table: &str, file: &str) -> String {
        format!("LOAD DATA LOCAL INFILE '{file}' INTO TABLE {table} CHARACTER SET utf8mb4;")
    }

    fn adds_key_after_load(&self) -> bool {
        false
    }

    fn allow_import(&self, is_allowed: bool) -> Option<String> {
        Some(format!("SET GLOBAL local_infile = {is_allowed}"))
    }

    fn on_conflict(&self, _: &str, columns: &[&str]) -> String {
        let each = columns.iter().map(|name| format!("{name} = VALUES({name})"));
        format!("ON DUPLICATE KEY UPDATE {}", each.collect::<Vec<_>>().join(", "))
    }
}
