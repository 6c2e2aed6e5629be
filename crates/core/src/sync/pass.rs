//! A pass: finds the changes of one group in one snapshot, and commits them with the new positions.

use super::changes::{Changes, Sides};
use super::glance::{Unchanged, glance};
use super::reading::{Reading, observe};
use super::{Member, Run, Start, Team, apply, collation, confirm_versions, orphans};
use crate::cursor::Observation;
use crate::plan::list;
use crate::spool::Scratch;
use crate::state::TableState;
use crate::{Check, ErrorKind, Result};

/// The sync algorithm.
async fn pass_once(run: &Run, team: &mut Team, at_least: Check) -> Result<apply::Outcome> {
    // Observed before the snapshot, so that nothing which the snapshot misses lies below the bound.
    let seen =
        observe(&*run.link.source, team.members.iter().map(|it| (&*it.route, &it.state)).collect())
            .await?;
    let (mut sides, unchanged) = open(run, team, &seen, at_least).await?;

    // Every change is known before the first is written: a new row may need a deleted one's values.
    let scratch = Scratch::new();
    let mut found = (Vec::new(), Vec::new());
    for (member, seen, unchanged) in itertools::izip!(&mut team.members, &seen, unchanged) {
        let changes = match unchanged {
            Some(unchanged) => Ok(no_changes(run, member, unchanged, &scratch)),
            None => find(run, member, seen, &mut sides, at_least, &scratch).await,
        };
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

/// Takes the snapshots, and glances at the small tables if there are several.
async fn open(
    run: &Run,
    team: &Team,
    seen: &[Observation],
    at_least: Check,
) -> Result<(Sides, Vec<Option<Unchanged>>)> {
    let routes: Vec<_> = team.routes().collect();
    if team.members.iter().filter_map(Member::rows_at_a_glance).count() > 1 {
        let mut sides = Sides::open(&run.link, &routes).await?;
        let tables: Vec<_> = team.members.iter().zip(seen).collect();
        match glance(run, &mut sides, &tables, at_least).await {
            // Reading the tables one by one shows which is at fault.
            Err(error) if !error.is_transient() => {}
            Err(error) => {
                return Err(error.at(list(&routes.iter().map(|it| &it.name).collect::<Vec<_>>())));
            }
            Ok(unchanged) => return Ok((sides, unchanged)),
        }
    }
    Ok((Sides::open(&run.link, &routes).await?, seen.iter().map(|_| None).collect()))
}

fn no_changes(
    run: &Run,
    member: &mut Member,
    found: Unchanged,
    scratch: &Scratch,
) -> (Changes, TableState) {
    let mut changes = Changes::new(&run.link, member.route.clone(), scratch);
    changes.read = found.read;
    member.record_check(found.check);
    (changes, found.state)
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
    let reading = Reading::begin(&mut *sides.source, &route, saved, step, check, run.now).await?;
    let changes = reading.changes(&run.link, &route, &member.rejects, sides, scratch).await?;
    let before = if reading.check == Check::None { saved.rows } else { Some(changes.target_rows) };
    let gone = changes.deletes.len() + changes.marks.len();
    let rows = before.map(|rows| (rows + changes.inserts.len()).saturating_sub(gone));
    member.record_check(reading.check);
    Ok((changes, TableState { rows, ..reading.state }))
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
