//! What the timing of any workload has, and yields.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::changes::Changes;
use super::database::{Database, Fingerprint};
use super::measure::Cost;
use super::peer::Peers;
use super::report::Verdict;
use super::rowtide::Rowtide;
use super::survey::Surveyed;
use super::workload::{Goal, Rival, Share, Work, Workload};
use crate::servers::Server;

/// What all trials share.
pub struct Bench<'a> {
    pub servers: &'a [Server],
    pub rowtide: Rowtide,
    /// `None` if no rival is to run.
    pub peers: Option<Peers>,
    pub runs: u32,
    /// The rivals' first loads of the ordinary table so far, by the target's engine.
    pub loads: RefCell<BTreeMap<(&'static str, Rival), Vec<Cost>>>,
}

/// A workload with all that it needs.
pub struct Trial<'a> {
    pub bench: &'a Bench<'a>,
    pub workload: &'a Workload,
    pub source: Database<'a>,
    /// It exists only while the trial runs. Those that last are its siblings.
    pub target: Database<'a>,
}

/// The cost of each run, for those that took part.
#[derive(Default)]
pub struct Results {
    pub rowtide: Vec<Cost>,
    /// What its time is held against.
    pub against: Vec<(&'static str, Goal, Vec<Cost>)>,
    /// Other work that was timed on the way, each held against the first.
    pub variants: Vec<(&'static str, Vec<Cost>)>,
    /// What a hub's server used over all runs, with what it achieved.
    pub server: Option<(String, Cost)>,
    pub limit: Option<Verdict>,
    pub survey: Vec<Surveyed>,
}

impl<'a> Trial<'a> {
    pub fn run(&self) -> Result<Results> {
        if !matches!(self.workload.work, Work::Survey) {
            self.source.generate()?;
        }
        match self.workload.work {
            Work::Load => self.first_loads(),
            Work::LoadWithFiles => self.target.importing(|| self.first_loads()),
            Work::Updates(share) => self.passes(share, &["--audit-every", "never"]),
            Work::Unchanged => self.passes(Share::Nothing, &[]),
            Work::Deletes => self.deletes(),
            Work::Verify { differs } => self.comparisons(differs),
            Work::Far(limit) => self.far_passes(limit),
            Work::Sqlite { is_target } => self.sqlite_loads(is_target),
            Work::Survey => self.survey(),
            Work::Tracked => self.tracked_passes(),
            Work::FirstDownload => self.first_downloads(),
            Work::Remotes => self.remotes(),
            Work::TwoWay => self.two_way(),
            Work::Writes(writes) => self.writes(writes),
        }
    }

    /// The rivals that run.
    pub fn rivals(&self) -> impl Iterator<Item = (&'a Peers, Rival)> {
        let rivals = self.workload.rivals.iter().map(|(rival, _)| *rival);
        self.bench.peers.iter().cycle().zip(rivals)
    }

    /// Times rounds in which rowtide, given as `None`, and each rival take turns, so that a slow spell
    /// of the machine falls on all of them. `prepare` begins each round.
    pub fn race<T>(
        &self,
        prepare: impl Fn(u32) -> Result<T>,
        time: impl Fn(Option<(&Peers, Rival)>, &T) -> Result<Cost>,
    ) -> Result<Results> {
        let mut results = Results::default();
        let rivals = self.workload.rivals.iter().take(self.rivals().count());
        results.against.extend(rivals.map(|(rival, goal)| (rival.name(), *goal, Vec::new())));
        for round in 0..self.bench.runs {
            let prepared = prepare(round)?;
            results.rowtide.push(self.announce("rowtide", time(None, &prepared)?));
            for (rival, (name, _, costs)) in self.rivals().zip(&mut results.against) {
                costs.push(self.announce(name, time(Some(rival), &prepared).context(*name)?));
            }
        }
        Ok(results)
    }

    /// The target that rowtide keeps from one workload to the next, brought up to date.
    pub fn kept(&self) -> Result<Database<'a>> {
        let kept = self.target.sibling("rowtide");
        if !kept.exists() {
            kept.create()?;
        }
        self.bench.rowtide.sync(&self.source, &kept, &[])?;
        kept.settle().map(|()| kept)
    }

    /// Times a sync, which must report these changes, and leave these rows.
    pub fn sync(
        &self,
        target: &Database,
        options: &[&str],
        (expected, rows): &(Changes, Fingerprint),
    ) -> Result<Cost> {
        let (cost, reported) = self.bench.rowtide.sync(&self.source, target, options)?;
        target.check(rows)?;
        ensure!(
            reported == *expected,
            "rowtide reports {reported:?}, but the source had {expected:?}"
        );
        target.settle().map(|()| cost)
    }

    /// What a sync must report and leave after these changes.
    pub fn after(&self, changes: Changes) -> Result<(Changes, Fingerprint)> {
        self.source.settle()?;
        Ok((changes, self.source.fingerprint()?))
    }

    pub fn announce(&self, tool: &str, cost: Cost) -> Cost {
        eprintln!("{}: {tool}: {cost}", self.workload.name);
        cost
    }
}
