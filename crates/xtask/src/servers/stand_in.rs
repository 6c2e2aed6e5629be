//! Builds and runs the stand-in for SQL Server, which keeps its data on a PostgreSQL server.

use std::env;
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fs_err as fs;
use nix::sys::signal::Signal;

use super::engine::{Engine, Postgres};
use super::temporary::TemporarySet;
use super::tls::Certificates;
use super::{Login, Settings, daemon};
use crate::command::{Run, cargo};
use crate::home::Home;
use crate::interrupt;

/// Its directory in a set.
pub const NAME: &str = "mssql";
/// Names the SQL Server of the tests.
pub const VARIABLE: &str = "ROWTIDE_TEST_MSSQL_URL";
/// Is 1 if that server is the stand-in.
pub const FLAG: &str = "ROWTIDE_TEST_MSSQL_STAND_IN";

const PACKAGE: &str = "rowtide-stand-in";
const PATIENCE: Duration = Duration::from_secs(60);

/// Starts it in `set`, and returns the URL of `sa`. Without `tls` it signs its own certificate.
pub fn start(set: &Path, postgres_url: &str, tls: Option<&Certificates>) -> Result<String> {
    let mut server = Command::new(build()?);
    let (directory, Login { port, password }) = (set.join(NAME), Login::pick()?);
    eprintln!("Starting the stand-in for SQL Server on port {port}");
    fs::create_dir(&directory)?;
    server.arg(format!("--port={port}"));
    server.env(Postgres.variable(), postgres_url).env("MSSQL_SA_PASSWORD", &password);
    if let Some(tls) = tls {
        server.env("ROWTIDE_STAND_IN_IDENTITY", format!("{}{}", tls.certificate, tls.key));
    }
    daemon::spawn(&directory, server)?;

    let deadline = Instant::now() + PATIENCE;
    while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
        interrupt::check()?;
        if !daemon::is_running(&directory)? || Instant::now() > deadline {
            bail!("cannot start the stand-in for SQL Server\n{}", daemon::log(&directory)?);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    // On a busy machine its logins, which each open a connection to PostgreSQL, can take many seconds.
    Ok(format!(
        "mssql://sa:{password}@127.0.0.1:{port}?TrustServerCertificate=true&connect_timeout=60"
    ))
}

/// Starts it in a temporary set, on that set's PostgreSQL or else on that of the environment.
pub fn join(set: &TemporarySet, tls: Option<&Certificates>) -> Result<String> {
    let ours = set.servers().iter().find(|server| server.engine.name() == Postgres.name());
    let postgres = ours.map_or_else(|| env::var(Postgres.variable()), |it| Ok(it.url()))?;
    start(set.directory(), &postgres, tls)
}

/// `cargo xtask stand-in`: runs it until we are interrupted.
pub fn run_alone(home: &Home) -> Result<()> {
    let has_postgres = super::is_named(&Postgres.variable());
    let missing: &[&dyn Engine] = if has_postgres { &[] } else { &[&Postgres] };
    let set = TemporarySet::start(home, missing, Settings { skip_fsync: true, tls: None })?;
    print_exports(&join(&set, None)?);
    eprintln!("Ctrl-C stops it");
    let directory = set.directory().join(NAME);
    while daemon::is_running(&directory)? {
        interrupt::check()?;
        std::thread::sleep(Duration::from_millis(100));
    }
    bail!("the stand-in for SQL Server ended\n{}", daemon::log(&directory)?)
}

/// Prints the shell commands that name it to the tests.
pub fn print_exports(url: &str) {
    println!("export {VARIABLE}='{url}'\nexport {FLAG}=1");
}

/// Stops the one in `set`, if there is one.
pub(super) fn remove(set: &Path) -> Result<()> {
    let directory = set.join(NAME);
    if directory.exists() {
        daemon::stop(&directory, Signal::SIGKILL)?;
        fs::remove_dir_all(directory)?;
    }
    Ok(())
}

fn build() -> Result<PathBuf> {
    eprintln!("Building the stand-in for SQL Server");
    let messages = cargo()
        .args(["build", "--package", PACKAGE, "--message-format=json-render-diagnostics"])
        .capture()?;
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    messages.lines().find_map(executable).context("cargo built no stand-in")
}
