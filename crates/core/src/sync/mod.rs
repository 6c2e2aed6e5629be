//! A run: takes the lock, plans, and syncs each group, trying again where that can help.

mod ahead;
mod apply;
mod balance;
mod build;
mod changes;
mod check;
mod checksums;
mod collation;
mod convoy;
mod cut;
mod digests;
mod frame;
mod glance;
mod join;
mod load;
mod order;
mod orphans;
mod overwritten;
mod parking;
mod pass;
mod patience;
mod reading;
mod references;
mod revise;
mod sieve;
mod team;
mod total;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use itertools::Itertools;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::task::{JoinError, JoinSet};

pub(crate) use changes::{Changes, Scribe, Sides};
pub(crate) use digests::summed;
pub(crate) use frame::Frame;
pub(crate) use join::Notes;
pub(crate) use order::{Order, skipped, update_columns};
pub(crate) use patience::Patience;
pub(crate) use reading::{Reading, count_for_guard, guard_deletes, observe};
pub(crate) use sieve::Sieve;
pub use total::Total;
pub(crate) use total::total;

use team::{Member, Start, Team};

use crate::cursor::Observation;
use crate::driver::{Lock, Reader, Target};
use crate::plan::{Intent, Plan, Route, Selection, list};
use crate::schema::TableName;
use crate::state::Store;
use crate::{Error, Link, Progress, Result, SyncReport, TableReport};

/// The server may take a moment to notice that a killed run's connection is gone.
const LOCK_WAIT: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(5);

/// What the groups of one attempt share.
struct Run {
    link: Link,
    store: Store,
    jobs: Semaphore,
    max_jobs: usize,
    /// When the attempt began, in seconds since 1970.
    now: i64,
    is_last_attempt: bool,
    /// The latest observation that a first load has made.
    last_seen: Mutex<Option<(tokio::time::Instant, Observation)>>,
}

type Reports = BTreeMap<String, TableReport>;

pub(crate) async fn run(link: &Link) -> Result<SyncReport> {
    let began = Instant::now();
    let mut reports = Reports::new();
    let mut notes = join::Notes::new();
    let mut patience = Patience::new(&link.options);
    loop {
        let outcome = attempt(link, &mut reports, &mut notes, patience.is_at_an_end()).await;
        let trouble = match &outcome {
            Ok(()) => {
                reports.values().find_map(|it| it.error.as_ref().filter(|e| e.is_transient()))
            }
            // Tables that are done stay done, and the rest keep the error that they already have.
            Err(error) => Some(error).filter(|it| it.is_transient() || has_open(&reports)),
        };
        let Some((error, delay)) = trouble.and_then(|it| Some((it, patience.after(it)?))) else {
            if !has_open(&reports) {
                outcome?;
            }
            break;
        };
        tracing::info!("trying again in {delay:?}: {error}");
        tokio::time::sleep(delay).await;
    }
    for (name, earlier) in notes {
        if let Some(TableReport { notes, .. }) = reports.get_mut(&name) {
            *notes = earlier.into_iter().chain(notes.drain(..)).unique().collect();
        }
    }
    Ok(SyncReport {
        tables: reports.into_values().collect(),
        seconds: began.elapsed().as_secs_f64(),
    })
}

/// Whether an earlier attempt has left tables to be tried again.
fn has_open(reports: &Reports) -> bool {
    reports.values().any(|report| report.error.as_ref().is_some_and(Error::is_transient))
}

/// Syncs each group that has no report yet, or one with an error that a retry can help.
async fn attempt(
    link: &Link,
    reports: &mut Reports,
    notes: &mut join::Notes,
    is_last_attempt: bool,
) -> Result<()> {
    let selection = Selection::new(link).await?;
    let lock = lock(&*link.target, &selection.locks(), &link.options.stored_site()).await?;
    let work = async {
        let plan = match link.options.site {
            Some(_) => join::plan(link, selection, reports, notes).await?,
            None => Plan::new(link, selection, Intent::Write).await?,
        };
        sync_groups(link, plan, reports, is_last_attempt).await
    };
    let outcome = work.await;
    lock.release().await;
    outcome
}

pub(crate) async fn lock(
    target: &dyn Target,
    names: &[TableName],
    site: &str,
) -> Result<Box<dyn Lock>> {
    let mut delays = LOCK_WAIT.build();
    loop {
        if let Some(lock) = target.lock(names, site).await.map_err(|e| e.at("target"))? {
            return Ok(lock);
        }
        let delay = delays.next().ok_or_else(|| {
            let some = if names.len() > 1 { "one or more of " } else { "" };
            let part = if site.is_empty() { String::new() } else { format!("site {site} of ") };
            Error::refused(format!(
                "another run of rowtide holds the lock on {part}{some}{}",
                list(names)
            ))
            .with_hint("let it finish, or stop it: the lock ends with its process, or two minutes after a lost connection")
        })?;
        tokio::time::sleep(delay).await;
    }
}

async fn sync_groups(
    link: &Link,
    mut plan: Plan,
    reports: &mut Reports,
    is_last_attempt: bool,
) -> Result<()> {
    let mut unsynced = std::mem::take(&mut plan.refused);
    unsynced.append(&mut plan.left_out);
    unsynced.retain(|report| is_open(reports, &report.name));
    let (run, teams) = Run::begin(link, plan, reports, is_last_attempt).await?;
    for report in unsynced {
        let notes = reports.remove(&report.name).map(|earlier| earlier.notes).unwrap_or_default();
        reports.insert(report.name.clone(), TableReport { notes, ..report });
    }
    let (mut tasks, mut started) = (JoinSet::new(), HashMap::new());
    let mut waiting = convoy::form(teams);
    loop {
        for teams in waiting.drain(..) {
            let members = teams.iter().flat_map(|team| &team.members);
            let outlines = members.map(|member| member.report.clone()).collect_vec();
            started.insert(tasks.spawn(work(run.clone(), teams)).id(), outlines);
        }
        let Some(finished) = tasks.join_next().await else { return Ok(()) };
        let (finished, left) = finished.unwrap_or_else(|cause| {
            let (outlines, error) =
                (started.remove(&cause.id()).unwrap_or_default(), stopped(cause));
            let failed = |it| TableReport { error: Some(error.clone()), ..it };
            (outlines.into_iter().map(failed).collect(), Vec::new())
        });
        reports.extend(finished.into_iter().map(|report| (report.name.clone(), report)));
        waiting.extend(left.into_iter().map(|team| vec![team]));
    }
}

/// Syncs one team, or settles what it can of a convoy and returns the rest.
async fn work(run: Arc<Run>, teams: Vec<Team>) -> (Vec<TableReport>, Vec<Team>) {
    match <[Team; 1]>::try_from(teams) {
        Ok([team]) => (team.sync(&run).await, Vec::new()),
        Err(teams) => convoy::settle(&run, teams).await,
    }
}

fn is_open(reports: &Reports, name: &str) -> bool {
    reports.get(name).is_none_or(|it| it.error.as_ref().is_some_and(Error::is_transient))
}

impl Run {
    /// Claims the tables of the groups that are still open, and gives each such group its team.
    async fn begin(
        link: &Link,
        Plan { mut groups, store, mut records, .. }: Plan,
        reports: &Reports,
        is_last_attempt: bool,
    ) -> Result<(Arc<Self>, Vec<Team>)> {
        groups.retain(|group| group.routes.iter().any(|route| is_open(reports, &route.name)));
        let names = groups
            .iter()
            .flat_map(|group| &group.routes)
            .map(|route| &route.target.name)
            .collect_vec();
        if !names.is_empty() {
            records = store.claim(&*link.target, &names, &records).await?;
        }
        let teams = groups.into_iter().map(|group| Team::new(group, &mut records, reports, link));
        let max_jobs = link.options.jobs.get().min(link.target.max_writers());
        let jobs = Semaphore::new(max_jobs);
        let (link, last_seen) = (link.clone(), Mutex::default());
        let run = Self { link, store, jobs, max_jobs, now: now(), is_last_attempt, last_seen };
        Ok((Arc::new(run), teams.collect()))
    }

    async fn take_jobs(&self, count: usize) -> Option<SemaphorePermit<'_>> {
        self.jobs.acquire_many(count.try_into().unwrap_or(1)).await.ok()
    }

    fn tell(&self, route: &Route, progress: Progress) {
        (self.link.progress)(&route.name, progress);
    }
}

/// Fails if a table was swapped or altered since it was described: it may have looked empty.
pub(crate) async fn confirm_versions(reader: &mut dyn Reader, routes: &[&Route]) -> Result<()> {
    let tables: Vec<_> = routes.iter().map(|route| &route.source).collect();
    match tables
        .iter()
        .zip(reader.versions(&tables).await?)
        .find(|(table, version)| table.version != *version)
    {
        Some((table, _)) => Err(Error::transient(format!(
            "{}: it was altered or replaced while it was read",
            table.name
        ))
        .with_hint("run again once the source's schema has settled")),
        None => Ok(()),
    }
}

pub(crate) fn now() -> i64 {
    let since_1970 = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    since_1970.as_secs().try_into().unwrap_or(i64::MAX)
}

pub(crate) fn stopped(error: JoinError) -> Error {
    Error::failed(format!("a worker stopped: {error}"))
        .with_hint("this is a fault in rowtide: please report it")
}
