//! Parses the statements about databases, logins and permissions.

use sqlparser::parser::Parser;

use super::string;
use super::words::{Path, Words};
use crate::error::{Error, Result};

pub enum Administration {
    CreateDatabase {
        name: String,
        collation: Option<String>,
    },
    /// `name` is `None` for the current database.
    SetOption {
        name: Option<String>,
        option: &'static str,
        is_on: bool,
    },
    /// Ends the sessions of a database, as `SINGLE_USER WITH ROLLBACK IMMEDIATE` does.
    Vacate(String),
    DropDatabase {
        name: String,
        if_exists: bool,
    },
    CreateLogin {
        name: String,
        password: String,
    },
    DropLogin(String),
    CreateUser(String),
    /// A role or a permission in the current database, or on the server.
    Grant {
        user: String,
        what: String,
    },
    GrantOn {
        user: String,
        permissions: Vec<&'static str>,
        object: Securable,
    },
    GiveDatabase {
        name: String,
        login: String,
    },
    Kill(u64),
}

pub enum Securable {
    Schema(String),
    Table(Path),
}

pub(super) fn parse(parser: &mut Parser) -> Result<Option<Administration>> {
    const OPENINGS: &[&str] = &[
        "CREATE DATABASE",
        "ALTER DATABASE",
        "DROP DATABASE",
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
            Administration::CreateUser(name)
        }
        "ALTER ROLE" => {
            let what = parser.name()?.to_lowercase();
            parser.need("ADD MEMBER")?;
            Administration::Grant { what, user: parser.name()? }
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
    let name = (!parser.eat("CURRENT")).then(|| parser.name()).transpose()?;
    parser.need("SET")?;
    if let Some(name) = &name
        && parser.eat("SINGLE_USER WITH ROLLBACK IMMEDIATE")
    {
        return Ok(Administration::Vacate(name.clone()));
    }
    let option = parser.need_one_of(&["ALLOW_SNAPSHOT_ISOLATION", "READ_COMMITTED_SNAPSHOT"])?;
    let is_on = parser.switch()?;
    if option == "READ_COMMITTED_SNAPSHOT" {
        parser.eat("WITH ROLLBACK IMMEDIATE");
    }
    Ok(Administration::SetOption { name, option, is_on })
}

fn grant(parser: &mut Parser) -> Result<Administration> {
    const WIDE: &[&str] =
        &["VIEW DEFINITION", "VIEW SERVER STATE", "VIEW DATABASE STATE", "VIEW ANY DEFINITION"];
    if let Some(what) = parser.one_of(WIDE) {
        parser.need("TO")?;
        return Ok(Administration::Grant { what: what.into(), user: parser.name()? });
    }
    let permissions =
        parser.list(|it| it.need_one_of(&["SELECT", "INSERT", "UPDATE", "DELETE"]))?;
    parser.need("ON")?;
    let object = match parser.after("SCHEMA ::", Words::name)? {
        Some(schema) => Securable::Schema(schema),
        None => Securable::Table(parser.path()?),
    };
    parser.need("TO")?;
    Ok(Administration::GrantOn { permissions, object, user: parser.name()? })
}
