//! Finds tables and their columns. What PostgreSQL cannot know of them is kept in its comments, as
//! JSON, which the views of `prelude/catalog.sql` read too.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::backend::{Backend, folded, identifier, literal};
use crate::cluster::SERVER_COLLATION;
use crate::error::{Error, Result};
use crate::syntax::words::Path;
use crate::types::{Charset, Type};

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub nullable: bool,
    pub origin: Origin,
    pub collation: Option<String>,
}

/// Where the values of a column come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Stored,
    Identity,
    Computed,
}

#[derive(Debug, Clone)]
pub struct Table {
    pub id: u32,
    pub name: String,
    /// Its name in PostgreSQL, and that of its schema.
    pub sql: String,
    pub schema: String,
    pub place: Place,
    pub columns: Vec<Column>,
    /// The first column of each index.
    pub leading: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    User,
    Temporary,
    System,
}

impl Column {
    /// A column of a result.
    pub fn computed(name: &str, ty: Type) -> Self {
        Self { name: name.into(), ty, nullable: true, origin: Origin::Computed, collation: None }
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.to_lowercase() == name.to_lowercase()
    }

    /// The statement that records it, with `more` for the catalog's views.
    pub fn comment(&self, table: &str, mut more: Json) -> String {
        let (max_length, precision, scale) = self.ty.measures();
        let facts = json!({
            "name": self.name, "declared": self.ty.to_string(), "type": self.ty.name(),
            "max_length": max_length, "precision": precision, "scale": scale,
            "collation": self.collation, "origin": format!("{:?}", self.origin),
        });
        for (key, fact) in facts.as_object().into_iter().flatten() {
            if more[key].is_null() {
                more[key] = fact.clone();
            }
        }
        let name = identifier(&self.name);
        format!("COMMENT ON COLUMN {table}.{name} IS {};", literal(&more.to_string()))
    }

    fn from_comment(comment: &str, nullable: bool) -> Result<Self> {
        let facts: Json = serde_json::from_str(comment).unwrap_or_default();
        let fact = |key: &str| facts[key].as_str().unwrap_or_default();
        Ok(Self {
            name: fact("name").into(),
            ty: Type::parse(fact("declared"), 1, Charset::of(fact("collation")))?,
            nullable,
            origin: match fact("origin") {
                "Identity" => Origin::Identity,
                "Computed" => Origin::Computed,
                _ => Origin::Stored,
            },
            collation: facts["collation"].as_str().map(str::to_owned),
        })
    }
}

impl Table {
    /// A table that is yet to be created.
    pub fn planned(path: &Path) -> Self {
        let (place, schema) = match folded(path.schema()).as_str() {
            _ if path.is_temporary() => (Place::Temporary, "pg_temp"),
            "sys" => (Place::System, "sys"),
            "dbo" if folded(path.name()) == "sysobjects" => (Place::System, "sys"),
            _ => (Place::User, path.schema()),
        };
        let schema = identifier(schema);
        let sql = format!("{schema}.{}", identifier(path.name()));
        Self {
            id: 0,
            name: path.name().into(),
            sql,
            schema,
            place,
            columns: Vec::new(),
            leading: Vec::new(),
        }
    }

    pub fn find(backend: &Backend, path: &Path) -> Result<Self> {
        let mut table = Self::planned(path);
        for row in backend.rows(&format!("SELECT * FROM sys.describe({})", literal(&table.sql)))? {
            let [id, spelling, name, storage, nullable, leads_index, comment] =
                std::array::from_fn(|at| row.get(at).unwrap_or_default());
            table.name = if spelling.is_empty() { table.name } else { spelling.into() };
            table.id = id.parse().unwrap_or_default();
            table.leading.extend((leads_index == "t").then(|| name.into()));
            table.columns.push(match comment {
                "" => Column::computed(name, system_type(storage)),
                _ => Column::from_comment(comment, nullable == "t")?,
            });
        }
        match (table.id, table.place) {
            (0, Place::System) => Err(Error::not_modelled(path)),
            (0, _) => Err(Error::new(208, format!("Invalid object name '{path}'."))),
            _ => Ok(table),
        }
    }

    pub fn column(&self, name: &str) -> Result<&Column> {
        let found = self.columns.iter().find(|column| column.is_named(name));
        found.ok_or_else(|| Error::new(207, format!("Invalid column name '{name}'.")))
    }

    /// What to select its rows from.
    pub fn rows(&self) -> String {
        if self.place != Place::System {
            return self.sql.clone();
        }
        let mut held = self.columns.iter().map(|column| {
            let (name, storage) = (identifier(&column.name), column.ty.storage());
            match column.ty {
                Type::Bit => format!("{name}::int::{storage} AS {name}"),
                Type::Text(..) => {
                    format!("{name}::{storage} COLLATE sys.{SERVER_COLLATION} AS {name}")
                }
                _ => format!("{name}::{storage} AS {name}"),
            }
        });
        format!("(SELECT {} FROM {})", held.join(", "), self.sql)
    }
}

/// The columns of the catalog's own views have no comments.
fn system_type(storage: &str) -> Type {
    match storage {
        "bool" => Type::Bit,
        "tinyint" => Type::Int(1),
        "int2" => Type::Int(2),
        "int4" | "oid" => Type::INT,
        "int8" => Type::BIGINT,
        "datetime" => Type::DateTime,
        "uniqueidentifier" => Type::Guid,
        _ => Type::NVARCHAR,
    }
}
