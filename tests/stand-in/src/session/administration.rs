//! Runs the statements about databases, logins and permissions.

use serde_json::json;

use super::Session;
use crate::backend::{identifier, literal};
use crate::catalog::Table;
use crate::cluster::{SERVER_COLLATION, backing};
use crate::error::{Error, Result};
use crate::syntax::administration::Administration::{
    self, CreateDatabase, CreateLogin, CreateUser, DropDatabase, DropLogin, GiveDatabase, Grant,
    GrantOn, Kill, SetOption, Vacate,
};
use crate::syntax::administration::Securable;

impl Session<'_> {
    pub(super) fn administer(&mut self, statement: &Administration) -> Result<()> {
        if self.transaction.depth > 0 {
            return Err(Error::new(226, "The statement is not allowed within a transaction."));
        }
        let is_local =
            matches!(statement, CreateUser(_) | Grant { .. } | GrantOn { .. } | SetOption { .. });
        let is_owner =
            || self.backend.run("SELECT WHERE sys.permits('DB_OWNER', 0)").map(|n| n > 0);
        if !(self.is_administrator() || is_local && is_owner()?) {
            return Err(Error::new(15247, "User does not have permission to perform this action."));
        }
        let named = |name: &str| identifier(&backing(name));
        let sql = match statement {
            CreateDatabase { name, collation } => {
                let collation = collation.as_deref().unwrap_or(SERVER_COLLATION);
                return self.server.cluster.create_database(&self.backend, name, collation);
            }
            SetOption { name, option, is_on } => {
                let name =
                    name.as_ref().map_or("current_database()".into(), |it| literal(&backing(it)));
                format!("CALL sys.set_option({name}, '{option}', {is_on})")
            }
            Vacate(name) => format!(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                 WHERE datname = {} AND pid <> pg_backend_pid()",
                literal(&backing(name))
            ),
            DropDatabase { name, if_exists } => {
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
            CreateUser(user) => grant(user, "CONNECT", "0"),
            Grant { user, what } => grant(user, what, "0"),
            GrantOn { user, permissions, object } => {
                let id = match object {
                    Securable::Schema(name) => {
                        format!("{}::regnamespace", literal(&identifier(name)))
                    }
                    Securable::Table(path) => Table::find(&self.backend, path)?.id.to_string(),
                };
                permissions.iter().map(|what| grant(user, what, &id)).collect()
            }
            GiveDatabase { name, login } => {
                let database = self.server.cluster.connect(name, &self.socket)?;
                return database.run(&grant(login, "DB_OWNER", "0")).map(drop);
            }
            Kill(id) => format!("SELECT pg_terminate_backend({id}, 5000)"),
        };
        self.backend.run(&sql).map(drop)
    }
}

fn grant(user: &str, what: &str, object: &str) -> String {
    let (user, what) = (literal(&user.to_lowercase()), literal(&what.to_uppercase()));
    format!("INSERT INTO sys.grants VALUES ({user}, {what}, {object});")
}
