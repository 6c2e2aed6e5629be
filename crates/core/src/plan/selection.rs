//! Resolves the options that name tables and columns. A name that matches nothing is an error.

use std::collections::BTreeSet;

use globset::GlobBuilder;
use itertools::Itertools;

use crate::schema::{Column, Table, TableKind, find_named};
use crate::{Error, Link, Options, Result, state};

/// The source tables that the options choose, by name.
pub(super) fn tables(
    mut all: Vec<Table>,
    own_schema: Option<&str>,
    options: &Options,
) -> Result<Vec<Table>> {
    all.retain(|table| !table.name.name.to_lowercase().starts_with(state::PREFIX));
    all.sort_by(|a, b| a.name.cmp(&b.name));
    let mut chosen = BTreeSet::new();
    if options.tables.is_empty() {
        chosen.extend(all.iter().positions(|table| table.kind != TableKind::View));
    }
    for pattern in &options.tables {
        chosen.extend(matching(&all, own_schema, pattern).map_err(|e| e.at("--table"))?);
    }
    for pattern in &options.exclude_tables {
        for at in matching(&all, own_schema, pattern).map_err(|e| e.at("--exclude-table"))? {
            chosen.remove(&at);
        }
    }
    if chosen.is_empty() {
        return Err(Error::usage("there is no table to sync").with_hint(if options.exclude_tables.is_empty() {
            "check that the URL names the right database, and that the login may select from its tables"
        } else {
            "--exclude-table leaves out every table"
        }));
    }
    Ok(all
        .into_iter()
        .enumerate()
        .filter(|(at, _)| chosen.contains(at))
        .map(|(_, table)| table)
        .collect())
}

/// For each table, the column that `--cursor` names. An option with a table beats one without.
pub(super) fn cursors(
    tables: &[Table],
    own_schema: Option<&str>,
    link: &Link,
) -> Result<Vec<Option<String>>> {
    let mut general = vec![None; tables.len()];
    let mut particular = general.clone();
    for option in &link.options.cursors {
        let is_plain = tables.iter().any(|table| column(table, option).is_some());
        let (scope, name, slots) = match option.rsplit_once(':').filter(|_| !is_plain) {
            Some((pattern, name)) => (
                matching(tables, own_schema, pattern).map_err(|e| e.at("--cursor"))?,
                name,
                &mut particular,
            ),
            None => ((0..tables.len()).collect(), option.as_str(), &mut general),
        };
        let found: Vec<_> =
            scope.iter().filter_map(|&at| Some((at, column(&tables[at], name)?))).collect();
        if found.is_empty() {
            let names =
                scope.iter().flat_map(|&at| &tables[at].columns).map(|column| column.name.clone());
            let place = scope
                .iter()
                .exactly_one()
                .map_or("the chosen tables".into(), |&at| tables[at].name.to_string());
            return Err(Error::usage(format!(
                "--cursor: there is no column \"{name}\" in {place}"
            ))
            .with_hint(suggestion(name, names)));
        }
        for (at, column) in found {
            let table = &tables[at];
            if link.source.cursor(table, Some(column), link.options.lookback).is_none() {
                let message = format!(
                    "--cursor: {}.{} is of type {}",
                    table.name, column.name, column.native
                );
                return Err(Error::usage(message)
                    .with_hint("name a timestamp column that every write sets"));
            }
            if slots[at].replace(column.name.clone()).is_some_and(|earlier| earlier != column.name)
            {
                return Err(Error::usage(format!(
                    "--cursor: two columns are named for {}",
                    table.name
                ))
                .with_hint("choose for each table, as in --cursor TABLE:COLUMN"));
            }
        }
    }
    Ok(particular
        .into_iter()
        .zip(general)
        .map(|(particular, general)| particular.or(general))
        .collect())
}

fn column<'a>(table: &'a Table, name: &str) -> Option<&'a Column> {
    find_named(&table.columns, name, |column| column.name.clone())
}

/// A name is taken literally if it can be. A glob matches no view, and ignores case only if it must.
fn matching(tables: &[Table], own_schema: Option<&str>, pattern: &str) -> Result<Vec<usize>> {
    // A pattern may spell out the schema that names leave unsaid, as in `dbo.orders`.
    let spelled = pattern.split_once('.').map(|(schema, _)| schema);
    let spelled = spelled.filter(|it| own_schema.is_some_and(|own| own.eq_ignore_ascii_case(it)));
    let name = |table: &Table| match (spelled, &table.name.schema) {
        (Some(schema), None) => format!("{schema}.{}", table.name),
        _ => table.name.to_string(),
    };
    let names: Vec<_> = tables.iter().map(name).enumerate().collect();
    if let Some((at, _)) = find_named(&names, pattern, |(_, name)| name.clone()) {
        return Ok(vec![*at]);
    }
    let globs =
        [false, true].map(|folded| GlobBuilder::new(pattern).case_insensitive(folded).build());
    for glob in globs.into_iter().flatten().map(|glob| glob.compile_matcher()) {
        let is_match = |(at, name): &(usize, String)| {
            tables[*at].kind != TableKind::View && glob.is_match(name)
        };
        let found: Vec<_> = names.iter().positions(is_match).collect();
        if !found.is_empty() {
            return Ok(found);
        }
    }
    // A URL in the wrong place may hold a password.
    let shown = if pattern.contains("://") { "…" } else { pattern };
    Err(Error::usage(format!("no table matches \"{shown}\""))
        .with_hint(suggestion(pattern, names.into_iter().map(|(_, name)| name))))
}

fn suggestion(wanted: &str, names: impl Iterator<Item = String>) -> String {
    const LISTED: usize = 8;
    let likeness =
        |name: &String| strsim::jaro_winkler(&wanted.to_lowercase(), &name.to_lowercase());
    let names: Vec<_> =
        names.unique().sorted_by(|a, b| likeness(b).total_cmp(&likeness(a))).collect();
    match names.first() {
        Some(best) if likeness(best) > 0.8 => format!("did you mean \"{best}\"?"),
        Some(_) => {
            let more = if names.len() > LISTED { ", …" } else { "" };
            format!("the choices are {}{more}", names.iter().take(LISTED).sorted().join(", "))
        }
        None => "the login sees no table in this database".into(),
    }
}
