//! The SQL of MySQL and MariaDB.

use itertools::Itertools;
use rowtide_core::cursor::Gauge;
use rowtide_core::digest::ODD;
use rowtide_core::driver::Purpose;
use rowtide_core::schema::{Column, Digits, Index, Table, Type};
use rowtide_core::value::{Timestamp, Value};
use rowtide_sql::{Deferral, Dialect, Quoted, Statement, isolation_level};

use crate::engine::Mysql;
use crate::types::{base, character_set, collation, has_only_unicode};

impl Dialect for Mysql {
    fn takes_name(&self, name: &str) -> bool {
        name.chars().count() <= 64
    }

    fn quote(&self, name: &str) -> Quoted {
        Quoted::new(name, '`', '`')
    }

    /// A decimal is bound as text, which would be compared as a double.
    fn placeholder(&self, _: usize, column: &Column) -> String {
        match column.ty {
            Type::Decimal(Some(Digits { precision, scale })) => {
                format!("CAST(? AS DECIMAL({precision},{scale}))")
            }
            _ => "?".into(),
        }
    }

    fn read(&self, column: &Column) -> String {
        let name = self.quote(&column.name);
        match base(&column.native) {
            "bit" => format!("CAST({name} AS UNSIGNED)"),
            // The text protocol would round these to their declared digits.
            "float" => format!("{name} * 1e0"),
            "double" if column.native.contains('(') => format!("{name} * 1e0"),
            // sqlx takes a zero date for NULL, and formats an error for each date that it reads.
            "date" | "time" | "datetime" | "timestamp" => format!("CAST({name} AS BINARY)"),
            _ if has_only_unicode(&column.native) => name.to_string(),
            // A byte that stands for no character would arrive as `?`. It arrives as invalid text instead.
            _ => {
                let text = format!("CONVERT({name} USING utf8mb4)");
                let [stored, sent] = [&name.to_string(), &text]
                    .map(|it| format!("CHAR_LENGTH(REPLACE({it}, '?', ''))"));
                format!("IF({stored} <> {sent}, X'FF', CAST({text} AS BINARY))")
            }
        }
    }

    /// JSON rounds long numbers, an address has one spelling, and a character set may have a
    /// look-alike for a character that it lacks.
    fn read_back(&self, _: usize, column: &Column) -> Option<String> {
        let native = &column.native;
        let held = match base(native) {
            ty @ ("json" | "inet4" | "inet6") => format!("CAST(? AS {ty})"),
            _ if has_only_unicode(native) => return None,
            _ => format!("CONVERT(? USING {})", character_set(native)),
        };
        Some(format!("CONVERT({held} USING utf8mb4)"))
    }

    /// Labels sort by their numbers, but compare as text.
    fn has_ranges(&self, column: &Column) -> bool {
        !matches!(base(&column.native), "enum" | "set" | "bit")
    }

    /// On MySQL 8.4, a list of two or more finds no `TIME`.
    fn has_lists(&self, column: &Column) -> bool {
        base(&column.native) != "time"
    }

    /// In a list of rows, MariaDB would not convert text to its column's character set.
    fn any_key(&self, columns: &[Column], keys: &[Vec<String>]) -> String {
        let names = columns.iter().map(|column| self.quote(&column.name)).collect_vec();
        let equals = |key: &Vec<String>| {
            names.iter().zip(key).map(|(name, it)| format!("{name} = {it}")).join(" AND ")
        };
        keys.iter().map(equals).join(" OR ")
    }

    fn at_or_above(&self, gauge: &Gauge, from: i64, _: &mut Statement) -> String {
        match gauge {
            Gauge::Stamp(column) => {
                let from = Value::Timestamp(Timestamp::from_micros(from));
                format!("{} >= TIMESTAMP'{from}'", self.quote(&column.name))
            }
            Gauge::Counter(column) => format!("{} >= {from}", self.quote(&column.name)),
            Gauge::Transaction => "1 = 1".into(),
        }
    }

    /// MySQL would scan a whole table for a tenth of its rows. Through the index, with the keys sorted,
    /// that takes a third of the time, and all rows twice as long. Other servers see a comment.
    fn index_hint(&self, table: &Table, index: &Index) -> Option<String> {
        let names = format!("{} {}", self.table(&table.name), self.quote(&index.name));
        let hints =
            format!("/*+ INDEX({names}) MRR({names}) SET_VAR(read_rnd_buffer_size = 16777216) */ ");
        (!names.contains(['*', '?'])).then_some(hints)
    }

    /// The server would take February 31 for a day in March.
    fn micros(&self, column: &Column) -> String {
        let name = self.quote(&column.name);
        let mut micros =
            format!("TIMESTAMPDIFF(MICROSECOND, TIMESTAMP'1970-01-01 00:00:00', {name})");
        if base(&column.native) != "timestamp" {
            micros = format!(
                "IF(DAY({name}) > 28 AND DAY({name}) > DAY(LAST_DAY({name})), NULL, {micros})"
            );
        }
        format!("IFNULL({micros}, {ODD} + CAST(CRC32({name}) AS SIGNED))")
    }

    fn bigint(&self, number: &str) -> String {
        format!("CAST({number} AS SIGNED)")
    }

    fn quotient(&self, number: &str, _: Option<&Column>, divisor: i64) -> String {
        format!("({number} DIV {divisor})")
    }

    fn has_digests(&self) -> bool {
        true
    }

    fn hash(&self, column: &Column) -> Option<String> {
        let value = match column.ty {
            Type::Bytes(_) => self.read(column),
            _ if !has_only_unicode(&column.native) => self.read(column),
            _ => format!("CONVERT({} USING utf8mb4)", self.read(column)),
        };
        Some(self.bigint(&self.checksum(&format!("SHA2({value}, 256)"))))
    }

    /// Text is hashed apart, so that no character set, separator or length limit comes into it.
    fn fingerprint(&self, columns: &[(String, &Column)]) -> String {
        let part = |(name, column): &(String, &Column)| match column.ty {
            Type::Text(_) | Type::Bytes(_) | Type::Json => format!("IFNULL(SHA2({name}, 256), '')"),
            // As text, a FLOAT has only six digits, and zero has a sign.
            Type::Float32 | Type::Float64 => format!("IFNULL(CAST({name} + 0e0 AS CHAR), '')"),
            _ if base(&column.native) == "bit" => format!("IFNULL(CAST({name} + 0 AS CHAR), '')"),
            _ => format!("IFNULL(CAST({name} AS CHAR), '')"),
        };
        format!("SHA2(CONCAT_WS(',', {}), 256)", columns.iter().map(part).join(", "))
    }

    fn checksum(&self, fingerprint: &str) -> String {
        format!("CAST(CONV(LEFT({fingerprint}, 14), 16, 10) AS UNSIGNED)")
    }

    fn begin_read(&self, _: &[&Table]) -> String {
        "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY".into()
    }

    fn haste(&self) -> Option<[&'static str; 2]> {
        Some(["SET lock_wait_timeout = 1", "SET lock_wait_timeout = 60"])
    }

    /// At the session's level, locking a row that is not there would lock the gap where it belongs.
    fn begin_write(&self, purpose: Purpose) -> String {
        match purpose {
            Purpose::Merge(_) => {
                format!("SET TRANSACTION {}; START TRANSACTION", isolation_level(purpose))
            }
            _ => "START TRANSACTION".into(),
        }
    }

    /// `LOCK TABLES` would end the transaction. At the session's level, a locking read takes the gaps too.
    fn hold(&self, table: &Table) -> Option<String> {
        let index = if table.primary_key.is_empty() { "" } else { "PRIMARY" };
        let rows = self.rows_of(table);
        Some(format!("SELECT COUNT(*) FROM {rows} USE INDEX ({index}) LOCK IN SHARE MODE"))
    }

    fn deferral(&self) -> Deferral {
        Deferral::Unchecked { off: "SET foreign_key_checks = 0", on: "SET foreign_key_checks = 1" }
    }

    fn few_rows(&self) -> usize {
        16
    }

    fn stage(&self) -> Quoted {
        self.quote("rowtide_stage")
    }

    /// Labels are staged as text, since the catalog does not show every character of them.
    fn staged_type(&self, column: &Column) -> String {
        match base(&column.native) {
            "enum" | "set" => format!("text COLLATE {}", collation(&column.native)),
            _ => column.native.clone(),
        }
    }

    /// Some servers insist on a primary key.
    fn create_stage(&self, definitions: &str) -> String {
        format!(
            "CREATE TEMPORARY TABLE {} (n BIGINT AUTO_INCREMENT PRIMARY KEY, {definitions})",
            self.stage()
        )
    }

    /// Without the word TEMPORARY it would commit.
    fn drop_stage(&self) -> String {
        format!("DROP TEMPORARY TABLE IF EXISTS {}", self.stage())
    }

    /// The stage leads, so that only the updated rows are read and locked.
    fn update_from_stage(&self, table: &Table, set: &[(Quoted, String)], on: &str) -> String {
        let set = set.iter().map(|(to, value)| format!("t.{to} = {value}")).join(", ");
        format!(
            "UPDATE {} AS s STRAIGHT_JOIN {} AS t ON {on} SET {set}",
            self.stage(),
            self.rows_of(table)
        )
    }

    /// In a subquery, MySQL would hash the stage again for each row of the table.
    fn delete_staged(&self, table: &Table, held: &str, staged: &str) -> String {
        let (table, stage) = (self.rows_of(table), self.stage());
        format!(
            "DELETE t FROM {table} AS t STRAIGHT_JOIN (SELECT DISTINCT {staged} AS fingerprint FROM {stage} AS s) AS d \
             ON d.fingerprint = {held}"
        )
    }

    /// `AUTO_INCREMENT` moves past an inserted value by itself.
    fn advance_identities(&self, _: &Table) -> Vec<Statement> {
        Vec::new()
    }
}
