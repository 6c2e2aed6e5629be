//! Runs the statements about databases, logins and permissions.

use serde_json::json;

use super::{Session, enter};
use crate::backend::{Backend, hashed, identifier, literal};
use crate::cluster::{SERVER_COLLATION, backing};
use crate::error::{Error, Result};
use crate::syntax::administration::Administration::{
    self, AllowSnapshots, BackUp, CreateDatabase, CreateLogin, DropDatabase, DropLogin,
    GiveDatabase, Grant, Kill, Restore, ShowSessions, Vacate,
};

impl Session<'_> {
    pub(super) fn administer(&mut self, statement: &Administration) -> Result<()> {
        if self.transaction.depth > 0 {
            return Err(Error::new(226, "The statement is not allowed within a transaction."));
        }
        if !self.may(statement)? {
            return Err(Error::new(15247, "User does not have permission to perform this action."));
        }
        let named = |name: &str| identifier(&backing(name));
        let backup = |name: &str| format!("stand_in_backup_{}", hashed(&backing(name)));
        let sql = match statement {
            CreateDatabase { name, collation } => {
                let collation = collation.as_deref().unwrap_or(SERVER_COLLATION);
                return self.server.cluster.create_database(&self.backend, name, collation);
            }
            AllowSnapshots(is_on) => format!("CALL sys.allow_snapshots({is_on})"),
            Vacate(name) => format!(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                 WHERE datname = {} AND pid <> pg_backend_pid()",
                literal(&backing(name))
            ),
            GiveDatabase { name, login } => {
                let database = self.server.cluster.connect(name, &self.socket)?;
                return database.run(&grant(login, "DB_OWNER", None)).map(drop);
            }
            BackUp(name) => return self.copy_database(&named(name), &backup(name)),
            Restore(name) => return self.copy_database(&backup(name), &named(name)),
            DropDatabase { name, if_exists } => {
                self.backend.run(&format!("DROP DATABASE IF EXISTS {}", backup(name)))?;
                format!(
                    "DROP DATABASE {} {}",
                    if *if_exists { "IF EXISTS" } else { "" },
                    named(name)
                )
            }
            CreateLogin { name, password } => {
                let facts = literal(&json!({ "name": name, "password": password }).to_string());
                format!("CREATE ROLE {0}; COMMENT ON ROLE {0} IS {facts}", named(name))
            }
            DropLogin(name) => format!("DROP ROLE {}", named(name)),
            Grant { user, what, schema } => grant(user, what, schema.as_deref()),
            ShowSessions(login) => format!("GRANT pg_read_all_stats TO {}", named(login)),
            Kill(id) => format!("SELECT pg_terminate_backend({id}, 5000)"),
        };
        self.backend.run(&sql).map(drop)
    }

    fn may(&self, statement: &Administration) -> Result<bool> {
        let owns =
            |database: &Backend| Ok(database.run("SELECT WHERE sys.permits('DB_OWNER', 0)")? > 0);
        match statement {
            _ if self.is_administrator() => Ok(true),
            AllowSnapshots(_) | Grant { .. } => owns(&self.backend),
            BackUp(name) | Restore(name) => {
                owns(&enter(self.server, &self.socket, &self.login, name)?.0)
            }
            _ => Ok(false),
        }
    }

    /// The copy has another id, and so another recovery fork. No other session may be in either.
    fn copy_database(&self, from: &str, to: &str) -> Result<()> {
        let facts = self.backend.value(&format!(
            "SELECT shobj_description(oid, 'pg_database') FROM pg_database
             WHERE datname = (parse_ident({}))[1]",
            literal(from)
        ))?;
        let facts = facts.ok_or(Error::new(3201, "Cannot open backup device."))?;
        self.backend.run(&format!("DROP DATABASE IF EXISTS {to}"))?;
        self.backend.run(&format!("CREATE DATABASE {to} TEMPLATE {from}"))?;
        self.backend.run(&format!("COMMENT ON DATABASE {to} IS {}", literal(&facts))).map(drop)
    }
}

fn grant(user: &str, what: &str, schema: Option<&str>) -> String {
    let scope =
        schema.map_or("0".into(), |it| format!("{}::regnamespace", literal(&identifier(it))));
    format!(
        "INSERT INTO sys.grants VALUES ({}, {}, {scope})",
        literal(&user.to_lowercase()),
        literal(what)
    )
}
