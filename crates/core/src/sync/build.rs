//! Builds the indexes and foreign keys that the catalog does not show yet, and finishes loaded tables.

use std::sync::Arc;

use itertools::Itertools;

use super::{Run, Team, join};
use crate::driver::{Alteration, Purpose};
use crate::plan::Route;
use crate::schema::Catalog;
use crate::state::{Phase, Shape, TableState};
use crate::{ErrorKind, Progress, Result};

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Empty,
    Loaded { may_mend: bool },
}

/// Finishes the tables whose rows are there. If another attempt `may_mend` rows that break a key, they
/// are a transient error. Otherwise the key is left out, with a note.
pub(super) async fn build(run: &Run, team: &mut Team, may_mend: bool) -> Result<()> {
    let unfinished =
        team.members.iter().positions(|it| it.state.phase != Phase::Synced).collect_vec();
    let routes = routes(team, &unfinished);
    let mut steps = steps(&routes, true);
    steps.retain(|(at, step)| {
        !matches!(step, Alteration::AddIndex(_, index) if team.members[*at].early_indexes.contains(index))
    });
    if run.link.options.site.is_none()
        || steps.iter().all(|(_, it)| matches!(it, Alteration::FinishLoad(_)))
    {
        return carry_out(run, team, &routes, steps, Stage::Loaded { may_mend }).await;
    }
    let lock = join::turn(&run.link, team.routes().map(|route| &route.target.name)).await?;
    let outcome = async {
        let catalog = run.link.target.describe().await?;
        steps.retain(|(_, step)| !is_done(*step, &catalog));
        carry_out(run, team, &routes, steps, Stage::Loaded { may_mend }).await
    };
    let outcome = outcome.await;
    lock.release().await;
    outcome
}

/// Gives the tables at these places their indexes and foreign keys before their rows.
pub(super) async fn constrain(run: &Run, team: &mut Team, places: &[usize]) -> Result<()> {
    let routes = routes(team, places);
    carry_out(run, team, &routes, steps(&routes, false), Stage::Empty).await
}

fn routes(team: &Team, places: &[usize]) -> Vec<(usize, Arc<Route>)> {
    places.iter().map(|&at| (at, team.members[at].route.clone())).collect()
}

/// A foreign key needs its parent's unique index, so all indexes come first.
fn steps(routes: &[(usize, Arc<Route>)], is_loaded: bool) -> Vec<(usize, Alteration<'_>)> {
    let mut steps = Vec::new();
    for (at, route) in routes {
        let finish = is_loaded.then_some(Alteration::FinishLoad(&route.target));
        steps.extend(route.missing_indexes().chain(finish).map(|step| (*at, step)));
    }
    for (at, route) in routes {
        steps.extend(route.missing_foreign_keys().map(|step| (*at, step)));
    }
    steps
}

/// Whether another site has taken the step since it was planned.
fn is_done(step: Alteration<'_>, catalog: &Catalog) -> bool {
    match step {
        Alteration::AddIndex(table, index) => catalog.table(&table.name).is_some_and(|it| {
            it.indexes.iter().map(Shape::of_index).contains(&Shape::of_index(index))
        }),
        Alteration::AddForeignKey(table, key) => catalog.table(&table.name).is_some_and(|it| {
            it.foreign_keys.iter().map(Shape::of_foreign_key).contains(&Shape::of_foreign_key(key))
        }),
        _ => false,
    }
}

async fn carry_out(
    run: &Run,
    team: &mut Team,
    routes: &[(usize, Arc<Route>)],
    steps: Vec<(usize, Alteration<'_>)>,
    stage: Stage,
) -> Result<()> {
    if routes.is_empty() {
        return Ok(());
    }
    let state = |(at, route): &(usize, Arc<Route>)| {
        let old = team.members[*at].state.clone();
        let phase = if stage == Stage::Empty { old.phase.clone() } else { Phase::Synced };
        (*at, TableState { phase, shape: route.shape.clone(), ..old })
    };
    let mut states = routes.iter().map(state).collect_vec();
    let has_skipped = team.members.iter().any(|member| !member.rejects.is_empty());
    for (at, step) in steps {
        let member = &mut team.members[at];
        run.tell(&member.route, Progress::Stage("indexing", None));
        let Err(error) = run.link.target.alter(step).await else { continue };
        let (what, columns) = match (step, error.kind()) {
            // It is tried again on each run, since the skipped rows may be its parents.
            (Alteration::AddForeignKey(_, it), ErrorKind::Constraint) if has_skipped => {
                for (_, state) in states.iter_mut().filter(|(place, _)| *place == at) {
                    state.shape.constraints.remove(&Shape::of_foreign_key(it));
                }
                ("foreign key", &it.columns)
            }
            (_, ErrorKind::Constraint) if stage == (Stage::Loaded { may_mend: true }) => {
                return Err(error.with_kind(ErrorKind::Transient).at(&member.route.name));
            }
            (Alteration::AddIndex(_, it), ErrorKind::Constraint | ErrorKind::Unsupported) => {
                ("index", &it.columns)
            }
            (Alteration::AddForeignKey(_, it), ErrorKind::Constraint | ErrorKind::Unsupported) => {
                ("foreign key", &it.columns)
            }
            _ => return Err(error.at(&member.route.name)),
        };
        member
            .report
            .notes
            .push(format!("not carried over: the {what} on ({}): {error}", columns.join(", ")));
    }
    let mut writer = run.link.target.begin(Purpose::Load).await?;
    let versions = team.trace_versions(&mut *writer, &mut states).await?;
    for ((_, state), version) in states.iter_mut().zip(versions) {
        state.target = version;
    }
    team.commit(run, writer, &states).await
}
