//! INSERT, UPDATE and DELETE.

use itertools::Itertools;
use sqlparser::ast::{
    AssignmentTarget, Delete, Expr, FromTable, JoinConstraint, JoinOperator, SetExpr, TableFactor,
    TableWithJoins, Update, UpdateTableFromKind,
};

use super::Translator;
use super::query::clause;
use crate::backend::{folded, identifier, literal};
use crate::catalog::{Column, Origin, Table};
use crate::error::{Error, Result};
use crate::syntax::Insert;
use crate::syntax::words::Path;
use crate::types::Type;

const MAX_ROWS: usize = 1000;

/// The table that a statement changes, and what narrows its rows.
struct Target {
    table: Table,
    sql: String,
    others: Vec<String>,
    conditions: Vec<String>,
}

impl Translator<'_> {
    /// `open_identity` is the table for which `IDENTITY_INSERT` is on.
    pub fn insert(&mut self, insert: &Insert, open_identity: Option<u32>) -> Result<String> {
        let table = self.table(&insert.table, "INSERT")?;
        let is_open = open_identity == Some(table.id);
        let rows = self.query(&insert.rows)?;
        if matches!(&*insert.rows.body, SetExpr::Values(values) if values.rows.len() > MAX_ROWS) {
            return Err(Error::new(10738, "An INSERT takes at most 1000 row values."));
        }
        let columns: Vec<_> = match &insert.columns {
            Some(names) => names.iter().map(|name| table.column(name)).try_collect()?,
            None => table.columns.iter().filter(|it| it.origin == Origin::Stored).collect(),
        };
        let identity = table.columns.iter().find(|column| column.origin == Origin::Identity);
        let gives_identity = columns.iter().any(|column| column.origin == Origin::Identity);
        let refusal = match insert.columns {
            None if identity.is_some() && rows.columns.len() == columns.len() + 1 => {
                Some((8101, "An explicit identity needs a column list and IDENTITY_INSERT ON"))
            }
            _ if rows.columns.len() != columns.len() => {
                Some((213, "The number of supplied values does not match the columns"))
            }
            _ if gives_identity && !is_open => {
                Some((544, "Cannot insert an explicit identity when IDENTITY_INSERT is set to OFF"))
            }
            _ if is_open && !gives_identity => {
                Some((545, "An explicit identity must be given when IDENTITY_INSERT is set to ON"))
            }
            _ => None,
        };
        if let Some((number, why)) = refusal {
            return Err(Error::new(number, format!("{why}, in table '{}'.", table.name)));
        }
        let values = rows.map(|at, value| match columns[at] {
            column if column.origin == Origin::Computed => Err(unmodifiable(column)),
            column if column.ty == Type::RowVersion && value.ty != Type::Null => {
                Err(Error::new(273, "Cannot insert an explicit value into a timestamp column."))
            }
            column => value.store(column.ty),
        })?;
        let names = columns.iter().map(|column| identifier(&column.name)).join(", ");
        let advance = if is_open { advance_identity(&table) } else { String::new() };
        Ok(format!("INSERT INTO {} ({names}) {values}; {advance}", table.sql))
    }

    pub fn update(&mut self, update: &Update) -> Result<String> {
        let from = match &update.from {
            _ if update.output.is_some() => return Err(Error::not_modelled("OUTPUT")),
            _ if update.returning.is_some() || update.limit.is_some() => {
                return Err(Error::syntax(update));
            }
            Some(UpdateTableFromKind::BeforeSet(_)) => return Err(Error::syntax("FROM")),
            Some(UpdateTableFromKind::AfterSet(from)) => from.as_slice(),
            None => &[],
        };
        self.within(Vec::new(), |this| {
            let target = this.target(&bare(&update.table)?, from, update.selection.as_ref())?;
            this.touch(&target.table, "UPDATE");
            let mut assignments = Vec::new();
            for assignment in &update.assignments {
                let AssignmentTarget::ColumnName(name) = &assignment.target else {
                    return Err(Error::syntax(assignment));
                };
                let column = target.table.column(Path::of(name)?.name())?;
                if column.origin != Origin::Stored || column.ty == Type::RowVersion {
                    return Err(unmodifiable(column));
                }
                let value = this.scalar(&assignment.value)?.store(column.ty)?;
                assignments.push(format!("{} = {}", identifier(&column.name), value.sql));
            }
            Ok(format!(
                "UPDATE {} SET {}{}",
                target.sql,
                assignments.join(", "),
                target.narrowing("FROM")
            ))
        })
    }

    pub fn delete(&mut self, delete: &Delete) -> Result<String> {
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
        let (path, from) = match (delete.tables.as_slice(), from.as_slice()) {
            _ if delete.output.is_some() => return Err(Error::not_modelled("OUTPUT")),
            _ if delete.using.is_some() || delete.returning.is_some() || delete.limit.is_some() => {
                return Err(Error::syntax(delete));
            }
            ([], [only]) => (bare(only)?, &[][..]),
            ([name], from) => (Path::of(name)?, from),
            _ => return Err(Error::syntax(delete)),
        };
        let target =
            self.within(Vec::new(), |it| it.target(&path, from, delete.selection.as_ref()))?;
        self.touch(&target.table, "DELETE");
        Ok(format!("DELETE FROM {}{}", target.sql, target.narrowing("USING")))
    }

    /// T-SQL lists the target among the joined tables, where PostgreSQL lists only the others.
    fn target(
        &mut self,
        path: &Path,
        from: &[TableWithJoins],
        filter: Option<&Expr>,
    ) -> Result<Target> {
        let (mut others, mut conditions) = (Vec::new(), Vec::from_iter(filter));
        for joined in from {
            others.push(self.source(&joined.relation)?);
            for join in &joined.joins {
                let (JoinOperator::Join(JoinConstraint::On(on))
                | JoinOperator::Inner(JoinConstraint::On(on))) = &join.join_operator
                else {
                    return Err(Error::not_modelled(format!("a change with {join}")));
                };
                others.push(self.source(&join.relation)?);
                conditions.push(on);
            }
        }
        let listed = self.sources().iter().enumerate().find_map(|(at, source)| {
            let table = source.table.clone()?;
            (source.is_named(path.name()) || folded(&table.name) == folded(path.name()))
                .then_some((at, table))
        });
        let (sql, table) = match listed {
            Some((at, table)) => (others.remove(at), table),
            None => {
                self.table(path, "SELECT").map(|table| (self.enter(&table, path.name()), table))?
            }
        };
        let conditions = conditions.into_iter().map(|it| Ok(format!("({})", self.condition(it)?)));
        Ok(Target { table, sql, others, conditions: conditions.collect::<Result<_>>()? })
    }

    fn enter(&mut self, table: &Table, alias: &str) -> String {
        self.scopes.last_mut().expect("a change has a scope").push(super::Source::of(table, alias));
        format!("{} AS {}", table.sql, identifier(alias))
    }
}

impl Target {
    fn narrowing(&self, keyword: &str) -> String {
        clause(keyword, ", ", self.others.clone())
            + &clause("WHERE", " AND ", self.conditions.clone())
    }
}

/// The statement that keeps a table's identity ahead of the values that were given to it. It counts
/// no rows.
fn advance_identity(table: &Table) -> String {
    let identities = table.columns.iter().filter(|column| column.origin == Origin::Identity);
    identities
        .map(|it| {
            format!("CALL sys.advance_identity({}, {})", table.id, literal(&folded(&it.name)))
        })
        .collect()
}

/// The table after UPDATE or DELETE, which can have neither an alias nor a join.
fn bare(table: &TableWithJoins) -> Result<Path> {
    match &table.relation {
        TableFactor::Table { name, alias: None, args: None, .. } if table.joins.is_empty() => {
            Path::of(name)
        }
        _ => Err(Error::syntax(table)),
    }
}

fn unmodifiable(column: &Column) -> Error {
    let (number, kind) = match column.origin {
        Origin::Identity => (8102, "identity"),
        Origin::Computed => (271, "computed"),
        Origin::Stored => (272, "timestamp"),
    };
    Error::new(number, format!("Cannot update {kind} column '{}'.", column.name))
}
