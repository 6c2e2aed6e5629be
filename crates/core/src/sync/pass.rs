//! A pass: finds the changes of one group in one snapshot, and commits them with the new positions.

use super::changes::{Changes, Sides};
use super::{
    Member, Run, Start, Team, apply, check, checksums, collation, confirm_versions, orphans,
};
use crate::cursor::Observation;
use crate::driver::Filter;
use crate::spool::Scratch;
use crate::state::{Phase, TableState};
use crate::{Check, Error, ErrorKind, Progress, Result};

/// The sync algorithm.
async fn pass_once(run: &Run, team: &mut Team, at_least: Check) -> Result<apply::Outcome> {
    // Observed before the snapshot, so that nothing which the snapshot misses lies below the bound.
    let has_cursor = team.routes().any(|route| route.cursor.is_some());
    let seen = if has_cursor { run.link.source.observe().await? } else { Observation::default() };
    let mut sides = Sides::open(&run.link, &team.routes().collect::<Vec<_>>()).await?;

    // Every change is known before the first is written: a new row may need a deleted one's values.
    let scratch = Scratch::new();
    let mut found = (Vec::new(), Vec::new());
    for member in &mut team.members {
        let changes = find(run, member, &seen, &mut sides, at_least, &scratch).await;
        found.extend([changes.map_err(|e| e.at(&member.route.name))?]);
    }
    confirm_versions(&mut *sides.source, &team.routes().collect::<Vec<_>>()).await?;
    sides.close().await;

    let (mut changes, states) = found;
    orphans::skip(&mut changes)?;
    match apply::apply(run, team, &changes, states).await {
        Err(error) if error.kind() == ErrorKind::Constraint => {
            collation::drop_loose_references(run, team, &changes).await?;
            Err(orphans::blame(&changes, error))
        }
        outcome => outcome,
    }
}

/// The changes of one table, and the state that goes with them.
async fn find(
    run: &Run,
    member: &mut Member,
    seen: &Observation,
    sides: &mut Sides,
    at_least: Check,
    scratch: &Scratch,
) -> Result<(Changes, TableState)> {
    let (route, saved) = (member.route.clone(), &member.state);
    let step = route.step(saved, seen);
    let check = match member.start {
        Start::Fill => Check::Load,
        _ => route.check(saved, step, &run.link.options, run.now).max(at_least),
    };
    let tell = |rows| run.tell(&route, Progress::Rows(rows));
    run.tell(
        &route,
        Progress::Stage(if check == Check::Compare { "comparing" } else { "reading" }, None),
    );

    let read_from = step.and_then(|step| step.read_from).filter(|_| check < Check::Compare);
    let (earlier, checksums) =
        checksums::take(&mut *sides.source, &route, step, saved, read_from).await?;
    let mut changes = Changes::new(&run.link, route.clone(), scratch);
    if let Some((cursor, from)) = route.cursor.as_ref().zip(read_from) {
        let since = Filter::Since { gauge: &cursor.gauge, from, earlier: &earlier };
        changes.read = changes.fetch(sides, since, &tell).await?;
        changes.read += changes.retry(&run.link, sides, &member.rejects).await?;
    }
    match check {
        Check::None => {}
        Check::Audit => check::audit(&run.link, sides, &mut changes, &tell).await?,
        Check::Compare => check::compare(&run.link, sides, &mut changes, &tell).await?,
        Check::Load => changes.fetch_all_as_new(&mut *sides.source, &tell).await?,
    }
    guard_deletes(&changes, route.rules.max_deletes)?;

    let state = TableState {
        phase: if route.design.is_some() { Phase::Building } else { Phase::Synced },
        target: route.target.version.clone(),
        epoch: route.epoch.clone(),
        position: step.map(|step| step.save),
        checksums,
        audited: if check >= Check::Audit { run.now } else { saved.audited },
        compared: if check >= Check::Compare { run.now } else { saved.compared },
        ..saved.clone()
    };
    member.record_check(check);
    Ok((changes, state))
}

/// Runs a pass, and another where the first shows that it is needed.
pub(super) async fn pass(run: &Run, team: &mut Team) -> Result<()> {
    let is_constraint =
        |outcome: &Result<_>| outcome.as_ref().is_err_and(|e| e.kind() == ErrorKind::Constraint);
    let mut outcome = pass_once(run, team, Check::None).await;
    // A delete that no audit has found yet may be in the way.
    if is_constraint(&outcome)
        && team.members.iter().any(|member| member.report.check == Check::None)
    {
        outcome = pass_once(run, team, Check::Audit).await;
    }
    if matches!(outcome, Ok(apply::Outcome::Cascaded)) {
        outcome = pass_once(run, team, Check::None).await;
    }
    outcome.map(drop)
}

fn guard_deletes(changes: &Changes, max_deletes: Option<u64>) -> Result<()> {
    const ALWAYS_ALLOWED: u64 = 100;
    let (deletes, rows) = (changes.deletes.len() + changes.marks.len(), changes.target_rows);
    // Without a key, a changed row is a delete and an insert.
    let replaced = if changes.route.mapping.is_keyed { 0 } else { changes.inserts.len() };
    let deletes = deletes.saturating_sub(replaced);
    if deletes <= max_deletes.unwrap_or(ALWAYS_ALLOWED.max(rows / 2)) {
        return Ok(());
    }
    Err(Error::refused(format!("this run would delete {deletes} of the target's {rows} rows"))
        .with_hint(format!("if the source is right, pass --max-deletes {deletes}")))
}
