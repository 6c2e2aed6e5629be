//! Keys, indexes, foreign keys and checks.

use itertools::Itertools;
use serde_json::json;

use super::definition::normal_form;
use super::{Source, Translator};
use crate::backend::{hashed, identifier, literal};
use crate::catalog::{Column, Place, Table};
use crate::error::{Error, Result};
use crate::syntax::definition::{Elements, ForeignKey, IndexKind, Rule};
use crate::types::{Size, Type};

impl Translator<'_> {
    pub(super) fn rules(&mut self, table: &Table, elements: &Elements) -> Result<String> {
        let mut sql = String::new();
        // A foreign key may refer to a key of its own table that is declared after it.
        let rules = elements.rules.iter().enumerate();
        for (at, (name, rule)) in rules.sorted_by_key(|(_, it)| matches!(it.1, Rule::ForeignKey(_)))
        {
            let is_index =
                matches!(rule, Rule::Index { kind: IndexKind::Unique | IndexKind::Plain, .. });
            if let Some(name) = name.as_ref().filter(|_| !is_index && table.place == Place::User) {
                sql += &format!("CALL sys.claim_name({}, {});", literal(&table.sql), literal(name));
            }
            let unnamed = format!("{} {at} {}", table.sql, crate::cluster::now());
            let name = name.clone().unwrap_or(format!("{:.8}__{}", table.name, hashed(&unnamed)));
            sql += &match rule {
                Rule::Index { .. } => self.index(table, &name, rule)?,
                Rule::ForeignKey(key) => self.foreign_key(table, &name, key)?,
                Rule::Check(check) => {
                    let check =
                        self.within(vec![Source::of(table, "")], |it| it.condition(check))?;
                    constraint(table, &name, &format!("CHECK ({check})"))
                }
            };
        }
        Ok(sql)
    }

    fn index(&mut self, table: &Table, name: &str, rule: &Rule) -> Result<String> {
        let Rule::Index { kind, columns, filter } = rule else { unreachable!() };
        let keys = find(table, columns)?;
        for Column { name, ty, nullable, .. } in &keys {
            if !ty.is_comparable()
                || matches!(ty, Type::Text(_, Size::Max) | Type::Binary(Size::Max))
            {
                return Err(Error::new(
                    1919,
                    format!("Column '{name}' is of a type that is invalid in an index's key."),
                ));
            }
            if *nullable && *kind == IndexKind::PrimaryKey {
                return Err(Error::new(
                    8111,
                    format!("Cannot define PRIMARY KEY constraint on nullable column '{name}'."),
                ));
            }
        }
        // `Error` tells the kind of a violated index by the start of its name.
        let owner = hashed(&table.sql);
        let backing = identifier(&match kind {
            IndexKind::PrimaryKey => format!("pk {owner}"),
            IndexKind::UniqueConstraint => format!("uq {}", hashed(&format!("{owner} {name}"))),
            _ => index_name(table, name),
        });
        let unique = if *kind == IndexKind::Plain { "" } else { "UNIQUE" };
        let mut sql = format!("CREATE {unique} INDEX {backing} ON {} ({})", table.sql, list(&keys));
        sql += " NULLS NOT DISTINCT";
        if let Some(filter) = filter {
            let condition = self.within(vec![Source::of(table, "")], |it| it.condition(filter))?;
            sql += &format!(" WHERE {condition}");
        }
        let facts = json!({
            "name": name, "kind": format!("{kind:?}"), "clustered": *kind == IndexKind::PrimaryKey,
            "filter": filter.as_ref().map(|filter| format!("({})", normal_form(filter))),
        });
        Ok(format!(
            "{sql}; COMMENT ON INDEX {}.{backing} IS {};",
            table.schema,
            literal(&facts.to_string())
        ))
    }

    fn foreign_key(&mut self, table: &Table, name: &str, key: &ForeignKey) -> Result<String> {
        let is_own = Table::planned(&key.parent).sql == table.sql;
        let parent = if is_own { table.clone() } else { self.table(&key.parent, "ALTER")? };
        let (columns, referenced) =
            (find(table, &key.columns)?, find(&parent, &key.parent_columns)?);
        for (own, theirs) in columns.iter().zip(&referenced) {
            let (number, what) = match own {
                _ if own.ty.name() != theirs.ty.name() => (1778, "data type"),
                _ if own.ty.measures() != theirs.ty.measures() => (1753, "length or scale"),
                _ if own.collation != theirs.collation => (1757, "collation"),
                _ => continue,
            };
            let message = format!(
                "Column '{}' is not of the same {what} as column '{}' in '{name}'.",
                theirs.name, own.name
            );
            return Err(Error::new(number, message));
        }
        if key.actions.contains("SET NULL") && columns.iter().any(|column| !column.nullable) {
            return Err(Error::new(
                1761,
                format!("Foreign key '{name}' cannot SET NULL in a column that is not nullable."),
            ));
        }
        let (own, theirs, actions) = (list(&columns), list(&referenced), &key.actions);
        let rule = format!("FOREIGN KEY ({own}) REFERENCES {} ({theirs}){actions}", parent.sql);
        Ok(format!(
            "{} CALL sys.check_cascades({});",
            constraint(table, name, &rule),
            literal(name)
        ))
    }
}

/// What PostgreSQL calls an index that is no constraint.
pub(super) fn index_name(table: &Table, name: &str) -> String {
    format!("ix {}", hashed(&format!("{} {}", hashed(&table.sql), name.to_lowercase())))
}

fn constraint(table: &Table, name: &str, rule: &str) -> String {
    let (table, facts) = (&table.sql, literal(&json!({ "name": name }).to_string()));
    let name = identifier(name);
    format!(
        "ALTER TABLE {table} ADD CONSTRAINT {name} {rule};
         COMMENT ON CONSTRAINT {name} ON {table} IS {facts};"
    )
}

fn find<'a>(table: &'a Table, names: &[String]) -> Result<Vec<&'a Column>> {
    names.iter().map(|name| table.column(name)).collect()
}

fn list(columns: &[&Column]) -> String {
    columns.iter().map(|column| identifier(&column.name)).join(", ")
}
