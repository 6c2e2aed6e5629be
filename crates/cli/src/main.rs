//! The `rowtide` command: reads its arguments, calls the library, and shows the result.

mod allocator;
mod arguments;
mod branches;
mod config;
mod conflicts;
mod differences;
mod document;
mod hub;
mod init;
mod jobs;
mod plan;
mod progress;
mod settings;
mod summary;
mod terminal;
mod track;
mod two_way;

use std::process::ExitCode;

use rowtide::{Error, ErrorKind, Link, Location, Result, SyncReport};

use crate::arguments::{Command, Forget, Sync, TwoWay};
use crate::document::Document;
use crate::jobs::Job;
use crate::progress::Bars;

/// The exit statuses of the contract. Of several links, the highest counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Done = 0,
    Differences = 1,
    Usage = 2,
    Failed = 3,
}

fn main() -> ExitCode {
    allocator::tune();
    let command = match arguments::parse() {
        Ok(command) => command,
        Err(status) => return ExitCode::from(status as u8),
    };
    let output = command.output();
    let is_server = matches!(command, Command::Hub(hub::Hub::Serve { .. }));
    if output.verbose || is_server {
        terminal::log_to_stderr(output.verbose);
    }
    let mut document = output.json.then(|| Document::begin(command.list()));
    let outcome = tokio::runtime::Runtime::new().map_err(|e| Error::failed(e.to_string())).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            tokio::select! {
                outcome = run(&command, &mut document) => outcome,
                Ok(()) = tokio::signal::ctrl_c(), if !is_server => {
                    Err(Error::failed("interrupted").with_hint("run again to carry on from the last commit"))
                }
            }
        });
        runtime.shutdown_timeout(std::time::Duration::from_millis(500));
        outcome
    });
    let status = outcome.unwrap_or_else(|error| fail(&error, None, &mut document));
    document.into_iter().for_each(Document::end);
    ExitCode::from(status as u8)
}

fn fail(error: &Error, link: Option<&str>, document: &mut Option<Document>) -> Status {
    terminal::error(error, None);
    document.iter_mut().for_each(|document| document.add_error(link, error));
    if error.kind() == ErrorKind::Usage { Status::Usage } else { Status::Failed }
}

/// Results go into the document if there is one, and are otherwise printed as text.
async fn run(command: &Command, document: &mut Option<Document>) -> Result<Status> {
    let shared = match command {
        Command::Init(arguments) => return init::run(arguments).await.map(|()| Status::Done),
        Command::Track(arguments) => return track::run(arguments, document).await,
        Command::Hub(command) => return hub::run(command, document).await,
        Command::Forget(arguments) => {
            return forget(arguments, document).await.map(|()| Status::Done);
        }
        Command::Conflicts(command) => {
            return conflicts::run(command, document).await.map(|()| Status::Done);
        }
        Command::Sync(Sync { shared, .. })
        | Command::Verify(shared)
        | Command::TwoWay(TwoWay { shared, .. }) => shared,
    };
    let (jobs, mut worst) = (jobs::of(shared, command.sides())?, Status::Done);
    if matches!(command, Command::Sync(Sync { dry_run: false, .. })) && branches::apply(&jobs) {
        let (bars, mut shown) = (Bars::new(!shared.output.verbose), 0..);
        let ended = |at: usize, outcome: Result<SyncReport>| {
            let (job, name) = (&jobs[at], jobs[at].name.as_deref());
            announce(job, shown.next() == Some(0), document.is_none());
            worst = worst.max(match outcome {
                Ok(report) => show_sync(name, &report, document),
                Err(error) => fail(&job.blame(error), name, document),
            });
        };
        return branches::sync(&jobs, &bars, ended).await.map(|()| worst);
    }
    for (nth, job) in jobs.iter().enumerate() {
        announce(job, nth == 0, document.is_none());
        let outcome = run_link(command, job, document).await;
        worst =
            worst
                .max(outcome.unwrap_or_else(|error| {
                    fail(&job.blame(error), job.name.as_deref(), document)
                }));
    }
    Ok(worst)
}

fn announce(job: &Job, is_first: bool, is_text: bool) {
    if let Some(name) = job.name.as_ref().filter(|_| is_text) {
        (!is_first).then(|| terminal::say(""));
        terminal::say(&format!("link {name}"));
    }
}

fn show_sync(link: Option<&str>, report: &SyncReport, document: &mut Option<Document>) -> Status {
    match document {
        Some(document) => document.add_tables(link, &report.tables),
        None => summary::show(report),
    }
    summary::conclude(report)
}

async fn run_link(command: &Command, job: &Job, document: &mut Option<Document>) -> Result<Status> {
    let (name, bars) = (job.name.as_deref(), Bars::new(!command.output().verbose));
    if let Command::TwoWay(_) = command {
        let (options, own) = (job.options.clone(), job.two_way.clone());
        let link = rowtide::two_way::TwoWay::open(
            &rowtide::drivers(),
            &job.source,
            &job.target,
            options,
            own,
        )
        .await?;
        return two_way::run(link, &bars, name, document).await;
    }
    let link =
        Link::open(&rowtide::drivers(), &job.source, &job.target, job.options.clone()).await?;
    let link = link.on_progress(bars.listener());
    Ok(match command {
        Command::Sync(Sync { dry_run: true, .. }) => {
            let plan = link.plan().await?;
            match document {
                Some(document) => document.add_tables(name, &plan.tables),
                None => plan::show(&plan),
            }
            plan::conclude(&plan)
        }
        Command::Sync(_) => show_sync(name, &link.sync().await?, document),
        _ => {
            let found = |difference| match document {
                Some(document) => document.add_item(name, &difference),
                None => bars.suspend(|| differences::show(&difference)),
            };
            let report = link.verify(found).await?;
            match document {
                Some(document) => document.add_tables(name, &report.tables),
                None => differences::show_totals(&report),
            }
            differences::conclude(&report)
        }
    })
}

async fn forget(arguments: &Forget, document: &mut Option<Document>) -> Result<()> {
    let (location, drivers) = (arguments.target.parse::<Location>()?, rowtide::drivers());
    let target = drivers.find(&location)?.open_target(&location).await?;
    let names = rowtide::forget(&*target, &arguments.tables, arguments.site.as_ref()).await?;
    let entries: Vec<_> = names.iter().map(|name| serde_json::json!({ "name": name })).collect();
    match document {
        Some(document) => document.add_tables(None, &entries),
        None => terminal::say(&format!(
            "forgot {}; no row was changed",
            terminal::count(names.len(), "table")
        )),
    }
    Ok(())
}
