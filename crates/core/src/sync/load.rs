//! The first load: records its safe bound and its pieces, creates the tables, and copies the pieces
//! in parallel. Each piece commits with its own mark, so a load that is cut short resumes.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use futures::{TryStreamExt, stream};
use itertools::{Itertools, izip};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::cut::{Cut, cut};
use super::order::skipped;
use super::reading::{Reading, sights};
use super::sieve::{self, Sieve};
use super::{Run, Start, Team, ahead, confirm_versions, overwritten, stopped};
use crate::cursor::Observation;
use crate::driver::{Alteration, Filter, Operation, Purpose, Range, Reader, Rows, Scan};
use crate::plan::{Group, Route, Standing};
use crate::schema::{Isolation, Table};
use crate::state::{Claim, Phase, Rejects, TableState};
use crate::value::Batch;
use crate::{Check, ErrorKind, Progress, Result};

pub(super) fn start(
    route: &Route,
    state: &TableState,
    group: &Group,
    done: &BTreeSet<i64>,
) -> Start {
    match state.phase {
        _ if group.loads_in_pieces(route) => Start::Load,
        _ if matches!(route.standing, Standing::Empty) => Start::Fill,
        // A table that sites share has its constraints from the start.
        Phase::Loading { .. } if route.share.is_some() && !group.takes_pieces(route) => {
            if done.is_empty() { Start::Fill } else { Start::Pass }
        }
        Phase::Loading { .. } if done.is_empty() => Start::Load,
        Phase::Loading { .. } if state.epoch == route.epoch => Start::Resume,
        // The boundaries of another epoch may not even be values of the key. A compare takes over.
        Phase::Loading { .. } | Phase::Building | Phase::Synced => Start::Pass,
    }
}

/// Loads the tables of the group that need it. Returns whether the whole group now shows one instant
/// of the source. If it does not, a pass from the recorded bound must follow.
pub(super) async fn load(run: &Arc<Run>, team: &mut Team) -> Result<bool> {
    let loading = team
        .members
        .iter()
        .positions(|it| matches!(it.start, Start::Load | Start::Resume))
        .collect_vec();
    let mut shows_one_instant = false;
    if !loading.is_empty() {
        let routes = loading.iter().map(|&at| team.members[at].route.clone()).collect_vec();
        let tables = routes.iter().map(|route| &route.source).collect_vec();
        let cuts = cuts(run, team, &loading, &tables).await?;
        let boundaries = cuts.iter().map(|cut| cut.boundaries.clone()).collect_vec();
        let pieces = pieces(team, &loading, &boundaries);
        let workers = pieces.len().clamp(1, run.max_jobs);
        let _jobs = run.take_jobs(workers).await;

        let mut reader = record(run, team, &loading, &tables, &boundaries).await?;
        for (&at, cut) in loading.iter().zip(cuts) {
            create(run, team, at, cut).await?;
        }
        shows_one_instant =
            team.has_snapshots() && team.members.iter().all(|member| member.start == Start::Load);
        let mut forks = Vec::new();
        while forks.len() + 1 < workers {
            match reader.fork().await? {
                Some(fork) => forks.push(fork),
                // Where there is no snapshot to share, any reader is as good as the first.
                None if tables.iter().all(|it| it.isolation != Isolation::Snapshots) => {
                    // A server that has no room for it leaves the others to be shared.
                    let Ok(other) = run.link.source.snapshot(&tables).await else { break };
                    forks.push(other);
                }
                None => break,
            }
        }
        let readers = [reader]
            .into_iter()
            .chain(forks)
            .map(|reader| Arc::new(Mutex::new(reader)))
            .collect_vec();
        copy(run, team, pieces, &readers, workers).await?;
        for (nth, reader) in readers.into_iter().filter_map(Arc::into_inner).enumerate() {
            let mut reader = reader.into_inner();
            if nth == 0 {
                confirm_versions(&mut *reader, &routes.iter().map(|route| &**route).collect_vec())
                    .await?;
            }
            reader.close().await;
        }
    }
    for member in team.members.iter().filter(|member| member.lacks_key) {
        let Some(design) = &member.route.design else { continue };
        let _job = run.take_jobs(1).await;
        run.tell(&member.route, Progress::Stage("indexing", None));
        run.link
            .target
            .alter(Alteration::AddKey(&design.table))
            .await
            .map_err(|e| e.at(&member.route.name))?;
    }
    Ok(shows_one_instant)
}

async fn cuts(run: &Run, team: &Team, loading: &[usize], tables: &[&Table]) -> Result<Vec<Cut>> {
    let _job = run.take_jobs(1).await;
    let mut reader = run.link.source.snapshot(tables).await.map_err(|e| e.at("source"))?;
    let mut all = Vec::new();
    for member in loading.iter().map(|&at| &team.members[at]) {
        all.push(cut(&mut *reader, member).await.map_err(|e| e.at(&member.route.name))?);
    }
    reader.close().await;
    Ok(all)
}

/// Loads that begin within a second share one observation.
async fn lately_seen(run: &Run) -> Result<Observation> {
    let mut last = run.last_seen.lock().await;
    match last.filter(|(when, _)| when.elapsed() < Duration::from_secs(1)) {
        Some((_, seen)) => Ok(seen),
        None => Ok(last.insert((Instant::now(), run.link.source.observe().await?)).1),
    }
}

/// Takes the load's snapshot, and commits the state that goes with it before any table exists.
async fn record(
    run: &Run,
    team: &mut Team,
    loading: &[usize],
    tables: &[&Table],
    boundaries: &[Arc<Batch>],
) -> Result<Box<dyn Reader>> {
    let members = loading.iter().map(|&at| (&*team.members[at].route, &team.members[at].state));
    let seen = match members.clone().any(|(route, _)| route.cursor.is_some()) {
        true => lately_seen(run).await?,
        false => Observation::default(),
    };
    let seen = sights(&*run.link.source, members.collect(), seen).await?;
    let mut reader = run.link.source.snapshot(tables).await.map_err(|e| e.at("source"))?;
    let mut states = Vec::new();
    for (&at, boundaries, seen) in
        izip!(loading, boundaries, &seen).filter(|(at, ..)| team.members[**at].start == Start::Load)
    {
        let (route, old) = (&team.members[at].route, &team.members[at].state);
        let step = route.step(old, seen);
        let reading = Reading::begin(&mut *reader, route, old, step, Check::Load, run.now).await;
        let mut encoded = Vec::new();
        boundaries.rows().for_each(|boundary| boundary.encode(&mut encoded));
        let state = TableState {
            phase: Phase::Loading { boundaries: encoded },
            target: old.target.clone(),
            rows: None,
            ..reading.map_err(|e| e.at(&route.name))?.state
        };
        states.push((at, state));
    }
    let mut writer = run.link.target.begin(Purpose::Load).await?;
    for (at, _) in &states {
        let member = &mut team.members[*at];
        let outdated = std::mem::take(&mut member.rejects);
        run.store.replace_rejects(&mut *writer, &member.claim, &outdated, &member.rejects).await?;
    }
    team.commit(run, writer, &states).await?;
    Ok(reader)
}

async fn create(run: &Run, team: &mut Team, at: usize, cut: Cut) -> Result<()> {
    let (member, cuts) = (&mut team.members[at], cut.boundaries.len());
    member.early_indexes = cut.indexes;
    member.record_check(Check::Load);
    let route = &member.route;
    let left = (cuts + 1).saturating_sub(member.pieces.len()) as u64;
    run.tell(route, Progress::Stage("loading", (cuts > 0).then_some(left * cut.rows)));
    if let (Standing::Absent, Some(design)) = (&route.standing, &route.design) {
        // Without a snapshot a scan can meet a row twice, and only the key would refuse that piece.
        member.lacks_key =
            design.key_after_load && cuts > 0 && route.source.isolation == Isolation::Snapshots;
        let mut table = design.table.clone();
        table.primary_key.retain(|_| !member.lacks_key);
        if !member.early_indexes.is_empty() {
            match run
                .link
                .target
                .alter(Alteration::CreateIndexed(&table, &member.early_indexes))
                .await
            {
                // Building them one by one shows which cannot be had.
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    member.early_indexes.clear()
                }
                outcome => return outcome.map_err(|e| e.at(&route.name)),
            }
        }
        run.link.target.alter(Alteration::Create(&table)).await.map_err(|e| e.at(&route.name))?;
    }
    Ok(())
}

/// The rows of a table between two neighbouring boundaries.
#[derive(Clone)]
struct Piece {
    member: usize,
    route: Arc<Route>,
    claim: Claim,
    boundaries: Arc<Batch>,
    number: usize,
}

/// The pieces left to copy. Those of the largest table go first, so that the workers end together.
fn pieces(team: &Team, loading: &[usize], boundaries: &[Arc<Batch>]) -> VecDeque<Piece> {
    let tables =
        loading.iter().zip(boundaries).sorted_by_key(|(_, cuts)| std::cmp::Reverse(cuts.len()));
    let mut pieces = VecDeque::new();
    for (&at, boundaries) in tables {
        let member = &team.members[at];
        for number in 0..=boundaries.len() {
            let (route, claim, boundaries) =
                (member.route.clone(), member.claim.clone(), boundaries.clone());
            let piece = Piece { member: at, route, claim, boundaries, number };
            if member.start == Start::Load || !member.pieces.contains(&piece.mark()) {
                pieces.push_back(piece);
            }
        }
    }
    pieces
}

/// How many rows of a piece were written, the columns that the target overwrote, and the other rows.
type Copied = (u64, BTreeSet<String>, Rejects);

type SharedReader = Arc<Mutex<Box<dyn Reader>>>;

async fn copy(
    run: &Arc<Run>,
    team: &mut Team,
    mut pieces: VecDeque<Piece>,
    readers: &[SharedReader],
    workers: usize,
) -> Result<()> {
    let is_shared = readers.len() < workers;
    let mut idle = readers.iter().cycle().take(workers).cloned().collect_vec();
    let mut tasks = JoinSet::new();
    loop {
        while !idle.is_empty()
            && let Some((piece, reader)) = pieces.pop_front().zip(idle.pop())
        {
            let run = run.clone();
            tasks.spawn(async move { (piece.copy(&run, &reader, is_shared).await, piece, reader) });
        }
        let Some(finished) = tasks.join_next().await else { return Ok(()) };
        match finished.map_err(stopped)? {
            (Ok((rows, overwritten, rejects)), piece, reader) => {
                let member = &mut team.members[piece.member];
                member.pieces.insert(piece.mark());
                member.state.overwritten.extend(overwritten);
                member.report.read += rows + rejects.len() as u64;
                member.report.written += rows;
                *member.state.rows.get_or_insert(0) += rows;
                member.rejects.extend(rejects);
                sieve::check_count(&member.rejects).map_err(|e| e.at(&piece.route.name))?;
                idle.push(reader);
            }
            (Err(error), piece, _) => {
                tasks.shutdown().await;
                return Err(error.at(&piece.route.name));
            }
        }
    }
}

impl Piece {
    fn mark(&self) -> i64 {
        self.number.try_into().unwrap_or(i64::MAX)
    }

    async fn copy(&self, run: &Run, reader: &SharedReader, is_shared: bool) -> Result<Copied> {
        // A site must not keep the others from writing while it waits for its source.
        let is_site = run.link.options.site.is_some();
        if !is_shared && !is_site {
            let (range, mut reader) = (self.range(), reader.lock().await);
            return self.write(run, reader.scan(self.scan(&range))).await;
        }
        let (piece, reader) = (self.clone(), reader.clone());
        let read = |inlet: ahead::Inlet| async move {
            let (range, mut reader) = (piece.range(), reader.lock().await);
            inlet.pour(reader.scan(piece.scan(&range))).await
        };
        self.write(run, ahead::read(self.route.mapping.width(), is_site, read).await).await
    }

    fn range(&self) -> Range<'_> {
        let boundary =
            |at: usize| (at < self.boundaries.len()).then(|| self.boundaries.row(at).get(0));
        let lower =
            self.number.checked_sub(1).and_then(boundary).map_or(Bound::Unbounded, Bound::Included);
        (lower, boundary(self.number).map_or(Bound::Unbounded, Bound::Excluded))
    }

    fn scan<'a>(&'a self, range: &'a Range<'a>) -> Scan<'a> {
        let (column, ranges) = (&self.route.mapping.source[0], std::slice::from_ref(range));
        let is_whole = self.boundaries.is_empty();
        self.route.scan_source(if is_whole {
            Filter::All
        } else {
            Filter::Ranges { column, ranges }
        })
    }

    async fn write(&self, run: &Run, rows: Rows<'_>) -> Result<Copied> {
        let route = &*self.route;
        let (mut sent, mut sample) = (0, Batch::new(1));
        let mut sieve = Sieve::new(self.route.clone(), run.link.target.clone());
        let sifted = stream::try_unfold((rows, &mut sieve), |(mut rows, sieve)| async {
            let Some(batch) = rows.try_next().await? else { return Ok(None) };
            Ok(Some((sieve.sift(&batch).await?.good, (rows, sieve))))
        });
        let projected = sifted.inspect_ok(|batch| {
            // A table that rowtide has just created has no trigger.
            if sent == 0 && route.design.is_none() {
                sample = overwritten::sample(batch);
            }
            sent += batch.len() as u64;
            run.tell(route, Progress::Rows(batch.len() as u64));
        });
        let mut writer = run.link.target.begin(Purpose::Load).await?;
        let written = writer.write(route.write(Operation::Load), Box::pin(projected)).await?;
        if written < sent {
            return Err(skipped("an insert"));
        }
        let overwritten = overwritten::find(&mut *writer, route, &sample).await?;
        run.store.mark(&mut *writer, &self.claim, self.mark()).await?;
        run.store
            .replace_rejects(&mut *writer, &self.claim, &Rejects::new(), &sieve.rejects)
            .await?;
        writer.commit().await?;
        Ok((written, overwritten, sieve.rejects))
    }
}
