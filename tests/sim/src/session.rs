//! The engine's read and write transactions on an in-memory database.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::RangeBounds;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use itertools::Itertools;
use rowtide_core::digest::{self, Bucket, Grouping};
use rowtide_core::driver::{Filter, Measure, Operation, Reader, Rows, Scan, Span, Write, Writer};
use rowtide_core::schema::{Column, Condition, ForeignKey, Table, TableName, Upkeep};
use rowtide_core::value::{Batch, Value};
use rowtide_core::{Error, Result};

use crate::driver::Server;
use crate::scenario::{Deferral, Flaw, Side, pick};
use crate::tables::{Cell, Row, RowId, Statement, Stored, Tables, place};
use crate::{checks, sites};

/// Rows that both sides claim to hold when both have digests. The engine opens buckets only in a
/// table of some size.
const BALLAST: Bucket = Bucket { id: 0, rows: 3000, sum: 0 };

pub struct Session {
    server: Server,
    sight: Sight,
    /// The foreign keys that the engine named when it put them off.
    deferred: Option<Vec<(TableName, ForeignKey)>>,
}

#[derive(Clone)]
enum Sight {
    Snapshot(Tables),
    Committed,
    Transaction(i64),
}

impl Session {
    pub fn reader(server: &Server) -> Self {
        let sight = match server.world().scenario.abilities(server.side).has_snapshots {
            true => Sight::Snapshot(server.committed()),
            false => Sight::Committed,
        };
        Self { server: server.clone(), sight, deferred: None }
    }

    pub fn writer(server: &Server) -> Self {
        let sight = Sight::Transaction(server.world().state().target.begin(None));
        Self { server: server.clone(), sight, deferred: None }
    }

    fn transaction(&self) -> i64 {
        let Sight::Transaction(id) = self.sight else { panic!("a reader cannot write") };
        id
    }

    fn see(&self, table: &Table) -> Result<Arc<Stored>> {
        let tables = match &self.sight {
            Sight::Snapshot(tables) => tables.clone(),
            Sight::Committed => self.server.committed(),
            Sight::Transaction(id) => self.server.world().state().target.view(*id),
        };
        let mut stored = tables.0[tables.find(&table.name)?].clone();
        let is_mixed = self.server.has(Flaw::MixesSites) && self.server.world().state().is_calm;
        for condition in table.conditions.iter().filter(|_| !is_mixed) {
            let Condition::Among(column, numbers) = condition else {
                panic!("the simulation neither filters nor marks: {condition:?}")
            };
            let at = place(table, &column.name);
            Arc::make_mut(&mut stored).rows.retain(|_, row| {
                matches!(row.cells[at], Cell::Int(it) if it.try_into().is_ok_and(|it| numbers.contains(it)))
            });
        }
        Ok(stored)
    }

    fn select<'a>(
        &self,
        table: &Table,
        columns: &[Column],
        rows: impl Iterator<Item = &'a Row>,
    ) -> Batch {
        let places = places(table, columns);
        let misreads = self.server.side == Side::Target && self.server.has(Flaw::MisreadsNull);
        let mut batch = Batch::new(columns.len());
        for row in rows {
            batch.extend(places.iter().map(|&at| match &row.cells[at] {
                Cell::Null if misreads && table.columns[at].name == "n" => Value::Int(0),
                cell => cell.value(),
            }));
        }
        batch
    }

    /// Carries out a write on a copy of the tables, and counts the rows that it affects.
    fn execute(
        &self,
        write: Write<'_>,
        rows: &[Vec<Cell>],
        is_enforced: bool,
    ) -> Result<(Statement, u64)> {
        let world = self.server.world();
        let deferral = world.scenario.settings.deferral;
        let mut statement = Statement::new(world.state().target.view(self.transaction()));
        let table = statement.view.find(&write.table.name)?;
        let places = places(write.table, write.columns);
        let key = match write.operation {
            Operation::Load | Operation::Insert => None,
            Operation::Update { key } => Some(key),
            Operation::Delete | Operation::DeleteCopies => Some(places.len()),
        };
        let is_checked =
            is_enforced && !(self.deferred.is_some() && deferral == Deferral::UntilCommit);
        let is_update = matches!(write.operation, Operation::Update { .. });
        let (mut affected, tables) = (0, statement.view.clone());
        let sign = |at: usize, row: &mut Row| row.sign(&tables.0[at].table, self.transaction());
        for given in rows {
            let found: Vec<(RowId, Row)> = match key {
                Some(key) => {
                    let held = statement.view.0[table].rows.iter();
                    held.filter(|(_, row)| holds(row, &places[..key], given))
                        .map(|(id, row)| (*id, Row::clone(row)))
                        .collect()
                }
                None => {
                    let id = world.state().target.next();
                    let initial = |it: &Column| {
                        if it.upkeep == Upkeep::Identity { Cell::Int(id) } else { Cell::Null }
                    };
                    vec![(
                        id,
                        Row {
                            cells: write.table.columns.iter().map(initial).collect(),
                            ..Row::default()
                        },
                    )]
                }
            };
            for (id, mut row) in found {
                places.iter().zip(given).for_each(|(&at, cell)| row.cells[at] = cell.clone());
                sign(table, &mut row);
                let row = (key.is_none() || is_update).then_some(row);
                statement.put((table, id), row, is_enforced.then_some(&sign))?;
                affected += 1;
                if is_checked && (is_update || deferral == Deferral::Unchecked) {
                    statement.check_references()?;
                }
            }
        }
        if is_checked {
            statement.check_references()?;
        }
        if is_update && self.server.has(Flaw::MiscountsUpdates) {
            affected = rows.len() as u64;
        }
        if !self.server.home.is_empty() {
            statement.lock_parents();
        }
        Ok((statement, affected))
    }

    fn is_unchecked(&self) -> bool {
        self.deferred.is_some()
            && self.server.world().scenario.settings.deferral == Deferral::Unchecked
    }
}

fn places(table: &Table, columns: &[Column]) -> Vec<usize> {
    columns.iter().map(|column| place(table, &column.name)).collect()
}

fn holds(row: &Row, places: &[usize], cells: &[Cell]) -> bool {
    places.iter().zip(cells).all(|(&at, cell)| row.cells[at] == *cell)
}

fn passes(row: &Row, table: &Table, filter: Filter<'_>) -> bool {
    let cell = |column: &Column| &row.cells[place(table, &column.name)];
    match filter {
        Filter::All | Filter::Locked | Filter::One => true,
        Filter::Ambiguous => panic!("the simulation declares no key"),
        Filter::Since { from, earlier, .. } => {
            row.position >= from || earlier.iter().any(|span| span.contains(&row.position))
        }
        Filter::Ranges { column, ranges } => ranges
            .iter()
            .any(|(low, high)| (low.map(Cell::from), high.map(Cell::from)).contains(cell(column))),
        Filter::Buckets { columns, count, ids } => {
            let key = Batch::of(columns.len(), columns.iter().map(|it| cell(it).value()));
            let grouping = Grouping::Scattered { key: columns.len(), count };
            digest::of_row(key.row(0), columns, grouping).is_some_and(|it| ids.contains(&it.id))
        }
        Filter::Keys { columns, keys } => keys.rows().any(|key| {
            key.values()
                .zip(columns)
                .all(|(it, column)| !it.is_null() && cell(column).value() == it)
        }),
    }
}

#[async_trait]
impl Reader for Session {
    /// Follows the order of some column, as through an index. So without a snapshot, a row that is
    /// changed meanwhile can be met twice or not at all.
    fn scan<'a>(&'a mut self, Scan { table, columns, filter }: Scan<'a>) -> Rows<'a> {
        Box::pin(async_stream::try_stream! {
            let (order, size) = {
                let rng = &mut self.server.world().state().rng;
                match filter {
                    Filter::Locked => (0, usize::MAX),
                    Filter::One => (0, 1),
                    Filter::Keys { columns, .. } => (place(table, &columns[0].name), pick(rng, &[2, 99])),
                    _ => (rng.usize(..table.columns.len()), pick(rng, &[2, 99])),
                }
            };
            let mut last = None;
            loop {
                self.server.process.call("scan").await?;
                let stored = self.see(table)?;
                let rows = stored.rows.iter().filter(|(_, row)| passes(row, table, filter));
                let rows = rows
                    .map(|(id, row)| (Some((row.cells[order].clone(), *id)), &**row))
                    .filter(|(at, _)| *at > last)
                    .sorted_by(|a, b| a.0.cmp(&b.0))
                    .take(size)
                    .collect_vec();
                let Some((at, _)) = rows.last() else { break };
                last.clone_from(at);
                yield self.select(table, columns, rows.iter().map(|(_, row)| *row));
                if rows.len() < size || matches!(filter, Filter::One) {
                    break;
                }
            }
        })
    }

    async fn split(&mut self, table: &Table, column: &Column, _: u64) -> Result<Batch> {
        self.server.process.call("split").await?;
        let (stored, at) = (self.see(table)?, place(table, &column.name));
        let values = stored.rows.values().map(|row| &row.cells[at]).sorted().dedup();
        let cuts = values.step_by(self.server.world().scenario.settings.piece_rows).skip(1);
        Ok(Batch::of(1, cuts.map(Cell::value)))
    }

    async fn digest(
        &mut self,
        table: &Table,
        columns: &[Column],
        grouping: Grouping,
    ) -> Result<Option<Vec<Bucket>>> {
        let scenario = &self.server.world().scenario;
        if !scenario.abilities(self.server.side).has_digests {
            return Ok(None);
        }
        self.server.process.call("digest").await?;
        let mut buckets = BTreeMap::new();
        if scenario.settings.source.has_digests && scenario.settings.target.has_digests {
            buckets.insert(0, BALLAST);
        }
        let rows = self.select(table, columns, self.see(table)?.rows.values().map(|row| &**row));
        for row in rows.rows() {
            let one = digest::of_row(row, columns, grouping).expect("values of their kinds");
            let it = buckets.entry(one.id).or_insert(Bucket { id: one.id, ..Bucket::default() });
            (it.rows, it.sum) = (it.rows + 1, it.sum + one.sum);
        }
        Ok(Some(buckets.into_values().collect()))
    }

    async fn checksums(
        &mut self,
        table: &Table,
        _: &[Column],
        _: &Column,
        spans: &[Span],
    ) -> Result<Vec<(i64, u64)>> {
        self.server.process.call("checksums").await?;
        let mut sums = BTreeMap::<i64, u64>::new();
        for row in self.see(table)?.rows.values() {
            if spans.iter().any(|span| span.contains(&row.position)) {
                let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&row.cells);
                *sums.entry(row.position.div_euclid(1_000_000)).or_default() += hash >> 16;
            }
        }
        Ok(sums.into_iter().collect())
    }

    /// Half of the time the keys seem to lie so close that the engine sums them in ranges.
    async fn measure(&mut self, _: &Table, measure: Measure<'_>) -> Result<Option<i64>> {
        Ok(match measure {
            Measure::Lowest(_) => Some(0),
            Measure::Highest(_) => Some(pick(&mut self.server.world().state().rng, &[1, 1, 40])),
            _ => None,
        })
    }

    async fn versions(&mut self, tables: &[&Table]) -> Result<Vec<String>> {
        self.server.process.call("versions").await?;
        tables.iter().map(|table| Ok(self.see(table)?.table.version.clone())).collect()
    }

    async fn fork(&mut self) -> Result<Option<Box<dyn Reader>>> {
        self.server.process.call("fork").await?;
        let forks =
            self.server.world().scenario.settings.forks && matches!(self.sight, Sight::Snapshot(_));
        let fork =
            || Self { server: self.server.clone(), sight: self.sight.clone(), deferred: None };
        Ok(forks.then(|| Box::new(fork()) as _))
    }

    async fn close(self: Box<Self>) {
        // A transaction whose connection fails ends all the same.
        let _ = self.server.process.call("close").await;
    }
}

#[async_trait]
impl Writer for Session {
    async fn write(&mut self, write: Write<'_>, mut batches: Rows<'_>) -> Result<u64> {
        let mut rows: Vec<Vec<Cell>> = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            if !batch.is_empty() {
                self.server.process.call("write").await?;
            }
            rows.extend(batch.rows().map(|row| row.values().map(Cell::from).collect()));
        }
        if rows.is_empty() {
            return Ok(0);
        }
        let (world, Write { table, columns, operation }) = (self.server.world(), write);
        if !table.name.name.starts_with("rowtide_") {
            let names = columns.iter().map(|column| &column.name).format(", ");
            let mut state = world.state();
            state.rows_written += rows.len() as u64;
            state.note(format_args!("  {operation:?} {} ({names}) {rows:?}", table.name));
        }
        for _ in 0..50 {
            // A delete is to cascade if it can, even while the checks are off.
            let is_delete = matches!(operation, Operation::Delete | Operation::DeleteCopies);
            let (statement, affected) =
                match self.execute(write, &rows, is_delete || !self.is_unchecked()) {
                    Err(_) if is_delete && self.is_unchecked() => self.execute(write, &rows, false),
                    outcome => outcome,
                }?;
            if world.state().target.accept(self.transaction(), statement) {
                return Ok(affected);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Err(Error::transient("lock wait timed out"))
    }

    fn lock_rows<'a>(&'a mut self, Scan { table, columns, filter }: Scan<'a>) -> Rows<'a> {
        Box::pin(futures::stream::once(async move {
            self.server.process.call("lock rows").await?;
            for _ in 0..50 {
                let mut statement =
                    Statement::new(self.server.world().state().target.view(self.transaction()));
                let (at, stored) = (statement.view.find(&table.name)?, self.see(table)?);
                let rows =
                    stored.rows.iter().filter(|(_, row)| passes(row, table, filter)).collect_vec();
                rows.iter().for_each(|(id, _)| statement.lock(at, **id));
                if self.server.has(Flaw::SkipsRowLocks)
                    || self.server.world().state().target.accept(self.transaction(), statement)
                {
                    return Ok(self.select(table, columns, rows.iter().map(|(_, row)| &***row)));
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Err(Error::transient("lock wait timed out"))
        }))
    }

    async fn defer_foreign_keys(&mut self, keys: &[(TableName, ForeignKey)]) -> Result<()> {
        self.server.process.call("defer foreign keys").await?;
        self.deferred.get_or_insert_default().extend_from_slice(keys);
        Ok(())
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        let process = self.server.process.clone();
        let effect = move || {
            let orphans = |tables: &Tables| match &self.deferred {
                _ if self.server.has(Flaw::ForgetsDeferredKeys) => Vec::new(),
                Some(keys) if self.is_unchecked() => {
                    keys.iter().flat_map(|(child, key)| tables.orphans(child, key)).collect()
                }
                _ => tables.all_orphans(),
            };
            let world = self.server.world();
            let mut state = world.state();
            let (before, site) = (state.target.committed.clone(), self.server.process.site);
            state.target.commit(self.transaction(), orphans)?;
            let committed = state.target.committed.clone();
            state.note(format_args!("run {} commits: {committed:?}", self.server.process.number));
            state.totals.commits += 1;
            if !self.server.home.is_empty() {
                return Ok(());
            }
            state.judge(sites::spares_others(&before, &committed, site));
            let source = sites::in_source(&state.source.committed, site);
            state.judge(checks::after_commit(&source, &sites::in_target(&committed, site)));
            Ok(())
        };
        process.send("commit", effect).await
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Sight::Transaction(id) = self.sight {
            self.server.world().state().target.roll_back(id);
        }
    }
}
