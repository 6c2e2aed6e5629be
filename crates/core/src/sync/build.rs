//! Finishes loaded tables: builds the indexes and foreign keys that the catalog does not show yet.

use super::{Run, Team};
use crate::driver::{Alteration, Purpose};
use crate::state::{Phase, Shape, TableState};
use crate::{ErrorKind, Progress, Result};

pub(super) async fn build(run: &Run, team: &mut Team) -> Result<()> {
    let unfinished =
        team.members.iter().enumerate().filter(|(_, member)| member.state.phase != Phase::Synced);
    let (routes, mut states): (Vec<_>, Vec<_>) = unfinished
        .map(|(at, it)| {
            let shape = it.route.shape.clone();
            (
                (at, it.route.clone()),
                (at, TableState { phase: Phase::Synced, shape, ..it.state.clone() }),
            )
        })
        .unzip();
    if routes.is_empty() {
        return Ok(());
    }
    // A foreign key needs its parent's unique index, so all indexes come first.
    let mut steps = Vec::new();
    for (at, route) in &routes {
        steps.extend(
            route
                .missing_indexes()
                .chain([Alteration::FinishLoad(&route.target)])
                .map(|step| (*at, step)),
        );
    }
    for (at, route) in &routes {
        steps.extend(route.missing_foreign_keys().map(|step| (*at, step)));
    }
    // Tables that were read at different moments may fit together after another pass.
    let may_mend = !team.has_snapshots() && !run.is_last_attempt;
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
            (_, ErrorKind::Constraint) if may_mend => {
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
    let tables: Vec<_> = routes.iter().map(|(_, route)| &route.target).collect();
    for ((_, state), version) in states.iter_mut().zip(writer.versions(&tables).await?) {
        state.target = version;
    }
    team.commit(run, writer, &states).await
}
