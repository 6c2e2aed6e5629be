//! One MySQL or MariaDB database: what its server can do, its cursor and its lock.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;
use rowtide_core::cursor::{Cursor, Gauge, Observation, Overlap};
use rowtide_core::driver::{Alteration, Design, Lock};
use rowtide_core::schema::{Catalog, Column, Initial, Table, TableKind, TableName, Type, Upkeep};
use rowtide_core::value::{Fit, Value};
use rowtide_core::{Error, Location, Result};
use rowtide_sql::catalog::{rows, texts};
use rowtide_sql::login::answered;
use rowtide_sql::tracking::Recorder;
use rowtide_sql::{
    Connection, Database, Dialect, Engine, LOCK_LEASE, Pool, Statement, Watch, ddl, fetch_all,
    lock_number, session_lock,
};
use tokio::sync::OnceCell;

use crate::connect::{Connector, IDLE_SECONDS};
use crate::connection::MysqlConnection;
use crate::{catalog, design, types};

pub(crate) const ENGINE: &str = "mysql";

/// MariaDB has no id of its own, so it goes by where it runs. It skips comments for MySQL 5.7.
const SERVER: &str = "
    SELECT @@version, DATABASE(), CAST(@@lower_case_table_names AS CHAR), CONCAT(@@hostname, ':', @@port, @@datadir),
           CAST(@@server_id AS CHAR), CONCAT('' /*!50700 , @@server_uuid */)";

/// Seconds for which a statement has been running or waiting. Others' show only with PROCESS.
const STATEMENTS: &str = "SELECT MAX(TIME) + 1 FROM information_schema.PROCESSLIST
    WHERE COMMAND IN ('Query', 'Execute') AND ID <> CONNECTION_ID()";

/// The same for open transactions. Reading them needs PROCESS, and they come in the system's zone.
const TRANSACTIONS: &str =
    "SELECT TIMESTAMPDIFF(SECOND, CONVERT_TZ(MIN(trx_started), 'SYSTEM', '+00:00'), NOW()) + 1
    FROM information_schema.INNODB_TRX";

pub(crate) struct Mysql {
    connector: Connector,
    pub is_mariadb: bool,
    /// Those that the server has. Only a target needs them.
    collations: HashSet<String>,
    folds_names: bool,
    pub database: String,
    /// Names the server, however it is reached.
    pub identity: String,
    /// Tells it from a clone.
    pub instance: String,
    /// Tells it from the other servers that it replicates with.
    pub server_id: String,
    sees_transactions: OnceCell<bool>,
}

impl Mysql {
    pub async fn open(location: &Location, is_target: bool) -> Result<Arc<Database<Self>>> {
        let connector = Connector::new(location.server()?, is_target)?;
        let mut first = connector.connect().await?;
        let collations =
            format!("SELECT COLLATION_NAME FROM information_schema.COLLATIONS WHERE {is_target}");
        let queries = [(SERVER, &texts::<6>()[..]), (&collations, &texts::<1>())];
        let [server, collations] = answered(&connector.url, fetch_all(&mut first, queries)).await?;
        let [version, database, folding, instance, server_id, uuid] =
            rows(&server).next().unwrap_or_default();
        let is_mariadb = version.contains("MariaDB");
        let identity = if is_mariadb { instance } else { uuid }.into();
        let collations = rows(&collations).map(|[name]| name.into()).collect();
        let engine = Self {
            connector,
            is_mariadb,
            collations,
            folds_names: folding == "1",
            database: database.into(),
            identity,
            instance: instance.into(),
            server_id: server_id.into(),
            sees_transactions: OnceCell::new(),
        };
        Ok(Database::new(engine, Some(first)))
    }

    /// The collation that takes the fewest strings for equal.
    pub fn collation(&self) -> &'static str {
        let unpadded = ["utf8mb4_nopad_bin", "utf8mb4_0900_bin"];
        unpadded.into_iter().find(|name| self.has_collation(name)).unwrap_or("utf8mb4_bin")
    }

    /// MariaDB lists those that serve several character sets without the name of one.
    pub fn has_collation(&self, name: &str) -> bool {
        let short = name.split_once('_').unwrap_or_default().1;
        self.collations.contains(name) || self.collations.contains(short)
    }
}

#[async_trait]
impl Engine for Mysql {
    type Connection = MysqlConnection;

    async fn connect(&self) -> Result<MysqlConnection> {
        self.connector.connect().await
    }

    fn watch(&self) -> Option<Watch> {
        Some(Watch {
            patience: self.connector.url.stall_timeout,
            session: "SELECT CAST(CONNECTION_ID() AS SIGNED)",
            is_working: |id| {
                format!(
                    "SELECT CAST(1 AS SIGNED) FROM information_schema.PROCESSLIST WHERE ID = {id} AND COMMAND <> 'Sleep' \
                     AND IFNULL(STATE, '') NOT IN ('Sending to client', 'Receiving from client', 'Writing to net', 'Reading from net')"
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

    /// A column with a constant default would give a row that is inserted anew its old stamp. A
    /// view's row can change through a table other than the one that gives it its stamp.
    fn cursor(&self, table: &Table, named: Option<&Column>, lookback: Duration) -> Option<Cursor> {
        let kept = table.columns.iter().filter(|column| {
            table.kind != TableKind::View
                && column.upkeep == Upkeep::Stamp
                && (column.default == Some(Initial::Now)
                    || column.default.is_none() && column.nullable)
        });
        let best = kept.max_by_key(|it| {
            (it.default.is_some(), it.ty.stamp_digits(), matches!(it.ty, Type::Instant(_)))
        });
        let column = named.or(best)?;
        let digits = column.ty.stamp_digits()?;
        let tick = Duration::from_secs(1) / 10_u32.pow(digits.into());
        let logic =
            Arc::new(Overlap { tick, lookback, local: matches!(column.ty, Type::DateTime(_)) });
        Some(Cursor { logic, gauge: Gauge::Stamp(column.clone()), is_coarse: digits < 6 })
    }

    async fn observe(&self, pool: &Pool<Self>) -> Result<Observation> {
        let probe = async || {
            let mut connection = pool.take().await?;
            let outcome =
                connection.run("SELECT 1 FROM information_schema.INNODB_TRX LIMIT 1").await;
            pool.give(connection);
            outcome
                .map(|()| true)
                .or_else(|error| if error.is_transient() { Err(error) } else { Ok(false) })
        };
        let transactions = if *self.sees_transactions.get_or_try_init(probe).await? {
            TRANSACTIONS
        } else {
            "SELECT NULL"
        };
        let sql = format!(
            "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', NOW(6)),
                    TIMESTAMPDIFF(MICROSECOND, NOW(), CONVERT_TZ(NOW(), '+00:00', @@global.time_zone)),
                    CAST(({STATEMENTS}) AS SIGNED), CAST(({transactions}) AS SIGNED)"
        );
        let seen = pool.fetch(Statement::new(sql), &[Type::BIGINT; 4]).await?;
        let observation = seen.rows().next().and_then(|row| {
            let now = row.int(0)?;
            let oldest_open = row.int(2).max(row.int(3)).map(|age| now - age.max(0) * 1_000_000);
            Some(Observation {
                now,
                oldest_open,
                utc_offset: row.int(1).unwrap_or_default(),
                counter: None,
            })
        });
        observation.ok_or_else(|| Error::failed("the server did not tell its clock"))
    }

    fn recorder(&self) -> Option<&dyn Recorder> {
        Some(self)
    }

    async fn share_snapshot(&self, _: &mut dyn Connection) -> Result<Option<String>> {
        Ok(None)
    }

    fn fit(&self, column: &Column, from: Type) -> Box<dyn Fit> {
        Box::new(types::Limits::new(column, from))
    }

    fn max_writers(&self) -> usize {
        usize::MAX
    }

    fn name(&self, wanted: &TableName) -> TableName {
        let flat = ddl::flat_name(wanted);
        if self.folds_names { flat.name.to_lowercase().as_str().into() } else { flat }
    }

    fn design(&self, wanted: &Table) -> Result<Design> {
        design::design(self, wanted)
    }

    fn script(&self, alteration: Alteration<'_>) -> Vec<String> {
        let options = if let Alteration::Create(_) | Alteration::CreateIndexed(..) = alteration {
            " ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARSET = utf8mb4"
        } else {
            ""
        };
        ddl::statement(self, alteration).map(|statement| statement + options).into_iter().collect()
    }

    /// `ALTER TABLE` would wait for every open transaction, hold up all others meanwhile, and make the
    /// table's readers compare it. An update that is rolled back moves the counter too, if there is a row.
    async fn raise_ids(
        &self,
        connection: &mut dyn Connection,
        table: &Table,
        column: &Column,
        next: i64,
    ) -> Result<i64> {
        const COUNTER: &str = "SELECT CAST(AUTO_INCREMENT AS SIGNED) FROM information_schema.TABLES \
            WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = ?";
        let (name, id) = (self.table(&table.name), self.quote(&column.name));
        let steps = [
            "/*!80003 SET information_schema_stats_expiry = 0 */ /*M! DO 0 */".into(),
            format!(
                "SET foreign_key_checks = 0; START TRANSACTION; UPDATE {name} SET {id} = {} ORDER BY {id} DESC LIMIT 1; \
                 ROLLBACK; SET foreign_key_checks = 1",
                next - 1
            ),
            format!("ALTER TABLE {name} AUTO_INCREMENT = {next}"),
        ];
        let mut current = 0;
        for step in steps {
            connection.run(&step).await?;
            let counter = Statement::new(COUNTER).with(Value::Text(&table.name.name));
            current = connection.number(counter).await?.unwrap_or(1);
            if current >= next {
                break;
            }
        }
        Ok(current)
    }

    /// `AND` stops at the first lock that is taken.
    async fn lock(
        &self,
        pool: &Arc<Pool<Self>>,
        tables: &[TableName],
        site: &str,
    ) -> Result<Option<Box<dyn Lock>>> {
        let get = |table| {
            format!("GET_LOCK('rowtide {:x}', 0)", lock_number(&self.database, table, site))
        };
        let queries = tables
            .chunks(200)
            .map(|tables| format!("SELECT {}", tables.iter().map(get).join(" AND ")));
        let lease = format!("SET wait_timeout = {LOCK_LEASE}");
        let release = format!("DO RELEASE_ALL_LOCKS(); SET wait_timeout = {IDLE_SECONDS}");
        session_lock(pool, &lease, queries.collect(), release).await
    }
}
