//! SQLite, through rusqlite.

use std::time::Duration;

use anyhow::Result;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

use super::{Cells, Client, Dialect, bytes_text, float_text};

pub(super) static DIALECT: Dialect = Dialect {
    connect,
    words: &[
        ("{N}", ""),
        ("{begin}", "BEGIN"),
        ("{double}", "DOUBLE"),
        ("{identity}", "INTEGER PRIMARY KEY AUTOINCREMENT"),
        ("{kept_stamp}", "DATETIME"),
        ("{now}", "CURRENT_TIMESTAMP"),
        ("{precise_stamp}", "TEXT"),
        ("{stamp}", "DATETIME"),
        ("{text}", "TEXT"),
        ("{uuid}", "CHAR(36)"),
        ("{varchar}", "VARCHAR"),
    ],
    tables: "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'",
    constraints: r#"
        SELECT 'primary key', t.name, 0, NULL, c.pk, c.name
        FROM sqlite_schema t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND c.pk > 0
        UNION ALL
        SELECT iif(i."unique", 'unique', 'index'), t.name, i.name, NULL, c.seqno, c.name
        FROM sqlite_schema t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
        WHERE t.type = 'table' AND i.origin <> 'pk'
        UNION ALL
        SELECT 'foreign key', t.name, f.id, f."table", f.seq, f."from"
        FROM sqlite_schema t, pragma_foreign_key_list(t.name) f
        WHERE t.type = 'table'"#,
    server: None,
};

fn connect(url: &str) -> Result<Box<dyn Client>> {
    let connection = Connection::open(url.trim_start_matches("sqlite:"))?;
    connection.busy_timeout(Duration::from_secs(60))?;
    connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA synchronous = OFF")?;
    Ok(Box::new(connection))
}

impl Client for Connection {
    fn execute(&mut self, sql: &str) -> Result<()> {
        Ok(self.execute_batch(sql)?)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Cells>> {
        let mut statement = self.prepare(sql)?;
        let width = statement.column_count();
        let rows = statement.query_map([], |row| {
            (0..width).map(|column| row.get_ref(column).map(text)).collect()
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

fn text(value: ValueRef) -> Option<String> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Some(integer.to_string()),
        ValueRef::Real(real) => Some(float_text(real)),
        ValueRef::Text(text) => Some(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Some(bytes_text(bytes)),
    }
}
