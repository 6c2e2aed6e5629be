//! The command that plays histories for as long as asked, or replays one.

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use rowtide_sim::Campaign;

/// Runs rowtide's engine against in-memory databases, with concurrent writers and faults.
#[derive(Parser)]
struct Arguments {
    /// How many histories to play [default: 10000, or no limit with --for]
    #[arg(long, value_name = "N")]
    histories: Option<u64>,
    /// Stop after this long, such as 10m
    #[arg(long = "for", value_name = "DURATION", value_parser = humantime::parse_duration)]
    limit: Option<Duration>,
    /// The seed of the first history
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Go on after a history has failed
    #[arg(long)]
    keep_going: bool,
    /// Play only the first history, and print each thing that happens in it
    #[arg(long, conflicts_with_all = ["histories", "limit"])]
    trace: bool,
}

fn main() -> ExitCode {
    let Arguments { mut histories, limit, seed, jobs, keep_going, trace } = Arguments::parse();
    if trace {
        println!("{}", rowtide_sim::trace(seed).join("\n"));
        histories = Some(1);
    }
    let histories = histories.unwrap_or(if limit.is_some() { u64::MAX } else { 10_000 });
    let jobs = jobs.or(std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
    let campaign =
        Campaign { seeds: seed..seed.saturating_add(histories), limit, jobs, flaw: None };

    let (began, mut failures) = (Instant::now(), 0);
    let totals = campaign.play(|failure| {
        println!("{failure}");
        failures += 1;
        keep_going
    });
    println!("{totals}\n{failures} failed, in {:.1?}", began.elapsed());
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
