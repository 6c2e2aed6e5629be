//! A bank whose writers are at work, a target, and the checks that follow every run between them.

use std::ops::RangeInclusive;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use rowtide_tests::{Database, Engine, Link, Outcome, Report, Status};

use crate::bank;
use crate::fault::Fault;
use crate::moment::{Moment, Pace, Stage};
use crate::run::{Run, Setup};
use crate::tally::Tally;
use crate::writers::Writers;

/// How many runs in a row may end before their fault is due.
const MISSES: usize = 40;

/// The least time between two looks at the total while a run is under way.
const GLANCE: Duration = Duration::from_millis(50);

pub struct Drill {
    /// First, so that they have stopped before their database is dropped.
    writers: Option<Writers>,
    pub source: Database,
    pub target: Database,
    pub rng: Rng,
    /// The faults that have struck.
    pub tally: Tally,
    deposits: RangeInclusive<u32>,
    stage: Stage,
    /// By [`Stage`].
    paces: [Pace; 2],
    /// What has happened, to be shown after a failure.
    history: Vec<String>,
}

impl Drill {
    /// Founds a bank with this many deposits, and an empty target.
    pub fn new((source, target): (Engine, Engine), deposits: u32, seed: u64) -> Self {
        let deposits = bank::deposits(deposits);
        let mut drill = Self {
            writers: None,
            source: bank::found(source, deposits.clone()),
            target: Database::create(target),
            rng: Rng::with_seed(seed),
            tally: Tally::default(),
            deposits,
            stage: Stage::Load,
            paces: Default::default(),
            history: vec![format!("{source:?} to {target:?}, with the drill's seed {seed}")],
        };
        drill.start_writers();
        drill
    }

    /// Inflicts each fault on a pass and then on a first load, which goes on from fault to fault.
    pub fn endure(&mut self, faults: &[Fault]) {
        self.sync();
        self.sync();
        for stage in [Stage::Pass, Stage::Load] {
            for fault in faults.iter().filter(|fault| fault.can_strike(stage)) {
                self.inflict(*fault, stage);
            }
        }
        self.settle();
    }

    /// Runs until the fault has struck once.
    fn inflict(&mut self, fault: Fault, stage: Stage) {
        for _ in 0..MISSES {
            if self.stage != stage {
                self.settle();
                (self.target, self.stage) = (Database::create(self.target.engine()), stage);
                self.start_writers();
            }
            self.history.push(format!("{fault:?} in a {stage:?}"));
            if let Some(outcome) = fault.strike(self) {
                return self.tally.count(fault, stage, &outcome);
            }
        }
        panic!("{MISSES} runs ended before {fault:?} could strike");
    }

    /// Stops the writers, after which one run must make the target equal.
    pub fn settle(&mut self) {
        self.writers = None;
        self.sync();
        bank::assert_copied(&self.source, &self.target);
        let link = Link { source: &self.source, target: &self.target, options: "" };
        link.run("verify").assert_status(Status::Done);
    }

    /// Starts the writers, in place of any that are at work or have lost their server.
    pub fn start_writers(&mut self) {
        self.writers = None;
        self.writers = Some(Writers::start(&self.source, &self.deposits, &mut self.rng));
    }

    /// An undisturbed run, which must succeed.
    #[track_caller]
    pub fn sync(&mut self) -> Report {
        let (stage, mut run) = (self.stage, self.start(Setup::default()));
        self.watch(|| run.has_ended());
        let pace = run.pace();
        // A load that resumes is no measure of a whole one.
        if stage == Stage::Pass || self.paces[stage as usize].time.is_zero() {
            self.paces[stage as usize] = pace;
        }
        self.finish(run).report(Status::Done)
    }

    /// What the next run has to do.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// Draws a moment for the next run.
    pub fn draw(&mut self, choose: impl FnOnce(&Pace, Stage, &mut Rng) -> Moment) -> Moment {
        choose(&self.paces[self.stage as usize], self.stage, &mut self.rng)
    }

    /// How long the next run would take if it were left alone.
    pub fn usual_time(&self) -> Duration {
        self.paces[self.stage as usize].time
    }

    /// The fewest seconds that a timeout can have without striking by itself on this machine.
    pub fn short_timeout(&self) -> u64 {
        1 + self.paces[Stage::Pass as usize].time.as_secs() / 2
    }

    pub fn start(&mut self, setup: Setup) -> Run {
        self.history
            .push(setup.moment.map_or("  a run".into(), |at| format!("  a run, to {at:?}")));
        Run::start(&self.source, &self.target, setup)
    }

    /// Starts a run, and returns it when its moment has come, unless it ends first.
    pub fn start_until(&mut self, moment: Moment, setup: Setup) -> Option<Run> {
        let mut run = self.start(Setup { moment: Some(moment), ..setup });
        self.watch(|| run.is_due() || run.has_ended());
        if !run.has_ended() {
            return Some(run);
        }
        let time = &mut self.paces[self.stage as usize].time;
        *time = run.pace().time.min(*time);
        let outcome = self.finish(run);
        // On a slow machine, short timeouts can end a run by themselves.
        if setup.stall_timeout == Setup::default().stall_timeout {
            outcome.assert_status(Status::Done);
        }
        None
    }

    /// Keeps checking the total of a loaded target until `condition` holds.
    pub fn watch(&self, mut condition: impl FnMut() -> bool) {
        // By default a query on SQL Server has no snapshot, and can read both sides of a commit.
        let is_visible = self.stage == Stage::Pass && self.target.engine() != Engine::Mssql;
        let mut next_look = Instant::now();
        while !condition() {
            let now = Instant::now();
            if is_visible && now > next_look {
                bank::assert_total(&self.target);
                next_look = now + GLANCE.max(10 * now.elapsed());
            }
            sleep(Duration::from_millis(5));
        }
    }

    /// Waits for the end of a run, and checks what it left in the target.
    pub fn finish(&mut self, run: Run) -> Outcome {
        let [outcome] = self.finish_all([run]);
        outcome
    }

    /// Waits for the end of runs that overlap, and checks what they left in the target.
    pub fn finish_all<const N: usize>(&mut self, mut runs: [Run; N]) -> [Outcome; N] {
        self.watch(|| runs.iter_mut().all(Run::has_ended));
        let time = runs[0].pace().time;
        let outcomes = runs.map(Run::finish);
        for outcome in &outcomes {
            let end = if outcome.has_status(Status::Done) { "done" } else { "stopped" };
            self.history.push(format!("    {end} after {time:.1?} {}", outcome.stderr.trim_end()));
        }
        self.source.wait_for_disconnection();
        self.target.wait_for_disconnection();
        if outcomes.iter().any(|outcome| outcome.has_status(Status::Done)) {
            self.stage = Stage::Pass;
        }
        if self.stage == Stage::Pass || bank::has_foreign_keys(&self.target) {
            bank::assert_total(&self.target);
        }
        outcomes
    }
}

impl Drop for Drill {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("The drill that failed: {}", self.history.join("\n"));
        }
    }
}
