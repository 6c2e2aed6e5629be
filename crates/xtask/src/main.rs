//! The command line of `cargo xtask`, which does the project's developer chores.

mod bench;
mod command;
mod home;
mod interrupt;
mod packages;
mod servers;
mod test;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::home::Home;

/// Developer chores for rowtide.
///
/// Programs and data go in /var/tmp/rowtide-UID, or in the directory that ROWTIDE_XTASK_HOME names.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Start or stop database servers that outlive this command
    #[command(subcommand)]
    Servers(ServersAction),
    /// Run the stand-in for SQL Server alone, until Ctrl-C
    StandIn,
    /// Run every test against servers, starting those that the environment does not name
    Test {
        /// Passed on to `cargo test`
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        cargo_args: Vec<OsString>,
    },
    /// Inflict random faults on runs between real servers
    Soak {
        /// How many must strike
        #[arg(long, value_name = "N", default_value_t = 1000)]
        faults: u64,
        /// The seed of the first drill
        #[arg(long, value_name = "N", default_value_t = 1)]
        seed: u64,
    },
    /// Run the engine against in-memory databases with faults; --help lists the options
    #[command(disable_help_flag = true)]
    Sim {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Time rowtide beside the fastest other tools, on servers with default settings
    Bench(bench::Options),
}

#[derive(Subcommand)]
enum ServersAction {
    /// Start them, and print their URLs for `eval "$(cargo xtask servers start)"`
    Start,
    /// Stop them and delete their data
    Stop,
    /// Crash the server in a directory, and start it again
    #[command(hide = true)]
    Restart { directory: PathBuf },
}

fn main() -> ExitCode {
    let outcome = run(Chore::parse());
    // Whatever failed after a signal failed because of it, and is not worth a message.
    if let Some(code) = interrupt::exit_code() {
        return code;
    }
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(chore: Chore) -> Result<ExitCode> {
    interrupt::catch()?;
    let home = Home::open()?;
    match chore {
        Chore::Servers(ServersAction::Start) => servers::standing::start(&home)?,
        Chore::Servers(ServersAction::Stop) => servers::standing::stop(&home)?,
        Chore::Servers(ServersAction::Restart { directory }) => servers::restart::run(&directory)?,
        Chore::Soak { faults, seed } => return test::soak(&home, faults, seed),
        Chore::Sim { arguments } => return test::simulate(&arguments),
        Chore::StandIn => servers::stand_in::run_alone(&home)?,
        Chore::Test { cargo_args } => return test::run(&home, &cargo_args),
        Chore::Bench(options) => bench::run(&home, &options)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The root of the checkout.
fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("xtask is in crates/xtask")
}
