//! Finds the changes of one table: what its cursor reads, and then what its check adds.

use std::sync::Arc;

use super::changes::{Changes, Sides};
use super::check;
use super::checksums::Window;
use crate::cursor::{Observation, Step};
use crate::driver::{Filter, Measure, Reader, Source, Span};
use crate::plan::Route;
use crate::spool::Scratch;
use crate::state::{Phase, Rejects, TableState};
use crate::track::{self, Keys};
use crate::value::Batch;
use crate::{Check, Error, Link, Progress, Result};

/// What each table's cursor goes by, given its saved state. It must precede the snapshot.
pub(crate) async fn observe(
    source: &dyn Source,
    tables: Vec<(&Route, &TableState)>,
) -> Result<Vec<Observation>> {
    let has_cursor = tables.iter().any(|(route, _)| route.cursor.is_some());
    let seen = if has_cursor { source.observe().await? } else { Observation::default() };
    sights(source, tables, seen).await
}

/// The same from what was `seen` at any earlier time, which only makes the bounds lower.
pub(super) async fn sights(
    source: &dyn Source,
    tables: Vec<(&Route, &TableState)>,
    seen: Observation,
) -> Result<Vec<Observation>> {
    let mut all = Vec::new();
    for (route, state) in tables {
        all.push(route.sight(source, state, seen).await?);
    }
    Ok(all)
}

/// What a pass is to read of a table. The source alone decides that.
pub(crate) struct Reading {
    pub check: Check,
    /// To be committed with the changes.
    pub state: TableState,
    read_from: Option<i64>,
    earlier: Vec<Span>,
    /// What the log names, if the table is tracked and the check does not read every row.
    logged: Option<Keys>,
}

impl Reading {
    /// It must run in the pass's snapshot, before any row is read. A log may call for more than `check`.
    pub async fn begin(
        source: &mut dyn Reader,
        route: &Route,
        saved: &TableState,
        mut step: Option<Step>,
        mut check: Check,
        now: i64,
    ) -> Result<Self> {
        let mut logged = None;
        if let Some((log, step)) = route.log().zip(step.as_mut()) {
            let saved = route.position(saved).filter(|_| check < Check::Compare);
            (step.save, logged) = track::follow(source, &route.source, log, saved, *step).await?;
            check = check.max(match &logged {
                None => Check::Compare,
                Some(keys) if keys.is_doubtful => Check::Audit,
                Some(_) => Check::None,
            });
        }
        let read_from = step.and_then(|step| step.read_from).filter(|_| check < Check::Compare);
        let (mut earlier, mut state) = (Vec::new(), next_state(route, saved, step, check, now));
        if let Some(window) = Window::new(route, step, saved, read_from.is_some()) {
            let (changed, checksums) = window.take(source).await?;
            (earlier, state.checksums) = (changed, Some(checksums));
        }
        Ok(Self { check, state, read_from, earlier, logged })
    }

    /// The rows that the cursor reads, unless the check reads them all.
    pub fn since<'a>(&'a self, route: &'a Route) -> Option<Filter<'a>> {
        let (cursor, from) = route.cursor.as_ref().zip(self.read_from)?;
        Some(match route.log().zip(self.logged.as_ref()) {
            Some((log, keys)) => Filter::Keys { columns: &log.key, keys: &keys.present },
            None => Filter::Since { gauge: &cursor.gauge, from, earlier: &self.earlier },
        })
    }

    /// The keys that a tracked table has lost, as [`crate::mapping::Mapping::source_key`] has them. They
    /// are all that it has lost if the check is none and the route needs no audit.
    pub fn deleted(&self, route: &Route) -> Option<Batch> {
        Some(self.logged.as_ref()?.gone.select(&route.logged_key()?))
    }

    /// The writes that would make the route's target equal to its source.
    pub async fn changes(
        &self,
        link: &Link,
        route: &Arc<Route>,
        rejects: &Rejects,
        sides: &mut Sides,
        scratch: &Scratch,
    ) -> Result<Changes> {
        let stage = if self.check == Check::Compare { "comparing" } else { "reading" };
        (link.progress)(&route.name, Progress::Stage(stage, None));
        let tell = |rows| (link.progress)(&route.name, Progress::Rows(rows));

        let mut changes = Changes::new(link, route.clone(), scratch);
        if let Some(since) = self.since(route) {
            changes.read = changes.fetch(sides, since, &tell).await?;
            changes.read += changes.retry(link, sides, rejects).await?;
        }
        match self.check {
            Check::None => {
                if let Some(keys) = self.deleted(route) {
                    check::take_deleted(link, sides, &mut changes, &keys).await?;
                    count_for_guard(&mut *sides.target, &mut changes).await?;
                }
            }
            Check::Audit => check::audit(link, sides, &mut changes, &tell).await?,
            Check::Compare => check::compare(link, sides, &mut changes, &tell).await?,
            Check::Load => changes.fetch_all_as_new(&mut *sides.source, &tell).await?,
        }
        guard_deletes(&changes).map(|()| changes)
    }
}

/// The state after a pass that takes this step and makes this check, but for its checksums.
pub(super) fn next_state(
    route: &Route,
    saved: &TableState,
    step: Option<Step>,
    check: Check,
    now: i64,
) -> TableState {
    TableState {
        phase: if route.design.is_some() { Phase::Building } else { Phase::Synced },
        target: route.target.version.clone(),
        epoch: route.epoch.clone(),
        position: step.map(|step| step.save),
        checksums: None,
        audited: if check >= Check::Audit { now } else { saved.audited },
        compared: if check >= Check::Compare { now } else { saved.compared },
        ..saved.clone()
    }
}

const ALWAYS_ALLOWED: u64 = 100;

/// Counts the target's rows, but no further than the guard needs.
pub(crate) async fn count_for_guard(target: &mut dyn Reader, changes: &mut Changes) -> Result<()> {
    let (route, deletes) = (&changes.route, changes.deletes.len() + changes.marks.len());
    let (key, most) = (&route.mapping.target[0], route.rules.max_deletes);
    if deletes <= most.unwrap_or(ALWAYS_ALLOWED) {
        return Ok(());
    }
    let twice = Measure::Beyond(key, 2 * deletes);
    changes.target_rows = if most.is_none() && target.measure(&route.live, twice).await?.is_some() {
        2 * deletes
    } else {
        target.measure(&route.live, Measure::Rows(key)).await?.map_or(0, i64::unsigned_abs)
    };
    Ok(())
}

pub(crate) fn guard_deletes(changes: &Changes) -> Result<()> {
    let (deletes, rows) = (changes.deletes.len() + changes.marks.len(), changes.target_rows);
    // Without a key, a changed row is a delete and an insert.
    let replaced = if changes.route.mapping.is_keyed { 0 } else { changes.inserts.len() };
    let deletes = deletes.saturating_sub(replaced);
    if deletes <= changes.route.rules.max_deletes.unwrap_or(ALWAYS_ALLOWED.max(rows / 2)) {
        return Ok(());
    }
    Err(Error::refused(format!("this run would delete {deletes} of the target's {rows} rows"))
        .with_hint(format!("if the source is right, pass --max-deletes {deletes}")))
}
