//! Reads the `sys` views, as far as a login with nothing but `db_datareader` can see them.

use std::collections::HashMap;
use std::sync::PoisonError;

use itertools::Itertools;
use rowtide_core::Result;
use rowtide_core::schema::{
    Action, Catalog, Column, ForeignKey, Index, Initial, Isolation, Table, TableKind, TableName,
    Type, Upkeep,
};
use rowtide_core::value::{Batch, Row, Value};
use rowtide_sql::catalog::initial;
use rowtide_sql::{Connection, Dialect, Engine, Pool, Statement};

use crate::design::null_filter;
use crate::engine::{ENGINE, Mssql, OWN_SCHEMA};
use crate::types::{self, Native};

/// The tables and views that meet a condition. `modify_date` shows one that was altered, or had a
/// partition switched.
fn tables_query(condition: &str) -> String {
    let select = |(is_view, from)| {
        format!(
            "SELECT o.object_id, CAST(o.modify_date AS datetime2(3)), s.name, o.name, {is_view}
             FROM {from} AS o JOIN sys.schemas AS s ON s.schema_id = o.schema_id WHERE {condition}"
        )
    };
    ["sys.tables", "sys.views"].into_iter().enumerate().map(select).join(" UNION ALL ")
}

/// Type 240 is any CLR type. A default's text shows only with VIEW DEFINITION.
const COLUMNS: &str = "
    SELECT c.object_id, c.column_id, c.name,
           TYPE_NAME(CASE WHEN c.system_type_id = 240 THEN c.user_type_id ELSE c.system_type_id END),
           c.max_length, c.precision, c.scale, c.collation_name, CAST(COLLATIONPROPERTY(c.collation_name, 'CodePage') AS int),
           c.is_nullable, c.is_identity,
           CASE WHEN c.is_computed = 1 OR c.is_column_set = 1 OR c.generated_always_type > 0 THEN 1 ELSE 0 END,
           c.default_object_id, d.definition, c.is_masked, c.encryption_type
    FROM sys.columns AS c LEFT JOIN sys.default_constraints AS d ON d.object_id = c.default_object_id
    ORDER BY c.object_id, c.column_id";

/// Types 1, 2 and 7 are the trees and the hash index.
const INDEXES: &str = "
    SELECT i.object_id, i.index_id, k.column_id, i.name, i.is_primary_key, i.is_unique,
           CASE WHEN i.type IN (1, 2, 7) THEN 1 ELSE 0 END, i.has_filter, i.filter_definition
    FROM sys.indexes AS i JOIN sys.index_columns AS k ON k.object_id = i.object_id AND k.index_id = i.index_id
    WHERE i.is_disabled = 0 AND i.is_hypothetical = 0 AND (k.key_ordinal > 0 OR i.type > 2)
    ORDER BY i.object_id, i.index_id, k.key_ordinal";

const FOREIGN_KEYS: &str = "
    SELECT f.parent_object_id, f.object_id, k.parent_column_id, f.name, f.referenced_object_id, k.referenced_column_id,
           f.delete_referential_action, f.update_referential_action, f.is_disabled
    FROM sys.foreign_keys AS f JOIN sys.foreign_key_columns AS k ON k.constraint_object_id = f.object_id
    ORDER BY f.object_id, k.constraint_column_id";

const EXTRAS: &str = "
    SELECT parent_object_id, name, CASE WHEN type = 'C' THEN 1 ELSE 0 END FROM sys.objects WHERE type IN ('C', 'TR')";

/// A restore starts a new fork. Azure SQL Database may not show it.
const FORK: &str =
    "SELECT recovery_fork_guid FROM sys.database_recovery_status WHERE database_id = DB_ID()";

/// A machine that is set back to an earlier image keeps its fork, but starts again, and so does `tempdb`.
/// On Azure, a restored database is a new one.
const CREATED: &str = "
    SELECT CAST(create_date AS datetime2(3)) FROM sys.databases WHERE name IN ('tempdb', DB_NAME()) ORDER BY database_id";

const UNMASKS: &str = "SELECT HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK')";

/// Runs a query with `width` columns. The connection decodes each by the type that it has.
pub(crate) async fn fetch(
    connection: &mut dyn Connection,
    sql: &str,
    width: usize,
) -> Result<Batch> {
    connection.fetch(Statement::new(sql), &vec![Type::Any; width]).await
}

/// The first row of a query that a server may be unable to run, or nothing.
pub(crate) async fn probe(
    connection: &mut dyn Connection,
    sql: &str,
    width: usize,
) -> Result<Batch> {
    match fetch(connection, sql, width).await {
        Err(error) if !error.is_transient() => Ok(Batch::new(width)),
        outcome => outcome,
    }
}

fn text(row: Row<'_>, at: usize) -> &str {
    row.text(at).unwrap_or_default()
}

fn number(row: Row<'_>, at: usize) -> i64 {
    row.int(at).unwrap_or_default()
}

fn flag(row: Row<'_>, at: usize) -> bool {
    number(row, at) != 0
}

/// Runs of rows that share their first two numbers: the table's, and the index's or the key's.
fn runs(rows: &Batch) -> Vec<Vec<Row<'_>>> {
    let runs = rows.rows().chunk_by(|row| (number(*row, 0), number(*row, 1)));
    runs.into_iter().map(|(_, run)| run.collect()).collect()
}

pub(crate) async fn describe(engine: &Mssql, pool: &Pool<Mssql>) -> Result<Catalog> {
    // The versions come first, so that a change during the other queries shows in them later.
    let mut connection = pool.take().await?;
    let history = history(&mut connection).await?;
    let listed = fetch(&mut connection, &tables_query("o.is_ms_shipped = 0"), 5).await?;
    let columns = fetch(&mut connection, COLUMNS, 16).await.map_err(|error| {
        let is_old = error.to_string().contains("generated_always_type");
        if is_old { error.with_hint("rowtide needs SQL Server 2016 or later") } else { error }
    })?;
    let indexes = fetch(&mut connection, INDEXES, 9).await?;
    let foreign_keys = fetch(&mut connection, FOREIGN_KEYS, 9).await?;
    let extras = fetch(&mut connection, EXTRAS, 3).await?;
    let meets_masks = columns.rows().any(|row| flag(row, 14))
        && !fetch(&mut connection, UNMASKS, 1).await?.rows().any(|row| flag(row, 0));
    pool.give(connection);
    engine.history.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&history);

    let mut tables = HashMap::new();
    for row in listed.rows() {
        let (schema, name) = (text(row, 2), text(row, 3));
        let table = Table {
            name: self::name(engine, row),
            engine: ENGINE,
            identity: format!("mssql:{}/{schema}/{name}", engine.identity),
            version: version(&history, row),
            birth: number(row, 0).to_string(),
            kind: if flag(row, 4) { TableKind::View } else { TableKind::Table },
            isolation: if engine.has_snapshots {
                Isolation::Snapshots
            } else {
                Isolation::Transactions
            },
            ..Table::default()
        };
        tables.insert(number(row, 0), table);
    }

    let mut names = HashMap::new();
    for row in columns.rows() {
        let Some(table) = tables.get_mut(&number(row, 0)) else { continue };
        names.insert((number(row, 0), number(row, 1)), text(row, 2));
        // A view's columns do not show the masks of those behind them.
        let may_be_masked = flag(row, 14) || table.kind == TableKind::View;
        table.columns.push(column(row, meets_masks && may_be_masked));
    }
    let named = |run: &[Row<'_>], table: usize, column: usize| -> Vec<String> {
        let name = |row: &Row<'_>| names.get(&(number(*row, table), number(*row, column)));
        run.iter().filter_map(name).map(|name| (*name).into()).collect()
    };
    for run in runs(&indexes) {
        if let Some(table) = tables.get_mut(&number(run[0], 0)) {
            add_index(engine, table, run[0], named(&run, 0, 2));
        }
    }
    for run in runs(&foreign_keys) {
        let (row, columns, parent_columns) = (run[0], named(&run, 0, 2), named(&run, 4, 5));
        let parent = tables.get(&number(row, 4)).map(|parent| parent.name.clone());
        let Some((table, parent)) = tables.get_mut(&number(row, 0)).zip(parent) else { continue };
        let name = text(row, 3).into();
        if flag(row, 8) || [columns.len(), parent_columns.len()] != [run.len(); 2] {
            table.extras.push(format!("foreign key {name}"));
            continue;
        }
        let [on_delete, on_update] = [6, 7].map(|at| match number(row, at) {
            1 => Action::Cascade,
            2 => Action::SetNull,
            3 => Action::SetDefault,
            _ => Action::Refuse,
        });
        table.foreign_keys.push(ForeignKey {
            name,
            columns,
            parent,
            parent_columns,
            on_delete,
            on_update,
        });
    }
    for row in extras.rows() {
        let extra = format!("{} {}", if flag(row, 2) { "check" } else { "trigger" }, text(row, 1));
        tables.entry(number(row, 0)).and_modify(|table| table.extras.push(extra));
    }
    Ok(Catalog {
        instance: engine.instance.clone(),
        own_schema: Some(OWN_SCHEMA.into()),
        tables: tables.into_values().collect(),
    })
}

/// What a restore changes.
async fn history(connection: &mut dyn Connection) -> Result<String> {
    let (fork, created) = (probe(connection, FORK, 1).await?, fetch(connection, CREATED, 1).await?);
    Ok(fork.values().chain(created.values()).join("/"))
}

fn name(engine: &Mssql, table: Row<'_>) -> TableName {
    engine.name(&TableName { schema: Some(text(table, 2).into()), name: text(table, 3).into() })
}

fn version(history: &str, table: Row<'_>) -> String {
    format!("{history}|{}/{}", table.get(0), table.get(1))
}

/// Only the table's own part is read. After a restore, the next catalog shows another history.
pub(crate) async fn versions(
    engine: &Mssql,
    connection: &mut dyn Connection,
    tables: &[&Table],
) -> Result<Vec<String>> {
    let history = engine.history.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let mut statement = Statement::new("");
    let mut id = |table: &&Table| {
        statement.parameters.push(Value::Text(&engine.table(&table.name).to_string()));
        format!("OBJECT_ID(@P{})", statement.parameters.len())
    };
    let ids = tables.iter().map(&mut id).join(", ");
    statement.sql = tables_query(&format!("o.object_id IN ({ids})"));
    let found = connection.fetch(statement, &[Type::Any; 5]).await?;
    let found: HashMap<_, _> = found.rows().map(|row| (name(engine, row), row)).collect();
    let version = |table: &&Table| found.get(&table.name).map(|row| version(&history, *row));
    Ok(tables.iter().map(|table| version(table).unwrap_or_default()).collect())
}

fn column(row: Row<'_>, may_be_masked: bool) -> Column {
    let (base, bytes, precision, scale) =
        (text(row, 3), number(row, 4), number(row, 5), number(row, 6));
    let mut native = match base {
        "varchar" | "nvarchar" | "varbinary" if bytes < 0 => format!("{base}(max)"),
        "char" | "varchar" | "binary" | "varbinary" => format!("{base}({bytes})"),
        "nchar" | "nvarchar" => format!("{base}({})", bytes / 2),
        "decimal" | "numeric" => format!("{base}({precision},{scale})"),
        "time" | "datetime2" | "datetimeoffset" => format!("{base}({scale})"),
        "timestamp" => "rowversion".into(),
        "" => "of a CLR assembly".into(),
        _ => base.into(),
    };
    // A collation goes into SQL without quotes.
    let is_word = |name: &&str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if let Some(collation) = row.text(7).filter(is_word) {
        native = format!("{native} COLLATE {collation}");
        if matches!(base, "char" | "varchar" | "text") {
            native = format!("{native} /* code page {} */", number(row, 8));
        }
    }
    // Either would be read as something other than its values.
    if flag(row, 15) {
        native = format!("encrypted {native}");
    } else if may_be_masked {
        native = format!("possibly masked {native}, and the login lacks UNMASK");
    }
    Column {
        name: text(row, 2).into(),
        ty: types::logical(&native),
        nullable: flag(row, 9),
        default: row.text(13).map_or(flag(row, 12).then_some(Initial::Expression), default),
        upkeep: match () {
            () if flag(row, 10) => Upkeep::Identity,
            () if flag(row, 11) || native == "rowversion" => Upkeep::Generated,
            () => Upkeep::None,
        },
        native,
        is_hidden: false,
    }
}

fn default(definition: &str) -> Option<Initial> {
    let bare = definition.trim_start_matches('(');
    let opened = &definition[..definition.len() - bare.len()];
    match bare.trim_end_matches(['(', ')']).to_lowercase().as_str() {
        "getdate" | "sysdatetime" | "sysdatetimeoffset" => Some(Initial::Now),
        _ if bare.starts_with("N'") => initial(&format!("{opened}{}", &bare[1..])),
        _ => initial(definition),
    }
}

fn add_index(engine: &Mssql, table: &mut Table, row: Row<'_>, columns: Vec<String>) {
    let (unique, is_filtered) = (flag(row, 5), flag(row, 7));
    let terms = |filter: &str| {
        let bare = filter.replace(['(', ')', '[', ']'], "");
        bare.split(" AND ").map(String::from).sorted().collect_vec()
    };
    let skips_only_nulls =
        row.text(8).is_some_and(|it| terms(it) == terms(&null_filter(engine, table, &columns)));
    let is_folded = |column: &Column| {
        Native::of(&column.native).collation.is_some_and(|it| it.to_lowercase().contains("_ci_"))
    };
    if unique && columns.iter().filter_map(|name| table.column(name)).any(is_folded) {
        table.extras.push(format!("the case-insensitivity of ({})", columns.join(", ")));
    }
    if flag(row, 4) {
        table.primary_key = columns;
        return;
    }
    table.indexes.push(Index {
        name: text(row, 3).into(),
        plain: flag(row, 6) && !columns.is_empty() && (!is_filtered || skips_only_nulls),
        nulls_clash: unique && !skips_only_nulls,
        unique,
        columns,
    });
}
