//! One SQL Server database: what it allows, its cursors and its lock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;
use rowtide_core::cursor::{Counter, Cursor, Gauge, Observation, Overlap, RowVersion};
use rowtide_core::driver::{Alteration, Design, Lock};
use rowtide_core::schema::{Catalog, Column, Table, TableKind, TableName, Type};
use rowtide_core::value::{Fit, Value};
use rowtide_core::{Error, Location, Result};
use rowtide_sql::login::answered;
use rowtide_sql::tracking::Recorder;
use rowtide_sql::{
    Connection, Database, Dialect, Engine, Pool, Statement, Watch, ddl, lock_number, session_lock,
};

use crate::catalog::{self, fetch, probe};
use crate::connect::Connector;
use crate::connection::MssqlConnection;
use crate::design::{self, literal};
use crate::limits::Limits;
use crate::location::Settings;

pub(crate) const ENGINE: &str = "mssql";
/// The schema of tables whose names give none, whatever the login's default.
pub(crate) const OWN_SCHEMA: &str = "dbo";

/// The replicas of an availability group share one id for the database, so a failover is no new source.
const DATABASE: &str = "
    SELECT CAST(SERVERPROPERTY('ServerName') AS nvarchar(256)), name, group_database_id, snapshot_isolation_state,
           CAST(DATABASEPROPERTYEX(name, 'Updateability') AS nvarchar(128))
    FROM sys.databases WHERE name = DB_NAME()";

/// SQL Server has it from 2019 on.
pub(crate) const UTF8: &str = "Latin1_General_100_BIN2_UTF8";

const COUNTER: &str = "MIN_ACTIVE_ROWVERSION(), @@DBTS";

pub(crate) struct Mssql {
    connector: Arc<Connector>,
    /// Names the database, however it is reached.
    pub identity: String,
    pub instance: String,
    pub has_snapshots: bool,
    /// The part of each table's version that a restore changes, as of the last catalog.
    pub history: Mutex<String>,
    /// Whether the server tells its lowest uncommitted rowversion. A secondary replica cannot be
    /// trusted to know the primary's.
    pub has_counter: bool,
    /// Whether a cast under [`UTF8`] has been seen to yield it.
    pub has_utf8: bool,
}

impl Mssql {
    pub async fn open(location: &Location) -> Result<Arc<Database<Self>>> {
        let connector = Arc::new(Connector::new(Settings::read(location)?)?);
        let mut first = MssqlConnection::open(&connector).await?;
        let url = &connector.settings.url;
        let database = answered(url, fetch(&mut first, DATABASE, 5)).await?;
        let counter = answered(url, probe(&mut first, &format!("SELECT {COUNTER}"), 2)).await?;
        let euro = format!("SELECT CAST(CAST(N'€' COLLATE {UTF8} AS varchar(8)) AS varbinary(8))");
        let euro = answered(url, probe(&mut first, &euro, 1)).await?;
        let database = database
            .rows()
            .next()
            .ok_or_else(|| Error::failed("the server did not describe the database"))?;
        let instance = database.get(0).to_string();
        let engine = Self {
            connector,
            identity: match database.get(2) {
                Value::Null => format!("{instance}/{}", database.get(1)),
                group => group.to_string(),
            },
            instance,
            history: Mutex::default(),
            has_snapshots: database.int(3) == Some(1),
            has_counter: database.text(4) == Some("READ_WRITE") && !counter.is_empty(),
            has_utf8: euro.values().eq([Value::Bytes("€".as_bytes())]),
        };
        Ok(Database::new(engine, Some(first)))
    }
}

#[async_trait]
impl Engine for Mssql {
    type Connection = MssqlConnection;

    async fn connect(&self) -> Result<MssqlConnection> {
        MssqlConnection::open(&self.connector).await
    }

    /// Without VIEW SERVER STATE a login sees no session but its own, and only a server that is out of
    /// reach counts as a stall.
    fn watch(&self) -> Option<Watch> {
        Some(Watch {
            patience: self.connector.settings.url.stall_timeout,
            session: "SELECT CAST(@@SPID AS bigint)",
            is_working: |id| {
                format!(
                    "SELECT 1 WHERE ISNULL(HAS_PERMS_BY_NAME(NULL, NULL, 'VIEW SERVER STATE'), 0) = 0 OR EXISTS (SELECT 1 \
                     FROM sys.dm_exec_requests WHERE session_id = {id} AND ISNULL(wait_type, '') <> 'ASYNC_NETWORK_IO')"
                )
            },
        })
    }

    async fn describe(&self, pool: &Pool<Self>) -> Result<Catalog> {
        catalog::describe(self, pool).await
    }

    async fn versions(
        &self,
        connection: &mut dyn Connection,
        tables: &[&Table],
    ) -> Result<Vec<String>> {
        catalog::versions(self, connection, tables).await
    }

    /// A view's row can change through a table other than the one that gives it its rowversion.
    fn cursor(&self, table: &Table, named: Option<&Column>, lookback: Duration) -> Option<Cursor> {
        let is_counter = |column: &&Column| column.native == "rowversion";
        let column = named.or_else(|| table.columns.iter().find(is_counter))?;
        if is_counter(&column) {
            let gauge = Gauge::Counter(column.clone());
            let cursor = Cursor { logic: Arc::new(RowVersion), gauge, is_coarse: false };
            return (self.has_counter && table.kind != TableKind::View).then_some(cursor);
        }
        let tick = match column.native.as_str() {
            "smalldatetime" => Duration::from_secs(60),
            "datetime" => Duration::from_millis(10),
            _ => Duration::from_secs(1) / 10_u32.pow(column.ty.stamp_digits()?.into()),
        };
        let logic =
            Arc::new(Overlap { tick, lookback, local: matches!(column.ty, Type::DateTime(_)) });
        // Whatever a column's digits, the clock of Windows moves in steps of milliseconds.
        Some(Cursor { logic, gauge: Gauge::Stamp(column.clone()), is_coarse: true })
    }

    /// `GETDATE()` and `GETUTCDATE()` are both common as stamps, so the earlier of the two counts.
    async fn observe(&self, pool: &Pool<Self>) -> Result<Observation> {
        let counter = if self.has_counter { COUNTER } else { "NULL, NULL" };
        let statement = Statement::new(format!("SELECT SYSDATETIMEOFFSET(), {counter}"));
        let seen = pool.fetch(statement, &[Type::Any; 3]).await?;
        let Some((Value::Zoned(now, offset), lowest, last)) = seen.values().collect_tuple() else {
            return Err(Error::failed("the server did not tell its clock"));
        };
        Ok(Observation {
            now: now.micros().try_into().unwrap_or(i64::MAX),
            oldest_open: None,
            utc_offset: i64::from(offset.min(0)) * 60_000_000,
            counter: lowest.as_position().zip(last.as_position()).map(|(oldest_open, last)| {
                Counter { oldest_open, next: last.saturating_add(1).max(oldest_open) }
            }),
        })
    }

    fn recorder(&self) -> Option<&dyn Recorder> {
        Some(self)
    }

    async fn share_snapshot(&self, _: &mut dyn Connection) -> Result<Option<String>> {
        Ok(None)
    }

    fn fit(&self, column: &Column, from: Type) -> Box<dyn Fit> {
        Box::new(Limits::new(column, from))
    }

    fn max_writers(&self) -> usize {
        usize::MAX
    }

    fn name(&self, wanted: &TableName) -> TableName {
        let schema = wanted.schema.clone().filter(|schema| schema != OWN_SCHEMA);
        TableName { schema, name: wanted.name.clone() }
    }

    fn design(&self, wanted: &Table) -> Result<Design> {
        design::design(self, wanted)
    }

    fn script(&self, alteration: Alteration<'_>) -> Vec<String> {
        let schema = match alteration {
            Alteration::Create(table) => table.name.schema.as_ref(),
            _ => None,
        };
        let create = |schema: &String| {
            let statement = format!("CREATE SCHEMA {}", self.quote(schema));
            format!("IF SCHEMA_ID({}) IS NULL EXEC({})", literal(schema), literal(&statement))
        };
        schema.map(create).into_iter().chain(ddl::statement(self, alteration)).collect()
    }

    /// The next value is the current one in a table that has never had a row, and otherwise one more.
    async fn raise_ids(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
        _: &Column,
        next: i64,
    ) -> Result<i64> {
        let name = literal(&self.table(&table.name).to_string());
        let current = format!("CAST(IDENT_CURRENT({name}) AS bigint)");
        let reseed = format!("DBCC CHECKIDENT ({name}, RESEED, {next}) WITH NO_INFOMSGS");
        if next > 0 {
            connection.run(&format!("IF {current} < {next} {reseed}")).await?;
        }
        Ok(connection.number(Statement::new(format!("SELECT {current}"))).await?.unwrap_or(1))
    }

    /// The locks belong to a transaction that writes nothing, so that one rollback frees them all.
    async fn lock(
        &self,
        pool: &Arc<Pool<Self>>,
        tables: &[TableName],
        site: &str,
    ) -> Result<Option<Box<dyn Lock>>> {
        let query = |tables: &[TableName]| {
            let each =
                |sql: &dyn Fn(usize) -> String, between| (0..tables.len()).map(sql).join(between);
            let take = |at: usize| {
                format!(
                    "EXEC @r{at} = sp_getapplock @Resource = N'rowtide {:x}', @LockMode = 'Exclusive', \
                     @LockOwner = 'Transaction', @LockTimeout = 0",
                    lock_number(&self.identity, &tables[at], site)
                )
            };
            format!(
                "DECLARE {}; {}; SELECT CASE WHEN {} THEN 1 ELSE 0 END",
                each(&|at| format!("@r{at} int"), ", "),
                each(&take, "; "),
                each(&|at| format!("@r{at} >= 0"), " AND "),
            )
        };
        let queries = tables.chunks(100).map(query).collect();
        session_lock(pool, "BEGIN TRANSACTION", queries, "ROLLBACK".into()).await
    }
}
