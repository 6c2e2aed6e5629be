//! Runs the workspace's tests, short or long, with every server that they need.

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::Result;
use fs_err as fs;

use crate::command::{Run, cargo};
use crate::home::Home;
use crate::servers::temporary::TemporarySet;
use crate::servers::tls::Certificates;
use crate::servers::{Settings, engine, is_named, restart, stand_in};

/// Makes a test fail, rather than stand aside, when it finds no server.
const REQUIRE_SERVERS: &str = "ROWTIDE_TEST_REQUIRE_SERVERS";
/// Names the authority behind every server's certificate for `localhost`.
const CA_FILE: &str = "ROWTIDE_TEST_CA_FILE";

/// Runs `cargo test` and returns its status.
pub fn run(home: &Home, cargo_args: &[OsString]) -> Result<ExitCode> {
    let mut tests = cargo();
    tests.arg("test");
    // Beside `--workspace`, cargo would ignore a choice of package.
    if !names_a_package(cargo_args) {
        tests.arg("--workspace");
    }
    with_servers(home, tests.args(cargo_args))
}

/// Runs random drills until so many faults have struck.
pub fn soak(home: &Home, faults: u64, seed: u64) -> Result<ExitCode> {
    let mut tests = cargo();
    tests.args(["test", "--workspace", "--test=faults"]);
    tests.env("ROWTIDE_TEST_SOAK", faults.to_string()).env("ROWTIDE_TEST_SEED", seed.to_string());
    with_servers(home, &mut tests)
}

/// Runs the simulation, which needs no server.
pub fn simulate(arguments: &[OsString]) -> Result<ExitCode> {
    status(cargo().args(["run", "--release", "--package=rowtide-sim", "--"]).args(arguments))
}

fn with_servers(home: &Home, tests: &mut Command) -> Result<ExitCode> {
    let mut missing = Vec::new();
    for &engine in engine::ALL {
        if is_named(&engine.variable()) {
            eprintln!("Using the server in {}", engine.variable());
        } else {
            missing.push(engine);
        }
    }
    let certificates = Certificates::for_localhost()?;
    let settings = Settings { skip_fsync: true, tls: Some(&certificates) };
    let set = TemporarySet::start(home, &missing, settings)?;

    tests.env(REQUIRE_SERVERS, "1");
    for server in set.servers() {
        tests.env(server.engine.variable(), server.url());
        if server.programs.is_some() {
            tests.envs([restart::variable(set.directory(), server.engine)?]);
        }
    }
    let needs_stand_in = !is_named(stand_in::VARIABLE);
    if needs_stand_in {
        let url = stand_in::join(&set, Some(&certificates))?;
        tests.env(stand_in::VARIABLE, url).env(stand_in::FLAG, "1");
    } else {
        eprintln!("Using the server in {}", stand_in::VARIABLE);
    }
    match authorities(&set, needs_stand_in, &certificates)? {
        Some(authorities) => {
            let file = set.directory().join("ca.pem");
            fs::write(&file, authorities)?;
            tests.env(CA_FILE, file);
        }
        None => {
            eprintln!("note: {CA_FILE} stays unset, since not every server has our certificate")
        }
    }

    status(tests)
}

fn status(command: &mut Command) -> Result<ExitCode> {
    let code = command.attend()?.code().and_then(|code| u8::try_from(code).ok());
    Ok(code.map_or(ExitCode::FAILURE, ExitCode::from))
}

/// The authorities that between them vouch for every server, if there are such.
fn authorities(
    set: &TemporarySet,
    has_stand_in: bool,
    ours: &Certificates,
) -> Result<Option<String>> {
    if let Some(theirs) = env::var_os(CA_FILE) {
        return Ok(Some(format!("{}\n{}", fs::read_to_string(theirs)?, ours.authority)));
    }
    let certified = set.servers().iter().filter(|server| server.has_certificate).count();
    Ok((has_stand_in && certified == engine::ALL.len()).then(|| ours.authority.clone()))
}

fn names_a_package(cargo_args: &[OsString]) -> bool {
    cargo_args
        .iter()
        .map(|arg| arg.to_string_lossy())
        .take_while(|arg| arg != "--")
        .any(|arg| arg.starts_with("-p") || arg.starts_with("--package"))
}
