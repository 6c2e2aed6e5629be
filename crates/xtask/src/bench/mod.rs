//! `cargo xtask bench`: times rowtide beside its peers, on the same servers in the same run.
//!
//! A [`workload`] says what is timed, and a [`trial`] times it and checks each result.

mod changes;
mod chart;
mod database;
mod dialect;
mod hub;
mod loads;
mod measure;
mod passes;
mod peer;
mod proxy;
mod report;
mod rowtide;
mod shape;
mod sqlite;
mod survey;
mod tracking;
mod trial;
mod two_way;
mod workload;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use clap::value_parser;

use self::database::Database;
use self::peer::Peers;
use self::report::Report;
use self::rowtide::Rowtide;
use self::trial::{Bench, Trial};
use crate::home::Home;
use crate::servers::Settings;
use crate::servers::temporary::TemporarySet;

/// What to time, and how often.
#[derive(clap::Args)]
pub struct Options {
    /// Rows in the table
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = value_parser!(u32).range(10_000..))]
    rows: u32,
    /// Runs of each tool on each workload; the median is reported
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=100))]
    runs: u32,
    /// Only this workload (repeatable)
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(workload::ALL.iter().map(|w| w.name)))]
    only: Vec<String>,
    /// Time this rowtide binary instead of building one
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Time rowtide alone
    #[arg(long)]
    no_peers: bool,
    /// Draw the results against the peers in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

/// Runs the chosen workloads and prints the table of results.
pub fn run(home: &Home, options: &Options) -> Result<()> {
    let is_chosen = |name| options.only.is_empty() || options.only.iter().any(|it| it == name);
    let workloads: Vec<_> = workload::ALL.iter().filter(|it| is_chosen(it.name)).collect();
    let rowtide = options.binary.as_deref().map_or_else(Rowtide::build, Rowtide::at)?;
    let needs_peers = !options.no_peers && workloads.iter().any(|it| !it.rivals.is_empty());
    let peers = needs_peers.then(|| Peers::install(home)).transpose()?;

    let engines: BTreeMap<_, _> = workloads
        .iter()
        .flat_map(|workload| [workload.source.engine(), workload.target.engine()])
        .map(|engine| (engine.name(), engine))
        .collect();
    let set =
        TemporarySet::start(home, &Vec::from_iter(engines.into_values()), Settings::default())?;
    let (servers, runs) = (set.servers(), options.runs);
    let bench = &Bench { servers, rowtide, peers, runs, loads: Default::default() };

    let (mut report, mut outcome) = (Report::new(options.rows, runs), Ok(()));
    for workload in workloads {
        let shape = (workload.shape)(options.rows);
        let source = Database::on(servers, workload.source, &shape, "source")?;
        let target = Database::on(servers, workload.target, &shape, "target")?;
        let trial = Trial { bench, workload, source, target };
        // Minutes of results are worth having even when one workload fails.
        match trial.run().context(workload.name) {
            Ok(results) => report.add(workload, results),
            Err(error) => {
                eprintln!("error: {error:#}");
                crate::interrupt::check()?;
                outcome = outcome.and(Err(error));
                trial.target.exists().then(|| trial.target.remove()).transpose()?;
            }
        }
    }
    print!("{report}");
    if let Some(file) = &options.chart {
        fs_err::write(file, chart::draw(&report.bars))?;
    }
    outcome
}
