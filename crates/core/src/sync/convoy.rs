//! Takes many small groups through one snapshot and one commit, as far as nothing has changed in them.
//! Any other group, and each one after any trouble, is left to a pass of its own.

use itertools::Itertools;

use super::changes::Sides;
use super::glance::{Unchanged, glance};
use super::reading::observe;
use super::{Run, Team, confirm_versions};
use crate::driver::Purpose;
use crate::{Check, Result, TableReport};

/// Beyond these, another connection gains more than its round trips cost.
const MOST_TABLES: usize = 250;
const MOST_ROWS: u64 = 400_000;

/// Those that have more than one team are convoys.
pub(super) fn form(teams: Vec<Team>) -> Vec<Vec<Team>> {
    let (mut all, mut convoy, mut size) = (Vec::new(), Vec::new(), (0, 0));
    for team in teams {
        let rows: Option<u64> = team.members.iter().map(|it| it.rows_at_a_glance()).sum();
        let Some(rows) = rows else {
            all.push(vec![team]);
            continue;
        };
        size = (size.0 + team.members.len(), size.1 + rows);
        convoy.push(team);
        if size.0 >= MOST_TABLES || size.1 >= MOST_ROWS {
            all.push(std::mem::take(&mut convoy));
            size = (0, 0);
        }
    }
    all.extend((!convoy.is_empty()).then_some(convoy));
    all
}

/// Returns the reports of the teams that are done, and the other teams.
pub(super) async fn settle(run: &Run, teams: Vec<Team>) -> (Vec<TableReport>, Vec<Team>) {
    let _job = run.take_jobs(1).await;
    let found = match look(run, &teams).await {
        Ok(found) => commit(run, &teams, &found).await.map(|()| found),
        error => error,
    };
    let Ok(found) =
        found.inspect_err(|error| tracing::debug!("taking each group by itself: {error}"))
    else {
        return (Vec::new(), teams);
    };
    let (mut reports, mut others) = (Vec::new(), Vec::new());
    for (mut team, found) in teams.into_iter().zip(found) {
        let Some(found) = found else {
            others.push(team);
            continue;
        };
        for (member, Unchanged { check, state, read }) in team.members.iter_mut().zip(found) {
            member.record_check(check);
            (member.state, member.report.read) = (state, member.report.read + read);
        }
        reports.extend(team.finish(run, None));
    }
    (reports, others)
}

/// For each team, what was found of its tables if none has changed.
type Found = Vec<Option<Vec<Unchanged>>>;

async fn look(run: &Run, teams: &[Team]) -> Result<Found> {
    let members = teams.iter().flat_map(|team| &team.members).collect_vec();
    let routes = members.iter().map(|it| &*it.route).collect_vec();
    let saved = members.iter().map(|it| (&*it.route, &it.state)).collect();
    let seen = observe(&*run.link.source, saved).await?;
    // A table that is locked must not hold up the others, nor keep them from being altered.
    let (sources, targets): (Vec<_>, Vec<_>) =
        routes.iter().map(|it| (&it.source, &it.target)).unzip();
    let source = run.link.source.hasty_snapshot(&sources).await?;
    let mut sides = Sides { source, target: run.link.target.hasty_snapshot(&targets).await? };
    let tables = members.into_iter().zip(&seen).collect_vec();
    let mut found = glance(run, &mut sides, &tables, Check::None).await?.into_iter();
    confirm_versions(&mut *sides.source, &routes).await?;
    sides.close().await;
    let of_team = |team: &Team| found.by_ref().take(team.members.len()).collect_vec();
    Ok(teams.iter().map(of_team).map(|tables| tables.into_iter().collect()).collect())
}

async fn commit(run: &Run, teams: &[Team], found: &Found) -> Result<()> {
    let mut states = Vec::new();
    for (team, found) in teams.iter().zip(found) {
        let tables = team.members.iter().zip(found.iter().flatten());
        states.extend(tables.map(|(member, found)| (&member.claim, &found.state)));
    }
    if states.is_empty() {
        return Ok(());
    }
    let mut writer = run.link.target.begin(Purpose::Load).await?;
    run.store.save(&mut *writer, &states).await?;
    writer.commit().await
}
