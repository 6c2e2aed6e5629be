//! A database that holds the tables of one shape, reached through its server's own client.

use std::collections::HashSet;
use std::io::Write;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tempfile::NamedTempFile;

use super::dialect::Dialect;
use super::measure::{Cost, measure};
use super::shape::{STAMP, Shape, Type};
use crate::command::Run;
use crate::packages::Programs;
use crate::servers::{Login, Server};

/// A source or a target.
#[derive(Clone)]
pub struct Database<'a> {
    server: &'a Server,
    programs: &'a Programs,
    pub dialect: &'static dyn Dialect,
    pub shape: &'a Shape,
    name: String,
}

/// For each half of each table, the number of rows and a sum of their hashes, which cover every column.
#[derive(Clone)]
pub struct Fingerprint(String);

impl<'a> Database<'a> {
    /// Names a database on the dialect's server, without creating it.
    pub fn on(
        servers: &'a [Server],
        dialect: &'static dyn Dialect,
        shape: &'a Shape,
        role: &str,
    ) -> Result<Self> {
        let engine = dialect.engine().name();
        let server = servers.iter().find(|server| server.engine.name() == engine);
        let server = server.with_context(|| format!("{engine} was not started"))?;
        let programs = server.programs.as_ref().with_context(|| {
            format!(
                "{engine} runs in Docker, whose network would distort the times\n  \
                 hint: put micromamba, mamba or conda on PATH"
            )
        })?;
        Ok(Self { server, programs, dialect, shape, name: String::new() }.sibling(role))
    }

    /// Names another database of the same shape on the same server.
    pub fn sibling(&self, role: &str) -> Self {
        Self { name: format!("{role}_{}", self.shape.name).to_lowercase(), ..self.clone() }
    }

    pub fn port(&self) -> u16 {
        self.server.login.port
    }

    pub fn url(&self) -> String {
        self.url_at(self.port())
    }

    /// Its URL behind a proxy.
    pub fn url_at(&self, port: u16) -> String {
        let login = Login { port, password: self.server.login.password.clone() };
        self.server.engine.url(&login, Some(&self.name))
    }

    pub fn exists(&self) -> bool {
        self.query("SELECT 1").is_ok()
    }

    /// Creates the database, with no table.
    pub fn create(&self) -> Result<()> {
        self.on_server(&format!("CREATE DATABASE {}", self.name))
    }

    /// Drops the database, and with it any work that the server had left to do on it.
    pub fn remove(&self) -> Result<()> {
        self.on_server(&format!("DROP DATABASE {}", self.name))
    }

    /// Does some work while the server loads files that a client sends.
    pub fn importing<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let allow = |it| self.dialect.allow_import(it).map_or(Ok(()), |sql| self.on_server(&sql));
        allow(true)?;
        let outcome = work();
        allow(false).and(outcome)
    }

    pub fn create_table(&self, table: &str, has_key: bool) -> String {
        let columns = self.shape.columns.iter().map(|column| {
            let null = if column.nullable { "NULL" } else { "NOT NULL" };
            format!("{} {} {null}", column.name, self.dialect.type_name(column.kind))
        });
        let key = self.primary_key().filter(|_| has_key);
        format!("CREATE TABLE {table} ({});", list(columns.chain(key)))
    }

    pub fn primary_key(&self) -> Option<String> {
        (!self.shape.key.is_empty()).then(|| format!("PRIMARY KEY ({})", self.shape.key.join(", ")))
    }

    pub fn create_index(&self, table: &str) -> String {
        let sql = format!("CREATE INDEX {table}_{STAMP} ON {table} ({STAMP});");
        if self.shape.has_index { sql } else { String::new() }
    }

    /// Creates the database and fills its tables, unless that has been done.
    pub fn generate(&self) -> Result<()> {
        if self.exists() {
            return Ok(());
        }
        eprintln!("Generating {} in {}", self.name, self.server.engine.name());
        let values = list(self.shape.columns.iter().map(|column| match column.kind {
            Type::Date | Type::DateTime | Type::Stamp => self.dialect.time(&column.value),
            Type::Uuid => self.dialect.uuid(&column.value),
            _ => column.value.clone(),
        }));
        self.create()?;
        self.for_each_table(|table| {
            let insert = format!("INSERT INTO {table} SELECT {values}");
            let insert = self.dialect.insert_for_each(&insert, self.shape.rows);
            format!("{} {insert}; {}", self.create_table(table, true), self.create_index(table))
        })?;
        self.settle()
    }

    /// Finishes the server's background work on the tables.
    pub fn settle(&self) -> Result<()> {
        let tables = self.shape.table_names().join(", ");
        self.dialect.settle(&tables).iter().try_for_each(|sql| self.query(sql).map(drop))
    }

    /// Has the server sum up the tables.
    pub fn fingerprint(&self) -> Result<Fingerprint> {
        let texts = self.shape.columns.iter().map(|column| {
            format!("COALESCE({}, 'NULL')", self.dialect.text(&column.name, column.kind))
        });
        // PostgreSQL takes a hundred arguments.
        let texts: Vec<_> = texts.collect();
        let parts = texts.chunks(90).map(|it| format!("CONCAT_WS('|', {})", it.join(", ")));
        let hash = format!("SUBSTR(MD5(CONCAT({})), 1, 8)", list(parts));
        let hash = self.dialect.hex_to_integer(&hash);
        let (number, middle) = (self.shape.number(), self.shape.rows / 2);
        let half = |operator: &str| {
            let sum = format!("SELECT COUNT(*), COALESCE(SUM({hash}), 0)");
            let sums =
                self.shape.table_names().into_iter().map(|table| {
                    format!("{sum} FROM {table} WHERE {number} {operator} {middle};\n")
                });
            sums.collect::<String>()
        };
        let sums = self.side_by_side(&["<=", ">"].map(half))?;
        ensure!(
            sums.lines().count() == 2 * self.shape.tables as usize,
            "expected two sums for each table"
        );
        Ok(Fingerprint(sums))
    }

    /// Fails unless each table has the source's rows, its primary key and its index.
    pub fn check(&self, source: &Fingerprint) -> Result<()> {
        let target = self.fingerprint()?;
        if let Some((held, wanted)) = target.0.lines().zip(source.0.lines()).find(|(a, b)| a != b) {
            bail!("a table's count and sum are {held}, but the source's are {wanted}");
        }
        let indexes = self.query(self.dialect.indexes())?;
        let indexes: HashSet<_> = indexes.lines().collect();
        let key = self.shape.key.first().map(|column| (*column, 1));
        for table in self.shape.table_names() {
            for (column, is_key) in
                key.into_iter().chain(self.shape.has_index.then_some((STAMP, 0)))
            {
                let index = format!("{table}\t{column}\t{is_key}");
                ensure!(indexes.contains(&*index), "{table} has no index on {column}");
            }
        }
        Ok(())
    }

    /// Runs some statements for each table, all on one connection.
    pub fn for_each_table(&self, sql: impl Fn(&str) -> String) -> Result<(Cost, String)> {
        self.script(&self.shape.table_names().iter().map(|it| sql(it) + "\n").collect::<String>())
    }

    /// Runs scripts at the same time, and returns what they print, one after another.
    pub fn side_by_side(&self, scripts: &[String]) -> Result<String> {
        std::thread::scope(|scope| {
            let lanes: Vec<_> = scripts.iter().map(|it| scope.spawn(|| self.script(it))).collect();
            lanes
                .into_iter()
                .map(|lane| Ok(lane.join().map_err(|_| anyhow!("a thread panicked"))??.1))
                .collect()
        })
    }

    /// Runs any number of statements, and returns what they took and printed.
    pub fn script(&self, sql: &str) -> Result<(Cost, String)> {
        let mut file = NamedTempFile::new()?;
        file.write_all(sql.as_bytes())?;
        measure(self.statement(&self.dialect.include(&file.path().to_string_lossy()))?)
    }

    pub fn query(&self, sql: &str) -> Result<String> {
        self.statement(sql)?.capture()
    }

    pub fn statement(&self, sql: &str) -> Result<Command> {
        self.client(Some(&self.name), sql)
    }

    fn on_server(&self, sql: &str) -> Result<()> {
        self.client(None, sql)?.capture().map(drop)
    }

    fn client(&self, database: Option<&str>, sql: &str) -> Result<Command> {
        self.server.engine.client(self.programs, &self.server.login, database, sql)
    }
}

pub fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
