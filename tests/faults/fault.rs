//! The kinds of fault: how each is brought about, and how a run may end after it.

use std::time::{Duration, Instant};

use itertools::Itertools;
use nix::sys::signal::Signal;
use rowtide_tests::{Engine, Outcome, Status};

use crate::drill::Drill;
use crate::moment::{Moment, Pace, Side, Stage};
use crate::run::{Run, Setup};
use crate::{bank, restart};

/// What a run says when another has the lock.
const LOCKED_OUT: &str = "another run of rowtide holds the lock";

const ANY_ERROR: &str = "error: ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// SIGKILL.
    Kill,
    /// SIGINT, as from Ctrl-C.
    Interrupt,
    /// One connection to a server closes, or all do.
    Cut,
    /// A connection closes, and its server learns of it only later.
    HalfCut,
    /// One connection falls silent.
    Stall,
    /// All connections to a server fall silent, and so do new ones.
    Blackout,
    /// A second run starts.
    Rival,
    /// The connection with the lock closes, a second run takes over, and the first carries on.
    LostLock,
    /// The file of a SQLite target cannot grow.
    FullTarget,
    /// The temporary file cannot grow.
    FullSpool,
    /// A server goes down and comes back.
    Restart(Side),
}

impl Fault {
    /// Those that concern one link alone.
    pub const LOCAL: [Self; 10] = [
        Self::Kill,
        Self::Interrupt,
        Self::Cut,
        Self::HalfCut,
        Self::Stall,
        Self::Blackout,
        Self::Rival,
        Self::LostLock,
        Self::FullTarget,
        Self::FullSpool,
    ];

    pub fn can_occur(self, (source, target): (Engine, Engine)) -> bool {
        match self {
            Self::Kill | Self::Interrupt | Self::Rival | Self::FullSpool => true,
            Self::Cut | Self::HalfCut | Self::Blackout => source.is_server() || target.is_server(),
            Self::Stall => reveals_stalls(source) || reveals_stalls(target),
            Self::LostLock => target.is_server(),
            Self::FullTarget => target == Engine::Sqlite,
            Self::Restart(Side::Source) => restart::command(source).is_some(),
            Self::Restart(Side::Target) => restart::command(target).is_some(),
        }
    }

    /// A first load streams its rows, and need not spool any.
    pub fn can_strike(self, stage: Stage) -> bool {
        (self, stage) != (Self::FullSpool, Stage::Load)
    }

    /// Starts a run and disturbs it. Returns how it ended, or nothing if the fault missed it.
    pub fn strike(self, drill: &mut Drill) -> Option<Outcome> {
        match self {
            Self::Kill => kill(drill),
            Self::Interrupt => interrupt(drill),
            Self::Cut => cut(drill),
            Self::HalfCut => half_cut(drill),
            Self::Stall => stall(drill),
            Self::Blackout => blackout(drill),
            Self::Rival => rival(drill),
            Self::LostLock => lose_lock(drill),
            // A spool holds 2 MiB in memory: the first change stays below that, the second not.
            Self::FullTarget => Some(fill_disk(drill, 768 << 10, "disk")),
            Self::FullSpool => Some(fill_disk(drill, 3 << 20, "TMPDIR")),
            Self::Restart(side) => restart::strike(drill, side),
        }
    }
}

fn kill(drill: &mut Drill) -> Option<Outcome> {
    let moment = drill.draw(Pace::any_moment);
    let mut run = drill.start_until(moment, Setup::default())?;
    run.signal(Signal::SIGKILL);
    Some(drill.finish(run)).filter(|outcome| !outcome.has_status(Status::Done))
}

/// A run that was halted stays so, and would hang if it waited for its server before it stopped.
fn interrupt(drill: &mut Drill) -> Option<Outcome> {
    let moment = drill.draw(Pace::any_moment);
    let mut run = drill.start_until(moment, Setup::default())?;
    run.signal(Signal::SIGINT);
    let outcome = drill.finish(run);
    // Only in its first instants does the signal itself end a run.
    if matches!(moment, Moment::At(..)) || !outcome.stderr.is_empty() {
        assert_done_or(&outcome, &["interrupted"]);
    }
    bank::assert_no_stray_table(&drill.target);
    Some(outcome).filter(|outcome| !outcome.has_status(Status::Done))
}

fn cut(drill: &mut Drill) -> Option<Outcome> {
    let run = halt(drill, Setup::default())?;
    if drill.rng.bool() {
        run.halted().cut()
    } else {
        run.halted().cut_all()
    }
    Some(recover(drill, run, &[]))
}

/// The server keeps the locks of the stranded connection meanwhile, which may include rowtide's.
fn half_cut(drill: &mut Drill) -> Option<Outcome> {
    let mut run = halt(drill, Setup::default())?;
    run.halted().strand();
    let excuses = excuses(&run, &[LOCKED_OUT]);
    run.resume();
    let noticed = Instant::now() + Duration::from_millis(drill.rng.u64(..3000));
    drill.watch(|| run.has_ended() || Instant::now() > noticed);
    run.halted().cut();
    Some(recover(drill, run, &excuses))
}

fn stall(drill: &mut Drill) -> Option<Outcome> {
    let sides = [(Side::Source, drill.source.engine()), (Side::Target, drill.target.engine())];
    let sides = sides.into_iter().filter(|(_, engine)| reveals_stalls(*engine)).collect_vec();
    let (side, _) = drill.rng.choice(sides).expect("a server");
    let moment = drill.draw(|pace, stage, rng| pace.moment_at(side, stage, rng));
    let seconds = 3 * drill.short_timeout();
    let setup = Setup { connect_timeout: seconds, stall_timeout: seconds, ..Setup::default() };
    let run = drill.start_until(moment, setup)?;
    run.halted().stall();
    Some(recover(drill, run, &[]))
}

/// Whether an ordinary login can learn that the server is not at work on a silent connection.
fn reveals_stalls(engine: Engine) -> bool {
    engine.is_server() && engine != Engine::Mssql
}

/// The run gives up, unless it needed nothing more of that server.
fn blackout(drill: &mut Drill) -> Option<Outcome> {
    let seconds = drill.short_timeout();
    let setup = Setup { connect_timeout: seconds, stall_timeout: seconds, ..Setup::default() };
    let run = halt(drill, setup)?;
    run.halted().stall_all();
    Some(recover(drill, run, &["stalled", "cannot connect"]))
}

fn rival(drill: &mut Drill) -> Option<Outcome> {
    let at_once = drill.rng.bool().then_some(Moment::After(Duration::ZERO));
    let moment = at_once.unwrap_or_else(|| drill.draw(Pace::any_moment));
    let run = drill.start_until(moment, Setup::default())?;
    let [first, second] = overtake(drill, run);
    assert_done_or(&first, &[LOCKED_OUT]);
    assert_done_or(&second, &[LOCKED_OUT]);
    assert!(first.has_status(Status::Done) || second.has_status(Status::Done), "neither ran");
    Some(first)
}

/// If the first run committed what it read before the second did, the total would be wrong.
fn lose_lock(drill: &mut Drill) -> Option<Outcome> {
    let run = halt(drill, Setup { is_readable: true, ..Setup::default() })?;
    if !run.proxy(Side::Target).cut_lock_holder() {
        run.resume();
        drill.finish(run).assert_status(Status::Done);
        return None;
    }
    // In a first load, either run may also fail to create what the other just has.
    let excuses: &[_] = match drill.stage() {
        Stage::Load => &[ANY_ERROR],
        Stage::Pass => &["lost its lock", LOCKED_OUT],
    };
    let [first, second] = overtake(drill, run);
    for outcome in [&first, &second] {
        assert_done_or(outcome, excuses);
    }
    Some(first)
}

/// Brings a change of `bytes` to a disk that has room for less, and then to one that has enough.
fn fill_disk(drill: &mut Drill, bytes: usize, complaint: &str) -> Outcome {
    bank::rewrite_letters(&drill.source, bytes / bank::LETTERS);
    let disk_bytes = Some(drill.rng.usize(bytes / 16..bytes * 2 / 3));
    let run = drill.start(Setup { disk_bytes, ..Setup::default() });
    let outcome = drill.finish(run);
    outcome.assert_status(Status::Failed);
    assert_done_or(&outcome, &[complaint]);

    drill.settle();
    bank::rewrite_letters(&drill.source, 1);
    drill.start_writers();
    drill.sync();
    outcome
}

/// Starts a run, and returns it halted in its talk with either server.
fn halt(drill: &mut Drill, setup: Setup) -> Option<Run> {
    let moment = drill.draw(|pace, stage, rng| {
        pace.moment_at(pace.any_server(rng).expect("a server"), stage, rng)
    });
    drill.start_until(moment, setup)
}

/// Resumes a run whose connection was harmed. It must get over that, or give one of the excuses.
#[track_caller]
fn recover(drill: &mut Drill, run: Run, excuses: &[&str]) -> Outcome {
    let excuses = self::excuses(&run, excuses);
    run.resume();
    let outcome = drill.finish(run);
    assert_done_or(&outcome, &excuses);
    outcome
}

/// Adds that any error will do for a halted run that has never been let in: it does not try twice.
fn excuses<'a>(run: &Run, others: &[&'a str]) -> Vec<&'a str> {
    let at_login = run.halted().has_caught_the_first_login().then_some(ANY_ERROR);
    [others, at_login.as_slice()].concat()
}

/// Starts a second run, and resumes the first when that has ended or seems to be waiting for it.
fn overtake(drill: &mut Drill, first: Run) -> [Outcome; 2] {
    let mut second = drill.start(Setup::default());
    let is_waiting = Instant::now() + 3 * drill.usual_time();
    drill.watch(|| second.has_ended() || Instant::now() > is_waiting);
    first.resume();
    drill.finish_all([first, second])
}

/// Asserts that a run succeeded, or failed with an error that mentions one of the excuses.
#[track_caller]
fn assert_done_or(outcome: &Outcome, excuses: &[&str]) {
    match excuses.iter().find(|excuse| outcome.stderr.contains(**excuse)) {
        Some(_) => outcome.assert_status(Status::Failed),
        None => outcome.assert_status(Status::Done),
    }
}
