//! A first load of several pieces, which is killed and must go on from where it was.

use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;
use rowtide_tests::{Database, Engine, Status};

use crate::bank;
use crate::drill::Drill;
use crate::fault::Fault;
use crate::moment::Stage;
use crate::run::Setup;
use crate::tally::Tally;

/// Enough for three pieces.
const DEPOSITS: u32 = 210_000;

/// More deposits than the writers change in the meantime, and far fewer than a piece has.
const CHANGED: u64 = 20_000;

pub fn kill_and_resume(direction: (Engine, Engine), seed: u64) -> Tally {
    let mut drill = Drill::new(direction, DEPOSITS, seed);
    bank::let_readers_pass(&drill.target);
    let mut run = drill.start(Setup { options: &["--jobs", "1"], ..Setup::default() });
    while !(run.has_ended() || has_a_piece(&drill.target)) {
        sleep(Duration::from_millis(50));
    }
    sleep(run.pace().time.mul_f64(drill.rng.f64() / 4.0));
    run.signal(Signal::SIGKILL);
    let outcome = drill.finish(run);
    assert!(!outcome.has_status(Status::Failed), "{outcome}");

    let arrived = drill.target.rows("SELECT COUNT(*) FROM deposits");
    let arrived: u64 = arrived[0].parse().expect("a count");
    assert!(arrived > CHANGED, "only {arrived} deposits outlived the run");
    let read = drill.sync().table("deposits")["read"].as_u64().expect("a count");
    assert!(
        arrived + read < u64::from(DEPOSITS) + CHANGED,
        "{read} deposits were read, though {arrived} had arrived"
    );
    drill.settle();

    let mut tally = Tally::default();
    if !outcome.has_status(Status::Done) {
        tally.count(Fault::Kill, Stage::Load, &outcome);
    }
    tally
}

fn has_a_piece(target: &Database) -> bool {
    let marks = "SELECT piece FROM rowtide_pieces WHERE target_table = 'deposits'";
    target.tables().iter().any(|table| table == "deposits") && !target.rows(marks).is_empty()
}
