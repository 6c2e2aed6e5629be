//! The plan for one table: its columns, its key, its cursor, and what must be created.

use std::collections::BTreeSet;

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_128;

use super::blueprint::{self, Names};
use super::{Chosen, Selection};
use crate::companion::Companion;
use crate::cursor::{Cursor, Gauge, Observation, Step};
use crate::driver::{Design, Filter, Operation, Scan, Write};
use crate::mapping::Mapping;
use crate::schema::{Action, Catalog, Column, Table, Type, Upkeep, find_named};
use crate::state::{Phase, Records, TableState};
use crate::{Check, Deletes, Error, Link, Options, Result};

/// The way from one source table to one target table.
pub(crate) struct Route {
    /// The table's name in reports.
    pub name: String,
    pub source: Table,
    /// The target table as it stands, or as it will stand while it is loaded.
    pub target: Table,
    /// What the target table is to become, while rowtide is still building it.
    pub design: Option<Design>,
    pub standing: Standing,
    /// Every column that travels.
    pub mapping: Mapping,
    /// Which of them a compare checks: all but those that the target overwrites.
    pub compared: Vec<usize>,
    /// Which of them an audit checks.
    pub audited: Vec<usize>,
    pub cursor: Option<Cursor>,
    /// A hash of everything that a position depends on.
    pub epoch: String,
    pub deletes: Deletes,
    pub notes: Vec<String>,
}

/// What the target holds of a table when the run begins.
#[derive(Debug, Clone)]
pub(crate) enum Standing {
    /// No such table.
    Absent,
    /// A table with no rows and no state.
    Empty,
    /// A table with no state, whose rows come from elsewhere.
    Foreign,
    Known(Box<TableState>),
}

/// Tables without state count as [`Standing::Foreign`] until they are seen to be empty.
pub(super) fn standings(
    selection: &Selection,
    catalog: &Catalog,
    records: &Records,
) -> Vec<Standing> {
    let standing = |chosen: &Chosen| {
        let state = records.get(&chosen.target.to_string()).and_then(|record| record.state.clone());
        match (catalog.table(&chosen.target), state) {
            (None, _) => Standing::Absent,
            (Some(_), None) => Standing::Foreign,
            (Some(_), Some(state)) => Standing::Known(Box::new(state)),
        }
    };
    selection.tables.iter().map(standing).collect()
}

impl Route {
    pub(super) fn new(
        link: &Link,
        chosen: &Chosen,
        standing: Standing,
        selection: &Selection,
        catalog: &Catalog,
        names: &mut Names,
    ) -> Result<Self> {
        let source = chosen.source.clone();
        readable(&source)?;
        let (remembered, is_unfinished) = match &standing {
            Standing::Known(state) => {
                (state.deletes, state.created && state.phase != Phase::Synced)
            }
            other => (None, matches!(other, Standing::Absent)),
        };
        let deletes = link.options.deletes.or(remembered).unwrap_or(Deletes::Apply);
        let design = is_unfinished
            .then(|| blueprint::design(link, chosen, deletes, selection, catalog, names));
        let design = design.transpose()?;
        let target = match (catalog.table(&chosen.target), &design) {
            (Some(existing), _) => existing.clone(),
            (None, Some(design)) => {
                Table { indexes: Vec::new(), foreign_keys: Vec::new(), ..design.table.clone() }
            }
            (None, None) => return Err(Error::transient("the target table vanished")),
        };
        let mapping =
            map(link, &source, &target, design.as_ref().map_or(&target, |design| &design.table))?;
        let named = chosen.cursor.as_ref().and_then(|name| source.column(name));
        let cursor =
            link.source.cursor(&source, named, link.options.lookback).filter(|_| mapping.is_keyed);

        let mut notes = design.iter().flat_map(|design| design.notes.clone()).collect_vec();
        if named.is_some() && cursor.is_none() {
            notes.push("--cursor has no effect, since the table has no key".into());
        }
        if cursor.is_none() && mapping.is_keyed && !matches!(standing, Standing::Known(_)) {
            notes.extend(likely_stamp(link, &source));
        }
        let is_overwritten = |at: usize| match &standing {
            Standing::Known(state) if at >= mapping.key && !link.options.full => {
                state.overwritten.contains(&mapping.target[at].name)
            }
            _ => false,
        };
        let compared = (0..mapping.width()).filter(|&at| !is_overwritten(at)).collect_vec();
        Ok(Self {
            name: source.name.to_string(),
            audited: audited(&source, &mapping, &compared, cursor.as_ref()),
            compared,
            epoch: epoch(&source, &mapping, cursor.as_ref()),
            source,
            target,
            design,
            standing,
            mapping,
            cursor,
            deletes,
            notes,
        })
    }

    pub fn method(&self) -> &'static str {
        self.cursor.as_ref().map_or("compare", |cursor| cursor.logic.method())
    }

    /// The cursor's step from a saved state. A position of another epoch counts for nothing.
    pub fn step(&self, state: &TableState, seen: &Observation) -> Option<Step> {
        let saved = state.position.as_ref().filter(|_| state.epoch == self.epoch);
        self.cursor.as_ref().map(|cursor| cursor.logic.advance(saved, seen))
    }

    /// The check that is due in a pass that takes this step at `now`.
    pub fn check(
        &self,
        state: &TableState,
        step: Option<Step>,
        options: &Options,
        now: i64,
    ) -> Check {
        // While rowtide builds a table, its own alterations change the version.
        let is_same_table = state.phase != Phase::Synced || state.target == self.target.version;
        let can_read_on = is_same_table && step.is_some_and(|step| step.read_from.is_some());
        if !can_read_on || options.full || options.compare_every.is_due(state.compared, now) {
            Check::Compare
        } else if state.phase != Phase::Synced || options.audit_every.is_due(state.audited, now) {
            Check::Audit
        } else {
            Check::None
        }
    }

    /// A write of the mapped columns of the target.
    pub fn write(&self, operation: Operation) -> Write<'_> {
        Write { table: &self.target, columns: &self.mapping.target, operation }
    }

    /// A scan of the mapped columns of the source.
    pub fn scan_source<'a>(&'a self, filter: Filter<'a>) -> Scan<'a> {
        Scan { table: &self.source, columns: &self.mapping.source, filter }
    }

    /// A scan of the mapped columns of the target.
    pub fn scan_target<'a>(&'a self, filter: Filter<'a>) -> Scan<'a> {
        Scan { table: &self.target, columns: &self.mapping.target, filter }
    }
}

fn readable(source: &Table) -> Result<()> {
    let unreadable = source.columns.iter().filter(|column| column.ty == Type::Other);
    let unreadable =
        unreadable.map(|column| format!("column \"{}\" has type {}", column.name, column.native));
    let reason = match unreadable.format(", and ").to_string() {
        _ if source.columns.is_empty() => "it has no column that can be read".into(),
        list if list.is_empty() => return Ok(()),
        list => format!("{list}, which rowtide cannot sync"),
    };
    Err(Error::refused(reason).with_hint(
        "leave the table out with --exclude-table, or sync a view that casts such columns to text",
    ))
}

/// Pairs columns by name, and picks a key of the source that `keyed` holds unique too, if any does.
fn map(link: &Link, source: &Table, target: &Table, keyed: &Table) -> Result<Mapping> {
    let mut pairs = Vec::new();
    for from in &source.columns {
        let to = find_named(&target.columns, &from.name, |column| column.name.clone());
        let Some(to) = to.filter(|to| to.name == from.name || source.column(&to.name).is_none())
        else {
            return Err(Error::refused(format!(
                "the target's table has no column \"{}\"",
                from.name
            ))
            .with_hint("add the column to the target's table: the next run fills it"));
        };
        if to.ty == Type::Other {
            let message = format!(
                "the target's column \"{}\" has type {}, which rowtide cannot write",
                to.name, to.native
            );
            return Err(
                Error::refused(message).with_hint("leave the table out with --exclude-table")
            );
        }
        if to.upkeep != Upkeep::Generated {
            pairs.push((from.clone(), to.clone()));
            for name in Companion::of(from.ty).map(|companion| companion.name(&to.name)) {
                let named = |table| find_named(table, &name, |column: &Column| column.name.clone());
                let held = named(&target.columns).filter(|_| named(&source.columns).is_none());
                pairs.extend(held.map(|companion| (from.clone(), companion.clone())));
            }
        }
    }
    if pairs.is_empty() {
        return Err(Error::refused("every column of the target's table is generated")
            .with_hint("leave the table out with --exclude-table"));
    }
    let positions = |key: &[String]| -> Option<Vec<usize>> {
        let mut found = Vec::new();
        for name in key {
            let main = pairs.iter().position(|(from, _)| from.name == *name)?;
            let nanos = Companion::Nanos.name(&pairs[main].1.name);
            let is_nanos = |(from, to): &(Column, Column)| {
                from.name == *name && to.name.eq_ignore_ascii_case(&nanos)
            };
            found.extend([main].into_iter().chain(pairs.iter().position(is_nanos)));
        }
        Some(found)
    };
    let keys: Vec<_> = source.keys().filter_map(positions).collect();
    let is_shared = |key: &&Vec<usize>| {
        is_unique(keyed, &key.iter().map(|&at| pairs[at].1.clone()).collect_vec())
    };
    let key = keys.iter().find(is_shared).or(keys.first());
    let order = key.into_iter().flatten().copied().chain(0..pairs.len()).unique();
    let (from, to) = order.map(|at| pairs[at].clone()).unzip();
    Ok(Mapping::new(from, to, key.map(Vec::len), &*link.target))
}

/// Whether the table's own constraints keep two rows from sharing these columns.
pub(super) fn is_unique(table: &Table, columns: &[Column]) -> bool {
    let indexes = table
        .indexes
        .iter()
        .filter(|index| index.unique && index.plain)
        .map(|index| &index.columns);
    let is_among = |name: &String| columns.iter().any(|column| column.name == *name);
    indexes.chain([&table.primary_key]).any(|key| !key.is_empty() && key.iter().all(is_among))
}

/// An exact cursor misses only deletes, so keys are enough. A stamp can miss any write, and does not
/// move when a foreign key's action changes the row. Where the target does not keep the stamp, the
/// other columns stand in for it.
fn audited(
    source: &Table,
    mapping: &Mapping,
    compared: &[usize],
    cursor: Option<&Cursor>,
) -> Vec<usize> {
    let mut columns: BTreeSet<_> = (0..mapping.key).collect();
    let position = |name: &String| mapping.source.iter().position(|column| column.name == *name);
    if let Some(Cursor { logic, gauge: Gauge::Stamp(mark) | Gauge::Counter(mark), .. }) = cursor
        && !logic.is_exact()
    {
        match position(&mark.name).filter(|at| compared.contains(at)) {
            Some(stamp) => columns.extend([stamp]),
            None => columns.extend(compared),
        }
        let acting = source.foreign_keys.iter().filter(|key| {
            key.on_update != Action::Refuse
                || matches!(key.on_delete, Action::SetNull | Action::SetDefault)
        });
        columns.extend(acting.flat_map(|key| &key.columns).filter_map(position));
    }
    columns.into_iter().collect()
}

fn epoch(source: &Table, mapping: &Mapping, cursor: Option<&Cursor>) -> String {
    // A catalog may spell a target's type otherwise than its design did, so the logical type counts.
    let pairs = mapping.source.iter().zip(&mapping.target);
    let columns =
        pairs.map(|(from, to)| (&from.name, &from.native, &to.name, format!("{:?}", to.ty)));
    let cursor = cursor.map(|cursor| match &cursor.gauge {
        Gauge::Stamp(column) | Gauge::Counter(column) => {
            (cursor.logic.method(), column.name.as_str())
        }
        Gauge::Transaction => (cursor.logic.method(), ""),
    });
    let parts = (&source.identity, &source.version, columns.collect_vec(), mapping.key, cursor);
    format!("{:032x}", xxh3_128(&serde_json::to_vec(&parts).unwrap_or_default()))
}

/// A name earns a hint, never trust.
fn likely_stamp(link: &Link, source: &Table) -> Option<String> {
    let likely = source.columns.iter().find(|column| {
        let name = column.name.to_lowercase();
        ["update", "modif", "changed"].iter().any(|word| name.contains(word))
            && column.ty.stamp_digits().is_some()
            && link.source.cursor(source, Some(column), link.options.lookback).is_some()
    })?;
    Some(format!(
        "if every write sets {0}, --cursor {1}:{0} would read only changed rows",
        likely.name, source.name
    ))
}
