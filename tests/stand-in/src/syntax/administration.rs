//! Parses the statements about databases, logins and permissions.

use sqlparser::parser::Parser;

use super::string;
use super::words::Words;
use crate::error::{Error, Result};

pub enum Administration {
    CreateDatabase {
        name: String,
        collation: Option<String>,
    },
    /// For the current database.
    AllowSnapshots(bool),
    /// Ends the sessions of a database, as `SINGLE_USER WITH ROLLBACK IMMEDIATE` does.
    Vacate(String),
    GiveDatabase {
        name: String,
        login: String,
    },
    /// A database has one backup, whatever file is named.
    BackUp(String),
    Restore(String),
    DropDatabase {
        name: String,
        if_exists: bool,
    },
    CreateLogin {
        name: String,
        password: String,
    },
    DropLogin(String),
    /// `what` is `CONNECT`, a role or a permission, in a schema or in all the current database.
    Grant {
        user: String,
        what: String,
        schema: Option<String>,
    },
    /// `VIEW SERVER STATE`, for a login.
    ShowSessions(String),
    Kill(u64),
}

pub(super) fn parse(parser: &mut Parser) -> Result<Option<Administration>> {
    const OPENINGS: &[&str] = &[
        "CREATE DATABASE",
        "ALTER DATABASE",
        "DROP DATABASE",
        "BACKUP DATABASE",
        "RESTORE DATABASE",
        "CREATE LOGIN",
        "DROP LOGIN",
        "CREATE USER",
        "ALTER ROLE",
        "ALTER AUTHORIZATION ON DATABASE ::",
        "GRANT",
        "KILL",
    ];
    let Some(opening) = parser.one_of(OPENINGS) else { return Ok(None) };
    Ok(Some(match opening {
        "CREATE DATABASE" => Administration::CreateDatabase {
            name: parser.name()?,
            collation: parser.after("COLLATE", Words::name)?,
        },
        "ALTER DATABASE" => alter_database(parser)?,
        "DROP DATABASE" => {
            let if_exists = parser.eat("IF EXISTS");
            Administration::DropDatabase { name: parser.name()?, if_exists }
        }
        "BACKUP DATABASE" | "RESTORE DATABASE" => {
            let (name, is_backup) = (parser.name()?, opening.starts_with("BACKUP"));
            parser.need(if is_backup { "TO DISK =" } else { "FROM DISK =" })?;
            string(parser)?;
            parser.eat("WITH REPLACE");
            if is_backup { Administration::BackUp(name) } else { Administration::Restore(name) }
        }
        "CREATE LOGIN" => {
            let name = parser.name()?;
            parser.need("WITH PASSWORD =")?;
            let password = string(parser)?;
            parser.eat(", CHECK_POLICY = OFF");
            Administration::CreateLogin { name, password }
        }
        "DROP LOGIN" => Administration::DropLogin(parser.name()?),
        "CREATE USER" => {
            let name = parser.name()?;
            if parser.after("FOR LOGIN", Words::name)?.is_some_and(|login| login != name) {
                return Err(Error::not_modelled("a user whose name is not that of its login"));
            }
            Administration::Grant { user: name, what: "CONNECT".into(), schema: None }
        }
        "ALTER ROLE" => {
            let what = parser.name()?.to_uppercase();
            parser.need("ADD MEMBER")?;
            Administration::Grant { what, user: parser.name()?, schema: None }
        }
        "GRANT" => grant(parser)?,
        "KILL" => Administration::Kill(parser.parse_literal_uint()?),
        _ => {
            let name = parser.name()?;
            parser.need("TO")?;
            Administration::GiveDatabase { name, login: parser.name()? }
        }
    }))
}

fn alter_database(parser: &mut Parser) -> Result<Administration> {
    if parser.eat("CURRENT SET ALLOW_SNAPSHOT_ISOLATION") {
        return parser.switch().map(Administration::AllowSnapshots);
    }
    match parser.name() {
        Ok(name) if parser.eat("SET SINGLE_USER WITH ROLLBACK IMMEDIATE") => {
            Ok(Administration::Vacate(name))
        }
        _ => Err(Error::not_modelled("that ALTER DATABASE")),
    }
}

fn grant(parser: &mut Parser) -> Result<Administration> {
    if parser.eat("VIEW SERVER STATE TO") {
        return parser.name().map(Administration::ShowSessions);
    }
    let what =
        parser.one_of(&["SELECT", "VIEW DEFINITION"]).ok_or(Error::not_modelled("that GRANT"))?;
    let schema = parser.after("ON SCHEMA ::", Words::name)?;
    parser.need("TO")?;
    Ok(Administration::Grant { what: what.into(), schema, user: parser.name()? })
}
