//! A group of tables while it is being synced: its stages, its commits and its reports.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::{Reports, Run, build, collation, load, pass, revise};
use crate::driver::{Purpose, Writer};
use crate::plan::{Group, Revision, Route, Standing};
use crate::schema::{ForeignKey, Index, Isolation, TableName};
use crate::state::{Claim, Record, Records, Rejects, Shape, TableState};
use crate::{Check, Deletes, Error, ErrorKind, Link, Progress, Result, TableReport};

/// Begins a note that outlives its attempt.
const ALTERED: &str = "schema: ";

pub(super) struct Team {
    pub members: Vec<Member>,
    pub references: Vec<(TableName, ForeignKey)>,
}

/// A table while it is being synced.
pub(super) struct Member {
    pub route: Arc<Route>,
    pub claim: Claim,
    /// As last committed, or as a new table starts out.
    pub state: TableState,
    /// The pieces that are marked as done.
    pub pieces: BTreeSet<i64>,
    /// As last committed.
    pub rejects: Rejects,
    /// What has been done to its schema.
    pub altered: Vec<String>,
    pub start: Start,
    /// Whether the table was created without its primary key, which a load is to add.
    pub lacks_key: bool,
    /// The indexes that a load creates the table with.
    pub early_indexes: Vec<Index>,
    pub report: TableReport,
}

/// How the run begins for a table.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    /// With a load of all its pieces.
    Load,
    /// With the pieces that an earlier load left undone.
    Resume,
    /// With a pass that inserts every row, because constraints are live.
    Fill,
    Pass,
}

impl Team {
    pub fn new(group: Group, records: &mut Records, earlier: &Reports, link: &Link) -> Self {
        let opening = |route: &Route| {
            let record = records.remove(&route.target.name.to_string()).unwrap_or_default();
            let state = match &route.standing {
                Standing::Absent => {
                    let shape = Shape { columns: route.shape.columns.clone(), ..Shape::default() };
                    TableState { created: true, shape, ..TableState::default() }
                }
                Standing::Foreign => TableState::default(),
                Standing::Empty => record.state.clone().unwrap_or_default(),
                Standing::Known(state) => TableState::clone(state),
            };
            (load::start(route, &state, &group, &record.pieces), state, record)
        };
        let openings = group.routes.iter().map(opening).collect_vec();
        let member = |(route, (start, mut state, record)): (Route, (Start, TableState, Record))| {
            state.site_column = route.share.as_ref().map(|share| share.name.clone());
            state.source.clone_from(&route.source.identity);
            if link.options.full {
                state.overwritten.clear();
            }
            let is_marked = matches!(route.deletes, Deletes::Mark(_));
            if state.deletes.is_some() || is_marked || link.options.adopt {
                state.deletes = Some(route.deletes.clone());
            }
            state.left_out = route.left_out.iter().cloned().collect();
            let mut report = route.report();
            if let Some(earlier) = earlier.get(&route.name) {
                (report.read, report.written, report.deleted) =
                    (earlier.read, earlier.written, earlier.deleted);
                report
                    .notes
                    .extend(earlier.notes.iter().filter(|it| it.starts_with(ALTERED)).cloned());
            }
            let wants_key =
                route.design.as_ref().is_some_and(|design| !design.table.primary_key.is_empty());
            let lacks_key = wants_key && route.target.primary_key.is_empty();
            let (claim, pieces, rejects) = (record.claim, record.pieces, record.rejects);
            let (route, altered, early_indexes) = (Arc::new(route), Vec::new(), Vec::new());
            Member {
                route,
                claim,
                state,
                pieces,
                rejects,
                altered,
                start,
                lacks_key,
                early_indexes,
                report,
            }
        };
        Self {
            members: group.routes.into_iter().zip(openings).map(member).collect(),
            references: group.references,
        }
    }

    pub async fn sync(mut self, run: &Arc<Run>) -> Vec<TableReport> {
        let error = match self.bring_up_to_date(run).await {
            Err(error) if error.kind() == ErrorKind::Constraint => {
                Some(self.blame(run, error).await)
            }
            outcome => outcome.err(),
        };
        self.finish(run, error)
    }

    /// The reports, once the work has ended well or with this error.
    pub fn finish(self, run: &Run, error: Option<Error>) -> Vec<TableReport> {
        let finish = |Member { route, state, rejects, altered, mut report, .. }| {
            if !altered.is_empty() {
                report.notes.push(format!("{ALTERED}{}", altered.join("; ")));
            }
            report.skipped = rejects.len() as u64;
            report
                .notes
                .extend(rejects.values().take(3).map(|it| format!("skipped {}", it.reason)));
            report.notes.extend(state.overwritten.iter().map(|column| {
                format!(
                    "the target sets {column} itself, so it is not compared until the next --full"
                )
            }));
            run.tell(&route, Progress::Finished);
            if error.is_none() {
                let except = if rejects.is_empty() { "" } else { "; not the skipped rows" };
                report.guarantee = route.guarantee(report.check) + except;
            }
            TableReport { error: error.clone(), ..report }
        };
        self.members.into_iter().map(finish).collect()
    }

    async fn bring_up_to_date(&mut self, run: &Arc<Run>) -> Result<()> {
        let revisions = self.revisions();
        let job = run.take_jobs(usize::from(!revisions.is_empty())).await;
        revise::revise(run, self, &revisions).await?;
        drop(job);

        let shows_one_instant = load::load(run, self).await?;
        let _job = run.take_jobs(1).await;
        if !shows_one_instant {
            pass::pass(run, self).await?;
        }
        // Tables that were read at different moments may fit together after another pass.
        build::build(run, self, !self.has_snapshots() && !run.is_last_attempt).await
    }

    pub fn routes(&self) -> impl Iterator<Item = &Route> {
        self.members.iter().map(|member| &*member.route)
    }

    /// Each with the place of its table in the team.
    pub fn revisions(&self) -> Vec<(usize, Revision)> {
        let revisions = self.routes().enumerate().flat_map(|(at, route)| {
            route.revisions.iter().map(move |revision| (at, revision.clone()))
        });
        revisions.collect()
    }

    /// The versions that the tables of these states have after the run's alterations. The states
    /// record the change for the other sites.
    pub async fn trace_versions(
        &self,
        writer: &mut dyn Writer,
        states: &mut [(usize, TableState)],
    ) -> Result<Vec<String>> {
        let tables = states.iter().map(|(at, _)| &self.members[*at].route.target).collect_vec();
        let versions = writer.versions(&tables).await?;
        for ((_, state), table, version) in itertools::izip!(states, tables, &versions) {
            if state.site_column.is_some() {
                state.lineage.record(&table.version, version);
            }
        }
        Ok(versions)
    }

    pub fn has_snapshots(&self) -> bool {
        self.routes().all(|route| route.source.isolation == Isolation::Snapshots)
    }

    /// Gives a broken constraint its remedy. Rows that were read at different moments may fit
    /// together the next time.
    async fn blame(&self, run: &Run, error: Error) -> Error {
        let _job = run.take_jobs(1).await;
        if let Err(lost) = self.confirm_claims(run).await
            && lost.kind() == ErrorKind::Refused
        {
            return lost;
        }
        let twins = collation::twins(run, self).await.unwrap_or_default();
        let mut usual = String::from(
            "the source's rows break a constraint of the target: correct the rows, or change the target's table",
        );
        if self.routes().any(|route| route.share.is_some()) {
            usual += ". Another site's row may be the cause: a unique key needs the site column, \
                and a reference between sites needs its parent on both sides";
        }
        let hint = error.hint().or(twins.as_deref()).unwrap_or(&usual);
        let kind = if self.has_snapshots() { ErrorKind::Constraint } else { ErrorKind::Transient };
        error.clone().with_hint(hint).with_kind(kind)
    }

    /// A run that has lost its lock can meet its successor's rows before it comes to save its state.
    async fn confirm_claims(&self, run: &Run) -> Result<()> {
        let mut writer = run.link.target.begin(Purpose::Change).await?;
        let states = self.members.iter().map(|it| (&it.claim, &it.state)).collect_vec();
        let outcome = run.store.save(&mut *writer, &states).await;
        writer.close().await;
        outcome
    }

    pub fn purpose(&self) -> Purpose {
        if self.references.is_empty() && self.routes().all(|route| route.design.is_some()) {
            Purpose::Load
        } else {
            Purpose::Change
        }
    }

    /// Commits a transaction together with new states, given by the member's place in the team.
    pub async fn commit(
        &mut self,
        run: &Run,
        mut writer: Box<dyn Writer>,
        states: &[(usize, TableState)],
    ) -> Result<()> {
        let claimed: Vec<_> =
            states.iter().map(|(at, state)| (&self.members[*at].claim, state)).collect();
        run.store.save(&mut *writer, &claimed).await?;
        // Any new state either starts a load afresh or follows one, so earlier marks mean nothing.
        let marks: Vec<_> = states
            .iter()
            .map(|(at, _)| (&self.members[*at].claim, &self.members[*at].pieces))
            .collect();
        run.store.unmark(&mut *writer, &marks).await?;
        writer.commit().await?;
        for (at, state) in states {
            self.members[*at].state = state.clone();
            self.members[*at].pieces.clear();
        }
        Ok(())
    }
}

impl Member {
    pub fn record_check(&mut self, check: Check) {
        self.report.check = self.report.check.max(check);
    }
}
