//! Drills of random faults in random directions, until enough have struck.

use std::env;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, RwLock};
use std::thread;

use fastrand::Rng;
use rowtide_tests::Engine;

use crate::drill::Drill;
use crate::fault::Fault;
use crate::moment::Side;
use crate::tally::Tally;
use crate::{DEPOSITS, resume};

/// How many drills run side by side. Each spends much of its time waiting.
const THREADS: usize = 6;

/// How many faults a drill draws.
const FAULTS: usize = 6;

/// One drill in so many is a large load, and another has the restarts.
const ROUND: u64 = 16;

/// After so many failed drills, more of them would tell little.
const FAILURES: usize = 10;

/// What the drills share.
#[derive(Default)]
struct Soak {
    /// Held alone by a drill that restarts servers.
    servers: RwLock<()>,
    started: AtomicU64,
    tally: Mutex<Tally>,
    /// The seeds of the drills that failed.
    failed: Mutex<Vec<u64>>,
}

/// Each drill takes the next seed, which decides all that it does.
pub fn run(faults: u64, first_seed: u64) {
    let soak = Soak::default();
    let is_over = || {
        soak.tally.lock().unwrap().total() >= faults
            || soak.failed.lock().unwrap().len() >= FAILURES
    };
    thread::scope(|scope| {
        for _ in 0..faults.div_ceil(2 * FAULTS as u64).min(THREADS as u64) {
            scope.spawn(|| {
                while !is_over() {
                    soak.record(first_seed.wrapping_add(soak.started.fetch_add(1, Relaxed)));
                }
            });
        }
    });
    println!("\n{}", soak.tally.lock().unwrap());
    let failed = soak.failed.lock().unwrap();
    assert!(failed.is_empty(), "drills failed; repeat each with --faults 1 --seed N: {failed:?}");
}

impl Soak {
    fn record(&self, seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let engines = engines();
        let mut engine = || *rng.choice(&engines).expect("at least SQLite");
        let direction = (engine(), engine());
        match panic::catch_unwind(AssertUnwindSafe(|| self.drill(direction, seed, rng))) {
            Ok(struck) => {
                let mut tally = self.tally.lock().unwrap();
                tally.add(&struck);
                let (source, target) = direction;
                println!("{:>6} faults after seed {seed}, {source:?} to {target:?}", tally.total());
            }
            Err(_) => self.failed.lock().unwrap().push(seed),
        }
    }

    fn drill(&self, direction: (Engine, Engine), seed: u64, mut rng: Rng) -> Tally {
        let possible = |faults: &[Fault]| -> Vec<_> {
            faults.iter().copied().filter(|fault| fault.can_occur(direction)).collect()
        };
        let endure = |faults: &[Fault]| {
            let mut drill = Drill::new(direction, DEPOSITS, seed);
            drill.endure(faults);
            mem::take(&mut drill.tally)
        };
        let restarts = possible(&[Side::Source, Side::Target].map(Fault::Restart));
        if seed % ROUND == ROUND - 1 && !restarts.is_empty() {
            // A drill that fails poisons the lock, which guards no data.
            let _alone = self.servers.write();
            return endure(&restarts);
        }
        let _shared = self.servers.read();
        if seed.is_multiple_of(ROUND) {
            return resume::kill_and_resume(direction, seed);
        }
        // Kills and cuts have the most moments to find, and cost the least.
        let kinds = possible(&[&Fault::LOCAL[..], &[Fault::Kill; 4], &[Fault::Cut; 2]].concat());
        endure(&[(); FAULTS].map(|()| *rng.choice(&kinds).expect("a fault")))
    }
}

/// SQLite, and the engines whose servers the environment names.
fn engines() -> Vec<Engine> {
    let has_server = |engine: &Engine| {
        let variable = format!("ROWTIDE_TEST_{}_URL", engine.name().to_uppercase());
        env::var_os(variable).is_some_and(|url| !url.is_empty())
    };
    Engine::ALL.into_iter().filter(|engine| !engine.is_server() || has_server(engine)).collect()
}
