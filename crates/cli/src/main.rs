//! The `rowtide` command: reads its arguments, calls the library, and shows the result.

mod arguments;
mod differences;
mod plan;
mod progress;
mod summary;
mod terminal;

use std::process::ExitCode;

use rowtide::{Error, ErrorKind, Link, Result};

use crate::arguments::{Command, Shared};
use crate::differences::Listing;
use crate::progress::Bars;

/// The client libraries allocate for each row.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit statuses of the contract.
#[derive(Debug, Clone, Copy)]
enum Status {
    Done = 0,
    Differences = 1,
    Usage = 2,
    Failed = 3,
}

fn main() -> ExitCode {
    let command = match arguments::parse() {
        Ok(command) => command,
        Err(status) => return ExitCode::from(status as u8),
    };
    let is_json = command.shared().json;
    let outcome = tokio::runtime::Runtime::new().map_err(|e| Error::failed(e.to_string())).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            tokio::select! {
                outcome = run(command) => outcome,
                Ok(()) = tokio::signal::ctrl_c() => {
                    Err(Error::failed("interrupted").with_hint("run again to carry on from the last commit"))
                }
            }
        });
        runtime.shutdown_timeout(std::time::Duration::from_millis(500));
        outcome
    });
    let status = outcome.unwrap_or_else(|error| {
        terminal::error(&error, None);
        if is_json {
            terminal::json(&serde_json::json!({ "tables": [], "error": error }));
        }
        if error.kind() == ErrorKind::Usage { Status::Usage } else { Status::Failed }
    });
    ExitCode::from(status as u8)
}

async fn run(command: Command) -> Result<Status> {
    let Shared { source, target, json, verbose, .. } = command.shared();
    if *verbose {
        terminal::log_to_stderr();
    }
    let bars = Bars::new(!*verbose);
    let link = Link::open(&rowtide::drivers(), source, target, command.options())
        .await?
        .on_progress(bars.listener());
    Ok(match &command {
        Command::Sync(sync) if sync.dry_run => plan::show(&link.plan().await?, *json),
        Command::Sync(_) => summary::show(&link.sync().await?, *json),
        Command::Verify(_) => {
            let mut listing = Listing::new(*json);
            let report =
                link.verify(|difference| bars.suspend(|| listing.add(&difference))).await?;
            listing.finish(&report)
        }
    })
}
