//! SQL Server, through tiberius.

mod text;

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use tiberius::{AuthMethod, Config, EncryptionLevel, Row};
use tokio::net::TcpStream;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};
use url::Url;

use super::{Cells, Client, Dialect, RUNTIME, Server, Switch, Tls};
use crate::time::PATIENCE;

pub(super) static DIALECT: Dialect = Dialect {
    connect,
    words: &[
        ("{N}", "N"),
        ("{begin}", "BEGIN TRANSACTION"),
        ("{double}", "float"),
        ("{identity}", "int IDENTITY PRIMARY KEY"),
        ("{kept_stamp}", "datetime2(0), version rowversion"),
        ("{now}", "SYSDATETIME()"),
        ("{precise_stamp}", "datetime2(6)"),
        ("{stamp}", "datetime2(0)"),
        ("{text}", "nvarchar(max)"),
        ("{uuid}", "uniqueidentifier"),
        ("{varchar}", "nvarchar"),
    ],
    tables: "SELECT t.name FROM sys.tables t JOIN sys.schemas s ON s.schema_id = t.schema_id
             WHERE s.name = 'dbo'",
    constraints: "
        SELECT CASE WHEN i.is_primary_key = 1 THEN 'primary key'
                    WHEN i.is_unique = 1 THEN 'unique' ELSE 'index' END,
               t.name, i.index_id, NULL, CAST(k.key_ordinal AS int), c.name
        FROM sys.tables t
        JOIN sys.indexes i ON i.object_id = t.object_id
        JOIN sys.index_columns k ON k.object_id = i.object_id AND k.index_id = i.index_id
        JOIN sys.columns c ON c.object_id = k.object_id AND c.column_id = k.column_id
        WHERE i.is_disabled = 0 AND k.key_ordinal > 0
        UNION ALL
        SELECT 'foreign key', t.name, f.object_id, p.name, k.constraint_column_id, c.name
        FROM sys.foreign_keys f
        JOIN sys.tables t ON t.object_id = f.parent_object_id
        JOIN sys.tables p ON p.object_id = f.referenced_object_id
        JOIN sys.foreign_key_columns k ON k.constraint_object_id = f.object_id
        JOIN sys.columns c ON c.object_id = t.object_id AND c.column_id = k.parent_column_id
        WHERE f.is_disabled = 0",
    server: Some(Server {
        // Each `CREATE DATABASE` needs the database `model` to itself.
        takes_turns: true,
        create: &[
            "CREATE DATABASE {db}",
            "CREATE LOGIN {db}_owner WITH PASSWORD = '{password}', CHECK_POLICY = OFF",
            "CREATE LOGIN {db}_reader WITH PASSWORD = '{password}', CHECK_POLICY = OFF",
            "ALTER AUTHORIZATION ON DATABASE::{db} TO {db}_owner",
        ],
        grant_select: &[
            "CREATE USER {db}_reader FOR LOGIN {db}_reader",
            "GRANT SELECT ON SCHEMA::dbo TO {db}_reader",
        ],
        occupants: Some(
            "SELECT session_id FROM sys.dm_exec_sessions
             WHERE login_name IN ('{db}_owner', '{db}_reader')",
        ),
        drop: &["DROP DATABASE IF EXISTS {db}", "DROP LOGIN {db}_owner", "DROP LOGIN {db}_reader"],
        session_url: |_, owner| owner,
        show_transactions: "GRANT VIEW SERVER STATE TO {db}_reader",
        show_defaults: Some("GRANT VIEW DEFINITION TO {db}_reader"),
        snapshots: Some(Switch {
            state: "SELECT snapshot_isolation_state FROM sys.databases WHERE name = DB_NAME()",
            on: "ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION ON",
            off: "ALTER DATABASE CURRENT SET ALLOW_SNAPSHOT_ISOLATION OFF",
        }),
        lock_table: "BEGIN TRANSACTION; SELECT COUNT(*) FROM {table} WITH (TABLOCKX, HOLDLOCK)",
        connections: "SELECT session_id FROM sys.dm_exec_sessions
                      WHERE login_name IN ('{db}_owner', '{db}_reader')
                      AND program_name <> 'story'",
        blocked: "session_id IN (SELECT spid FROM sys.sysprocesses WHERE blocked <> 0)",
        holds_lock: "session_id IN (SELECT request_session_id FROM sys.dm_tran_locks
                                    WHERE resource_type = 'APPLICATION')",
        disconnect: "KILL {id}",
        tls: Tls {
            off: "encrypt=disable",
            unverified: "encrypt=true&TrustServerCertificate=true",
            verified: "encrypt=true",
            authority: "ssl-ca",
            refusal: &["certificate", "ssl-ca", "TrustServerCertificate"],
        },
    }),
};

type Connection = tiberius::Client<Compat<TcpStream>>;

fn connect(url: &str) -> Result<Box<dyn Client>> {
    let config = configure(&url.parse()?)?;
    let mut connection = RUNTIME.block_on(async {
        let socket = TcpStream::connect(config.get_addr()).await?;
        socket.set_nodelay(true)?;
        anyhow::Ok(Connection::connect(config, socket.compat_write()).await?)
    })?;
    run(&mut connection, "SET QUOTED_IDENTIFIER ON")?;
    Ok(Box::new(connection))
}

fn configure(url: &Url) -> Result<Config> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let mut config = Config::new();
    config.host(url.host_str().context("the URL has no host")?);
    config.port(url.port().unwrap_or(1433));
    let password = url.password().unwrap_or_default();
    config.authentication(AuthMethod::sql_server(decode(url.username()), decode(password)));
    if let Some(database) = url.path().strip_prefix('/').filter(|name| !name.is_empty()) {
        config.database(decode(database));
    }
    config.application_name("story");
    config.handshake_timeout(Some(PATIENCE));
    config.command_timeout(Some(PATIENCE));
    for (name, value) in url.query_pairs() {
        match (name.to_lowercase().as_str(), value.to_lowercase().as_str()) {
            ("trustservercertificate", "true") => config.trust_cert(),
            ("trustservercertificate", "false") | ("connect_timeout", _) => {}
            ("ssl-ca", _) => config.trust_cert_ca(value),
            ("encrypt", "true") => config.encryption(EncryptionLevel::Required),
            ("encrypt", "false") => config.encryption(EncryptionLevel::Off),
            ("encrypt", "strict") => config.encryption(EncryptionLevel::Strict),
            ("encrypt", "disable") => config.encryption(EncryptionLevel::NotSupported),
            ("instance", _) if url.port().is_some() => {}
            ("instance", _) => bail!("the tests need the port of the instance {value}"),
            _ => bail!("the tests do not know the parameter {name}={value}"),
        }
    }
    Ok(config)
}

/// Sends one batch, outside `sp_executesql` so that `SET` lasts, and reads it to its end, where an
/// error may be.
fn run(connection: &mut Connection, sql: &str) -> Result<Vec<Vec<Row>>> {
    RUNTIME.block_on(async { Ok(connection.simple_query(sql).await?.into_results().await?) })
}

impl Client for Connection {
    fn execute(&mut self, sql: &str) -> Result<()> {
        run(self, sql).map(drop)
    }

    fn query(&mut self, sql: &str) -> Result<Vec<Cells>> {
        let rows = run(self, sql)?.into_iter().flatten();
        Ok(rows.map(|row| row.into_iter().map(text::of).collect()).collect())
    }
}
