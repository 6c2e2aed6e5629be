//! Faults on real servers: while writers move a bank's money about, runs of `rowtide` are killed,
//! cut off, overtaken and starved of disk. A loaded target must always hold the right total, and be
//! equal once the writers stop.

mod bank;
mod drill;
mod fault;
mod moment;
mod proxy;
mod restart;
mod resume;
mod run;
mod soak;
mod tally;
mod writers;

use std::env;
use std::process::ExitCode;

use itertools::Itertools;
use rowtide_tests::Engine::{self, Sqlite};
use rowtide_tests::{Need, Suite};

use crate::drill::Drill;
use crate::fault::Fault::{self, *};
use crate::moment::Side;

/// The size of the bank, except where a load is to have several pieces.
const DEPOSITS: u32 = 300;

fn main() -> ExitCode {
    let mut suite = Suite::default();
    if number("ROWTIDE_TEST_SOAK").is_some() {
        suite.topic("soak", register_soak);
        return suite.run();
    }
    suite.topic("faults", register_faults);
    // A restart would upset every other test on its server, so these wait until the rest are over.
    let mut restarts = Suite::default();
    restarts.topic("restarts", register_restarts);
    let statuses = [suite.run(), restarts.run()];
    statuses.into_iter().find(|status| *status != ExitCode::SUCCESS).unwrap_or(ExitCode::SUCCESS)
}

fn register_faults(suite: &mut Suite) {
    for direction in ring() {
        trial(suite, "killed_load_resumes", direction, &[], move |seed| {
            resume::kill_and_resume(direction, seed);
        });
    }
    let stories: [(_, &[_]); 5] = [
        ("silence", &[Stall, Blackout]),
        ("signals", &[Kill, Kill, Interrupt, Kill]),
        ("cuts", &[Cut, HalfCut]),
        ("two_runs", &[Rival, LostLock]),
        ("full_disk", &[FullTarget, FullSpool]),
    ];
    for ((name, faults), direction) in stories.into_iter().cartesian_product(ring()) {
        let faults = faults.iter().copied().filter(|it| it.can_occur(direction)).collect_vec();
        if !faults.is_empty() {
            drill(suite, name, direction, &[], faults);
        }
    }
}

/// Each trial has one server to itself, at both ends of its link.
fn register_restarts(suite: &mut Suite) {
    for engine in Engine::ALL.into_iter().filter(|engine| engine.is_server()) {
        let needs = [Need::Variable(restart::variable(engine).leak())];
        drill(suite, "server_restarts", (engine, engine), &needs, vec![Restart(Side::Target)]);
    }
}

fn register_soak(suite: &mut Suite) {
    let faults = number("ROWTIDE_TEST_SOAK").unwrap_or_default();
    suite.trial("random_faults", &[], move || soak::run(faults, seed()));
}

/// Every engine once as source and once as target, and SQLite to itself.
fn ring() -> Vec<(Engine, Engine)> {
    Engine::ALL.into_iter().circular_tuple_windows().chain([(Sqlite, Sqlite)]).collect()
}

fn drill(
    suite: &mut Suite,
    name: &str,
    direction: (Engine, Engine),
    needs: &[Need],
    faults: Vec<Fault>,
) {
    trial(suite, name, direction, needs, move |seed| {
        Drill::new(direction, DEPOSITS, seed).endure(&faults);
    });
}

/// Registers a test, with a seed of its own that follows from the suite's.
fn trial(
    suite: &mut Suite,
    name: &str,
    (source, target): (Engine, Engine),
    needs: &[Need],
    test: impl FnOnce(u64) + Send + 'static,
) {
    let name = format!("{name}::{}_to_{}", source.name(), target.name());
    let seed = name.bytes().fold(seed(), |seed, byte| seed.wrapping_mul(31) ^ u64::from(byte));
    let needs = [needs, &[Need::Engine(source), Need::Engine(target)]].concat();
    suite.trial(&name, &needs, move || test(seed));
}

fn seed() -> u64 {
    number("ROWTIDE_TEST_SEED").unwrap_or(1)
}

fn number(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a number")))
}
