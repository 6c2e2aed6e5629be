//! The queries of a reader.

use std::ops::Bound;

use futures::TryStreamExt;
use itertools::Itertools;
use rowtide_core::cursor::Gauge;
use rowtide_core::driver::{Filter, Range, Rows, Scan, Span};
use rowtide_core::schema::{Column, Condition, Table, Type};
use rowtide_core::value::{Batch, Row, Value};
use rowtide_core::{Error, Result};

use crate::{Connection, Dialect, Statement, sums};

/// The most values in one lookup: within every engine's limits, and below the number at which
/// MariaDB stops using the index.
const LOOKUP_VALUES: usize = 900;

pub(crate) fn scan<'a>(
    dialect: &'a dyn Dialect,
    connection: &'a mut dyn Connection,
    scan: Scan<'a>,
) -> Rows<'a> {
    let statement = select(dialect, scan);
    match scan.filter {
        Filter::Keys { .. } => look_up(dialect, connection, scan, statement, ""),
        _ => connection.query(statement, scan.columns),
    }
}

/// The query of a scan. For one by keys, it lacks its conditions.
pub(crate) fn select(dialect: &dyn Dialect, scan: Scan<'_>) -> Statement {
    let columns = &scan.columns.iter().map(|column| dialect.read(column)).join(", ");
    let (mut statement, from) = rows(dialect, scan);
    statement.sql = match scan.filter {
        Filter::One => dialect.one_row(columns, &from, None, 0),
        Filter::Ambiguous => {
            let names = scan.columns.iter().map(|column| dialect.quote(&column.name)).collect_vec();
            let list = names.iter().join(", ");
            let odd = any(names.iter().map(|name| format!("COUNT({name}) <> 1")));
            let groups = format!("(SELECT {list} FROM {from} GROUP BY {list} HAVING {odd}) AS t");
            dialect.one_row(columns, &groups, None, 0)
        }
        _ => format!("SELECT {}{columns} FROM {from}", hint(dialect, scan).unwrap_or_default()),
    };
    statement
}

fn hint(dialect: &dyn Dialect, Scan { table, filter, .. }: Scan<'_>) -> Option<String> {
    let Filter::Since { gauge: Gauge::Stamp(column) | Gauge::Counter(column), .. } = filter else {
        return None;
    };
    let index =
        table.indexes.iter().find(|it| it.plain && it.columns.first() == Some(&column.name));
    dialect.index_hint(table, index.filter(|_| table.query.is_none())?)
}

/// What follows the word FROM in that query, and a statement that has its values.
pub(crate) fn rows(dialect: &dyn Dialect, scan: Scan<'_>) -> (Statement, String) {
    let mut statement = Statement::new("");
    let from = match (&scan.table.query, scan.filter) {
        (Some(query), _) => {
            let name = dialect.quote(&scan.table.name.name);
            format!("({}) AS {name}", statement.bind_sql(dialect, query))
        }
        (None, Filter::Locked) => dialect.locked_rows_of(scan.table),
        (None, _) => dialect.rows_of(scan.table),
    };
    let condition = match scan.filter {
        Filter::All | Filter::Locked | Filter::One | Filter::Ambiguous => None,
        Filter::Since { gauge, from, earlier } => {
            Some(since(dialect, gauge, from, earlier, &mut statement))
        }
        Filter::Ranges { column, ranges } => {
            Some(any(ranges.iter().map(|range| in_range(dialect, column, range, &mut statement))))
        }
        Filter::Buckets { columns, count, ids } => {
            let bucket = sums::scatter(dialect, columns, count);
            Some(any(bucket
                .filter(|_| !ids.is_empty())
                .map(|it| format!("{it} IN ({})", ids.iter().join(", ")))
                .into_iter()))
        }
        Filter::Keys { .. } => return (statement, from),
    };
    let from = from + &only(dialect, scan.table, condition, &mut statement);
    (statement, from)
}

pub(crate) fn lock_rows<'a>(
    dialect: &'a dyn Dialect,
    connection: &'a mut dyn Connection,
    scan: Scan<'a>,
) -> Rows<'a> {
    let columns = scan.columns.iter().map(|column| dialect.read(column)).join(", ");
    let [hint, clause] = dialect.row_locks();
    let select = format!("SELECT {columns} FROM {}{hint}", dialect.rows_of(scan.table));
    look_up(dialect, connection, scan, Statement::new(select), clause)
}

/// Reads the rows of a scan by keys, with as many queries as that takes.
fn look_up<'a>(
    dialect: &'a dyn Dialect,
    connection: &'a mut dyn Connection,
    scan: Scan<'a>,
    select: Statement,
    ending: &'a str,
) -> Rows<'a> {
    Box::pin(async_stream::try_stream! {
        let Filter::Keys { columns, keys } = scan.filter else {
            return Err(Error::failed("rows can be looked up only by their keys"))?;
        };
        for mut statement in key_conditions(dialect, columns, keys, select.parameters) {
            let condition = std::mem::take(&mut statement.sql);
            let only = only(dialect, scan.table, Some(condition), &mut statement);
            statement.sql = format!("{}{only}{ending}", select.sql);
            let mut rows = connection.query(statement, scan.columns);
            while let Some(batch) = rows.try_next().await? {
                yield batch;
            }
        }
    })
}

/// The WHERE clause for a condition and the table's own, if there are any. No value may be bound after it.
pub(crate) fn only(
    dialect: &dyn Dialect,
    table: &Table,
    condition: Option<String>,
    statement: &mut Statement,
) -> String {
    let own = table.conditions.iter().map(|condition| match condition {
        // It may end in a comment.
        Condition::Predicate(sql) => format!("{sql}\n"),
        Condition::Bound(sql) => statement.bind_sql(dialect, sql),
        Condition::Unset(column) if column.ty.is_flag() => {
            format!("{0} IS NULL OR {0} = '0'", dialect.quote(&column.name))
        }
        Condition::Unset(column) => format!("{} IS NULL", dialect.quote(&column.name)),
        Condition::Among(column, numbers) => {
            let name = dialect.number(column);
            any(numbers.ranges().iter().map(|range| match (range.start(), range.end()) {
                (first, last) if first == last => format!("{name} = {first}"),
                (first, last) => format!("{name} >= {first} AND {name} <= {last}"),
            }))
        }
    });
    match condition.into_iter().chain(own).join(") AND (") {
        all if all.is_empty() => all,
        all => format!(" WHERE ({all})"),
    }
}

/// Conditions that, between them, match the keys. Each is the text of a statement of its own, whose
/// values follow the `earlier` ones.
pub(crate) fn key_conditions<'a>(
    dialect: &'a dyn Dialect,
    columns: &'a [Column],
    keys: &'a Batch,
    earlier: Batch,
) -> impl Iterator<Item = Statement> + Send + 'a {
    let most = (LOOKUP_VALUES / columns.len()).max(1);
    (0..keys.len()).step_by(most).map(move |first| {
        // Repeating the last key rounds the count up, so that few distinct statements get prepared.
        let count = (keys.len() - first).next_power_of_two().min(most);
        let mut statement =
            Statement { sql: String::new(), parameters: earlier.clone(), repeats: true };
        let mut bind = |key: Row<'_>| {
            columns
                .iter()
                .zip(key.values())
                .map(|(column, value)| statement.bind(dialect, column, value))
                .collect_vec()
        };
        let rows =
            (first..first + count).map(|at| bind(keys.row(at.min(keys.len() - 1)))).collect_vec();
        statement.sql = match columns {
            [column] if dialect.has_lists(column) => {
                format!("{} IN ({})", dialect.quote(&column.name), rows.iter().flatten().join(", "))
            }
            _ => dialect.any_key(columns, &rows),
        };
        statement
    })
}

pub(crate) fn any(mut conditions: impl Iterator<Item = String>) -> String {
    Some(conditions.join(" OR ")).filter(|all| !all.is_empty()).unwrap_or_else(|| "1 = 0".into())
}

fn since(
    dialect: &dyn Dialect,
    gauge: &Gauge,
    from: i64,
    earlier: &[Span],
    statement: &mut Statement,
) -> String {
    let mut conditions = vec![dialect.at_or_above(gauge, from, statement)];
    conditions.extend(earlier.iter().map(|span| in_span(dialect, gauge, span, statement)));
    if let Gauge::Stamp(column) | Gauge::Counter(column) = gauge
        && column.nullable
    {
        conditions.push(format!("{} IS NULL", dialect.quote(&column.name)));
    }
    any(conditions.into_iter())
}

pub(crate) fn in_span(
    dialect: &dyn Dialect,
    gauge: &Gauge,
    span: &Span,
    statement: &mut Statement,
) -> String {
    let [start, end] =
        [span.start, span.end].map(|position| dialect.at_or_above(gauge, position, statement));
    format!("({start} AND NOT ({end}))")
}

fn in_range(
    dialect: &dyn Dialect,
    column: &Column,
    range: &Range<'_>,
    statement: &mut Statement,
) -> String {
    let name = dialect.quote(&column.name);
    let mut compare = |bound, operator: &str| match bound {
        Bound::Included(value) => {
            format!("{name} {operator}= {}", statement.bind(dialect, column, value))
        }
        Bound::Excluded(value) => {
            format!("{name} {operator} {}", statement.bind(dialect, column, value))
        }
        Bound::Unbounded => "1 = 1".into(),
    };
    let (lower, upper) = (compare(range.0, ">"), compare(range.1, "<"));
    // SQLite lets a primary key hold NULL. Such a row must be met, so that it can be refused.
    let nulls =
        if range.0 == Bound::Unbounded { format!(" OR {name} IS NULL") } else { String::new() };
    format!("({lower} AND {upper}{nulls})")
}

/// Steps through the key's index. Where integers turn out to be dense, one step tells the rest.
pub(crate) async fn split(
    dialect: &dyn Dialect,
    connection: &mut dyn Connection,
    table: &Table,
    column: &Column,
    rows: u64,
) -> Result<Batch> {
    /// After this many pieces their size doubles, so that any table has a few thousand at most.
    const PER_SIZE: usize = 256;
    let (name, from) = (dialect.quote(&column.name), dialect.rows_of(table));
    let mut cuts = Batch::new(1);
    while dialect.has_ranges(column) {
        let mut statement = Statement { repeats: true, ..Statement::new("") };
        let last = cuts.len().checked_sub(1).map(|at| cuts.row(at).get(0));
        let after = last.map_or("IS NOT NULL".into(), |last| {
            format!("> {}", statement.bind(dialect, column, last))
        });
        let skip = rows << (cuts.len() / PER_SIZE).min(32);
        let later = only(dialect, table, Some(format!("{name} {after}")), &mut statement);
        statement.sql =
            dialect.one_row(&dialect.read(column), &format!("{from}{later}"), Some(&name), skip);
        let next = connection.fetch(statement, &[column.ty]).await?;
        let Some(cut) = next.values().next() else { break };
        if cuts.is_empty()
            && matches!(column.ty, Type::Int { .. })
            && let Some(first) = cut.as_integer()
        {
            let number = dialect.number(column);
            let mut ends = Statement::new("");
            let only = only(dialect, table, None, &mut ends);
            ends.sql = format!("SELECT MIN({number}), MAX({number}) FROM {from}{only}");
            let ends = connection.fetch(ends, &[column.ty; 2]).await?;
            if let Some((least, most)) =
                ends.values().filter_map(|end| end.as_integer()).collect_tuple()
                && let Some(more @ ..=1024) = (most - first).checked_div(first - least)
            {
                return Ok(Batch::of(
                    1,
                    (0..=more).filter_map(|nth| Value::integer(first + nth * (first - least))),
                ));
            }
        }
        cuts.push(cut);
    }
    Ok(cuts)
}
