//! Restarts a server under a run, by the command that the environment gives for it.

use std::env;
use std::process::Command;
use std::thread;
use std::time::Duration;

use rowtide_tests::{Engine, Outcome, Status};

use crate::drill::Drill;
use crate::moment::Side;
use crate::run::Setup;

/// The variable with a shell command that restarts the engine's server, and ends when it is back.
pub fn variable(engine: Engine) -> String {
    format!("ROWTIDE_TEST_{}_RESTART", engine.name().to_uppercase())
}

/// That command. Without one, the server is not the tests' to restart.
pub fn command(engine: Engine) -> Option<String> {
    env::var(variable(engine)).ok().filter(|command| engine.is_server() && !command.is_empty())
}

/// Halts a run until the server is down, so that it meets the whole outage. It may outlast that or
/// give up.
pub fn strike(drill: &mut Drill, side: Side) -> Option<Outcome> {
    let moment = drill.draw(|pace, stage, rng| pace.moment_at(side, stage, rng));
    let run = drill.start_until(moment, Setup::default())?;

    let database = if side == Side::Source { &drill.source } else { &drill.target };
    let (engine, witness) = (database.engine(), database.session());
    let is_up = || witness.try_execute("SELECT 1").is_ok();
    let script = command(engine).expect("a command that restarts the server");
    let restart = thread::spawn(move || Command::new("sh").args(["-c", &script]).output());
    while is_up() && !restart.is_finished() {
        thread::sleep(Duration::from_millis(10));
    }
    run.resume();
    let output = restart.join().expect("the end of the restart").expect("a shell");
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{} failed: {complaint}", variable(engine));
    assert!(!is_up(), "{} did not restart the server", variable(engine));

    drill.source.reconnect();
    drill.target.reconnect();
    drill.start_writers();
    let outcome = drill.finish(run);
    if !outcome.has_status(Status::Done) {
        outcome.assert_error(Status::Failed, &[]);
    }
    Some(outcome)
}
