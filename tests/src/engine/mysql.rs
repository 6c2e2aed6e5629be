//! MySQL and MariaDB, through sqlx.

use anyhow::Result;
use sqlx::mysql::MySqlRow;
use sqlx::{
    AssertSqlSafe, Column, Connection, MySql, MySqlConnection, Row, Type, TypeInfo, raw_sql,
};

use super::{Cells, Client, Dialect, RUNTIME, Server, Tls, bytes_text, float_text, trim_fraction};

pub(super) static DIALECT: Dialect = Dialect {
    connect,
    words: &[
        ("{N}", ""),
        ("{begin}", "BEGIN"),
        ("{double}", "DOUBLE"),
        ("{identity}", "INT AUTO_INCREMENT PRIMARY KEY"),
        ("{kept_stamp}", "DATETIME NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP"),
        ("{now}", "CURRENT_TIMESTAMP(6)"),
        ("{precise_stamp}", "DATETIME(6)"),
        ("{stamp}", "DATETIME"),
        ("{text}", "TEXT"),
        ("{uuid}", "CHAR(36)"),
        ("{varchar}", "VARCHAR"),
    ],
    tables: "SELECT CONVERT(table_name USING utf8mb4) FROM information_schema.tables
             WHERE table_schema = DATABASE()",
    constraints: "
        SELECT IF(index_name = 'PRIMARY', 'primary key', IF(non_unique, 'index', 'unique')),
               CONVERT(table_name USING utf8mb4), CONVERT(index_name USING utf8mb4), NULL,
               seq_in_index, CONVERT(column_name USING utf8mb4)
        FROM information_schema.statistics WHERE table_schema = DATABASE()
        UNION ALL
        SELECT 'foreign key', CONVERT(table_name USING utf8mb4),
               CONVERT(constraint_name USING utf8mb4), CONVERT(referenced_table_name USING utf8mb4),
               ordinal_position, CONVERT(column_name USING utf8mb4)
        FROM information_schema.key_column_usage
        WHERE table_schema = DATABASE() AND referenced_table_name IS NOT NULL",
    server: Some(Server {
        takes_turns: false,
        create: &[
            "CREATE DATABASE {db} CHARACTER SET utf8mb4",
            "CREATE USER {db}_owner IDENTIFIED BY '{password}',
                 {db}_reader IDENTIFIED BY '{password}'",
            "GRANT ALL ON {db}.* TO {db}_owner; GRANT SELECT ON {db}.* TO {db}_reader",
        ],
        grant_select: &[],
        occupants: None,
        drop: &["DROP DATABASE IF EXISTS {db}", "DROP USER IF EXISTS {db}_owner, {db}_reader"],
        // Only its login tells a story's connection from rowtide's.
        session_url: |mut superuser, owner| {
            superuser.set_path(owner.path());
            superuser
        },
        show_transactions: "GRANT PROCESS ON *.* TO {db}_reader",
        show_defaults: None,
        snapshots: None,
        lock_table: "LOCK TABLES {table} WRITE",
        connections: "SELECT id FROM information_schema.processlist
                      WHERE user IN ('{db}_owner', '{db}_reader')",
        blocked: "state LIKE 'Waiting for table%lock'
                  OR id IN (SELECT trx_mysql_thread_id FROM information_schema.innodb_trx
                            WHERE trx_state = 'LOCK WAIT')",
        // The holder of a named lock is listed only by optional plugins, so this takes every idle
        // connection.
        holds_lock: "id NOT IN (SELECT trx_mysql_thread_id FROM information_schema.innodb_trx)",
        disconnect: "KILL {id}",
        tls: Tls {
            off: "ssl-mode=disabled",
            unverified: "ssl-mode=required",
            verified: "ssl-mode=verify_identity",
            authority: "ssl-ca",
            refusal: &["certificate"],
        },
    }),
};

fn connect(url: &str) -> Result<Box<dyn Client>> {
    let mut connection = RUNTIME.block_on(MySqlConnection::connect(url))?;
    // Standard quoting lets stories share their SQL. Zero dates stay allowed, as in the databases
    // that hold them.
    let mode =
        "SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,PIPES_AS_CONCAT,STRICT_ALL_TABLES'";
    Client::execute(&mut connection, mode)?;
    Ok(Box::new(connection))
}

impl Client for MySqlConnection {
    fn execute(&mut self, sql: &str) -> Result<()> {
        RUNTIME.block_on(raw_sql(AssertSqlSafe(sql)).execute(self))?;
        Ok(())
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Cells>> {
        let rows = RUNTIME.block_on(raw_sql(AssertSqlSafe(sql)).fetch_all(self))?;
        rows.iter().map(|row| (0..row.len()).map(|column| text(row, column)).collect()).collect()
    }
}

fn text(row: &MySqlRow, column: usize) -> Result<Option<String>> {
    let Some(bytes) = row.try_get_unchecked::<Option<&[u8]>, _>(column)? else { return Ok(None) };
    let cell = String::from_utf8_lossy(bytes);
    let of = row.column(column).type_info();
    // The name of the type also says BINARY for text with a binary collation.
    let is_text = <str as Type<MySql>>::compatible(of);
    Ok(Some(match of.name() {
        "FLOAT" | "DOUBLE" => float_text(cell.parse()?),
        "DECIMAL" | "TIME" | "DATETIME" | "TIMESTAMP" => trim_fraction(&cell),
        "GEOMETRY" => bytes_text(bytes),
        name if !is_text && (name.ends_with("BLOB") || name.ends_with("BINARY")) => {
            bytes_text(bytes)
        }
        _ => cell.into_owned(),
    }))
}
