//! The parts of designing and creating a table that are the same on every engine.

use itertools::Itertools;
use rowtide_core::driver::{Alteration, Design};
use rowtide_core::schema::{Action, Column, ForeignKey, Index, Initial, Table, TableName, Type};
use rowtide_core::value::{Batch, Decimal, Value};
use rowtide_core::{Error, Result};

use crate::{Dialect, Engine};

/// The name of a table on an engine without schemas: `sales.orders` becomes `sales_orders`.
pub fn flat_name(wanted: &TableName) -> TableName {
    wanted.schema.iter().chain([&wanted.name]).join("_").as_str().into()
}

/// A name that is too long keeps its beginning, and ends in a hash of the whole.
pub(crate) fn shorten(dialect: &dyn Dialect, name: &str) -> String {
    let hash = xxhash_rust::xxh3::xxh3_64(name.as_bytes()) >> 32;
    let cuts = name.char_indices().rev().map(|(at, _)| format!("{}_{hash:08x}", &name[..at]));
    [name.to_owned()].into_iter().chain(cuts).find(|it| dialect.takes_name(it)).unwrap_or_default()
}

/// Refuses a table whose columns cannot have the names that they want.
pub(crate) fn check_names(dialect: &dyn Dialect, table: &Table) -> Result<()> {
    let names = || table.columns.iter().map(|column| &column.name);
    let twin = names().duplicates_by(|name| name.to_lowercase()).next();
    let message = match (names().find(|name| !dialect.takes_name(name)), twin) {
        (Some(name), _) => format!("\"{name}\" is too long a name for the target"),
        (_, Some(name)) if !dialect.tells_case_apart() => {
            format!("the target takes column \"{name}\" for another, which differs only in case")
        }
        _ => return Ok(()),
    };
    Err(Error::refused(message).with_hint("rename the column with --columns 'TABLE:*,OLD=NEW'"))
}

/// The error for a column that the engine has no type for.
pub fn no_counterpart(column: &Column) -> Error {
    Error::refused(format!(
        "column \"{}\" has type {}, which has no counterpart in the target",
        column.name, column.native
    ))
    .with_hint("create the target's table yourself, or leave the table out with --exclude-table")
}

/// Completes a design whose columns have their new types: keeps each default that the new column
/// can hold, in that column's spelling, and notes the others, and each number that became text.
pub fn design(
    engine: &impl Engine,
    wanted: &Table,
    mut table: Table,
    mut notes: Vec<String>,
) -> Design {
    for (column, original) in table.columns.iter_mut().zip(&wanted.columns) {
        let may_be_number = matches!(original.ty, Type::Decimal(_) | Type::Elapsed(_) | Type::Any);
        if may_be_number && matches!(column.ty, Type::Text(_)) {
            notes
                .push(format!("{} is text, since no other type holds all its values", column.name));
        }
        let kept = match &column.default {
            Some(Initial::Now) if original.ty.stamp_digits().is_some() => Some(Initial::Now),
            Some(Initial::Literal(text)) if !matches!(column.ty, Type::Bytes(_)) => {
                literal(engine, original, column, text).map(Initial::Literal)
            }
            _ => None,
        };
        if column.default.is_some() && kept.is_none() {
            notes.push(format!("not carried over: the default of {}", column.name));
        }
        column.default = kept;
    }
    Design { table, key_after_load: false, indexes_before_load: false, notes }
}

fn literal(engine: &impl Engine, from: &Column, to: &Column, text: &str) -> Option<String> {
    let (mut scratch, mut fitted) = (String::new(), Batch::new(1));
    let typed = rowtide_core::value::Coercion { from: Type::TEXT, to: from.ty };
    let value = match from.ty {
        // A default is written as a person would, not as the nearest float prints.
        Type::Float32 => Value::Float(text.parse::<f32>().ok()?.into()),
        _ => typed.apply(Value::Text(text), &mut scratch).unwrap_or(Value::Text(text)),
    };
    engine.fit(to, from.ty).fit(value, &mut String::new(), &mut fitted).ok()?;
    let zone = if matches!((to.ty, fitted.row(0).get(0)), (Type::Instant(_), Value::Timestamp(_))) {
        "+00:00"
    } else {
        ""
    };
    Some(format!("{}{zone}", fitted.row(0).get(0)))
}

/// A default as SQL. The connection must take backslashes in strings literally.
pub fn default_value(column: &Column, now: &str) -> Option<String> {
    let is_number = matches!(
        column.ty,
        Type::Int { .. } | Type::Decimal(_) | Type::Float32 | Type::Float64 | Type::Any
    );
    match column.default.as_ref()? {
        Initial::Now => Some(now.into()),
        Initial::Literal(text) if is_number && Decimal::parse(text).is_some() => Some(text.clone()),
        Initial::Literal(text) => Some(format!("'{}'", text.replace('\'', "''"))),
        Initial::Expression => None,
    }
}

/// What an engine adds to the standard statements.
pub trait Style: Dialect + Sized {
    /// What follows a column's type and nullability: its default or identity.
    fn column_options(&self, column: &Column) -> Option<String>;

    /// An index without which the table cannot be created.
    fn inline_index(&self, _table: &Table) -> Option<String> {
        None
    }

    /// What follows `ALTER TABLE name` to turn a column into another.
    fn alter_column(&self, _from: &Column, to: &Column) -> String {
        format!("ALTER COLUMN {}", declaration(self, to))
    }

    /// Drops an index.
    fn drop_index(&self, table: &Table, index: &Index) -> String {
        format!("DROP INDEX {} ON {}", self.quote(&index.name), self.table(&table.name))
    }

    /// The words between `ALTER TABLE name` and the name of a foreign key that is to go.
    fn drop_foreign_key(&self) -> &'static str {
        "DROP CONSTRAINT"
    }

    /// What follows the columns of an index.
    fn index_options(&self, _table: &Table, _index: &Index) -> String {
        String::new()
    }

    /// A column of an index.
    fn index_column(&self, _table: &Table, name: &str) -> String {
        self.quote(name).to_string()
    }
}

/// A column's name, type and nullability.
pub fn declaration(dialect: &impl Dialect, column: &Column) -> String {
    let null = if column.nullable { "NULL" } else { "NOT NULL" };
    let name = dialect.quote(&column.name).to_string();
    [&name, &column.native, null].into_iter().filter(|part| !part.is_empty()).join(" ")
}

/// The same, with its default or identity.
pub fn definition(style: &impl Style, column: &Column) -> String {
    let options = style.column_options(column).filter(|options| !options.is_empty());
    [declaration(style, column)].into_iter().chain(options).join(" ")
}

fn index_columns(style: &impl Style, table: &Table, index: &Index) -> String {
    index.columns.iter().map(|name| style.index_column(table, name)).join(", ")
}

fn create_table(style: &impl Style, table: &Table, indexes: &[Index]) -> String {
    let index = |it: &Index| {
        format!("INDEX {} ({})", style.quote(&it.name), index_columns(style, table, it))
    };
    let columns = table.columns.iter().map(|column| definition(style, column));
    let key = (!table.primary_key.is_empty())
        .then(|| format!("PRIMARY KEY ({})", style.list(&table.primary_key)));
    format!(
        "CREATE TABLE {} (\n  {}\n)",
        style.table(&table.name),
        columns
            .chain(key)
            .chain(style.inline_index(table))
            .chain(indexes.iter().map(index))
            .join(",\n  ")
    )
}

/// A foreign key as a table constraint without a name.
pub fn foreign_key(dialect: &impl Dialect, key: &ForeignKey) -> String {
    let action = |event: &str, action| match action {
        Action::Refuse => String::new(),
        Action::Cascade => format!(" ON {event} CASCADE"),
        Action::SetNull => format!(" ON {event} SET NULL"),
        Action::SetDefault => format!(" ON {event} SET DEFAULT"),
    };
    format!(
        "FOREIGN KEY ({}) REFERENCES {} ({}){}{}",
        dialect.list(&key.columns),
        dialect.table(&key.parent),
        dialect.list(&key.parent_columns),
        action("DELETE", key.on_delete),
        action("UPDATE", key.on_update),
    )
}

/// The standard statement for a step, if it needs one.
pub fn statement(style: &impl Style, alteration: Alteration<'_>) -> Option<String> {
    let alter =
        |table: &Table, how: String| format!("ALTER TABLE {} {how}", style.table(&table.name));
    let add = |table, what: String| alter(table, format!("ADD {what}"));
    Some(match alteration {
        Alteration::Create(table) => create_table(style, table, &[]),
        Alteration::CreateIndexed(table, indexes) => create_table(style, table, indexes),
        Alteration::AddKey(table) => {
            add(table, format!("PRIMARY KEY ({})", style.list(&table.primary_key)))
        }
        Alteration::AddIndex(table, index) => format!(
            "CREATE {}INDEX {} ON {} ({}){}",
            if index.unique { "UNIQUE " } else { "" },
            style.quote(&index.name),
            style.table(&table.name),
            index_columns(style, table, index),
            style.index_options(table, index),
        ),
        Alteration::AddForeignKey(table, key) => {
            add(table, format!("CONSTRAINT {} {}", style.quote(&key.name), foreign_key(style, key)))
        }
        Alteration::AddColumn(table, column) => add(table, definition(style, column)),
        Alteration::AlterColumn { table, from, to } => alter(table, style.alter_column(from, to)),
        Alteration::DropIndex(table, index) => style.drop_index(table, index),
        Alteration::DropForeignKey(table, key) => {
            alter(table, format!("{} {}", style.drop_foreign_key(), style.quote(&key.name)))
        }
        Alteration::Drop(table) => format!("DROP TABLE {}", style.table(&table.name)),
        Alteration::FinishLoad(_) => return None,
    })
}
