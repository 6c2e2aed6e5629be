//! The PostgreSQL server behind the stand-in. Each database is one of its databases, copied from a
//! template that holds the prelude, and each login is one of its roles.

use std::net::TcpStream;
use std::time::SystemTime;

use serde_json::json;
use tokio_postgres::Config;

use crate::backend::{Backend, folded, hashed, identifier, literal};
use crate::error::{Error, Result};

/// The collation of a server that was installed with its defaults, and so of `tempdb`.
pub const SERVER_COLLATION: &str = "SQL_Latin1_General_CP1_CI_AS";

const PRELUDE: &str = concat!(
    include_str!("../prelude/values.sql"),
    include_str!("../prelude/time.sql"),
    include_str!("../prelude/catalog.sql"),
    include_str!("../prelude/tables.sql"),
    include_str!("../prelude/concurrency.sql"),
);

/// The superuser that sessions connect as.
const ACCOUNT: &str = "rowtide_stand_in";

/// Without the check, a backend that waits for a lock would outlive its session.
const OPTIONS: &str = "-c client_connection_check_interval=100 -c client_min_messages=error \
                       -c standard_conforming_strings=on -c synchronous_commit=off -c jit=off \
                       -c DateStyle=ISO,MDY";

pub struct Cluster {
    config: Config,
    template: String,
    pub trace: bool,
}

/// The name in PostgreSQL of a database or a login, apart from those that other tests make there.
pub fn backing(name: &str) -> String {
    folded(&format!("mssql_{name}"))
}

impl Cluster {
    /// Creates the account, the template and `master`, unless an earlier run has.
    pub fn prepare(url: &str, trace: bool) -> Result<Self> {
        let mut config: Config = url.parse()?;
        let superuser = Backend::connect(&config, None, false)?;
        let has = |what: &str, column: &str, name: &str| {
            superuser.run(&format!("SELECT FROM {what} WHERE {column} = '{name}'")).map(|n| n > 0)
        };
        superuser.run("SELECT pg_advisory_lock(hashtext('rowtide stand-in'))")?;
        if !has("pg_roles", "rolname", ACCOUNT)? {
            // An unoptimised client would spend most of each login on hashing the password.
            let password = String::from_utf8_lossy(config.get_password().unwrap_or_default());
            superuser.run(&format!(
                "SELECT set_config(name, '16', false) FROM pg_settings
                 WHERE name = 'scram_iterations';
                 CREATE ROLE {ACCOUNT} SUPERUSER LOGIN PASSWORD {}",
                literal(&password)
            ))?;
        }
        config.user(ACCOUNT).options(OPTIONS);

        let template = format!("stand_in_{}", hashed(PRELUDE));
        if !has("pg_database", "datname", &template)? {
            superuser.run("DROP DATABASE IF EXISTS stand_in_draft WITH (FORCE)")?;
            superuser.run("CREATE DATABASE stand_in_draft TEMPLATE template0 ENCODING 'UTF8'")?;
            Backend::connect(config.clone().dbname("stand_in_draft"), None, false)?.run(PRELUDE)?;
            superuser.run(&format!("ALTER DATABASE stand_in_draft RENAME TO {template}"))?;
            superuser
                .run(&format!("DROP DATABASE IF EXISTS {} WITH (FORCE)", backing("master")))?;
        }
        let cluster = Self { config, template, trace };
        if !has("pg_database", "datname", &backing("master"))? {
            cluster.create_database(&superuser, "master", SERVER_COLLATION)?;
        }
        Ok(cluster)
    }

    pub fn create_database(&self, backend: &Backend, name: &str, collation: &str) -> Result<()> {
        let database = identifier(&backing(name));
        backend.run(&format!("CREATE DATABASE {database} TEMPLATE {}", self.template))?;
        let facts = json!({ "name": name, "collation": collation, "created": now() });
        backend
            .run(&format!("COMMENT ON DATABASE {database} IS {}", literal(&facts.to_string())))?;
        Ok(())
    }

    /// Connects as a superuser, for the client on `peer`.
    pub fn connect(&self, database: &str, peer: &TcpStream) -> Result<Backend> {
        let mut config = self.config.clone();
        config.dbname(backing(database));
        Backend::connect(&config, Some(peer.try_clone()?), self.trace)
            .map_err(|error| if error.number == 911 { cannot_open(database) } else { error })
    }
}

/// The time in ticks of 100 ns since 0001-01-01.
pub fn now() -> u128 {
    const SECONDS_TO_1970: u128 = 62_135_596_800;
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() / 100
        + SECONDS_TO_1970 * 10_000_000
}

pub fn cannot_open(database: &str) -> Error {
    let message = format!("Cannot open database \"{database}\" requested by the login.");
    Error::new(4060, message + " The login failed.")
}
