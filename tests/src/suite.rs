//! Turns stories into trials, one per direction, and says which were left out and why.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::available_parallelism;

use itertools::Itertools;
use libtest_mimic::{Arguments, Trial};

use crate::database::Database;
use crate::direction::Directions;
use crate::engine::Engine;
use crate::link::Link;

/// Names the certificate authority that signed the servers' certificate for `localhost`.
pub const CA_VARIABLE: &str = "ROWTIDE_TEST_CA_FILE";

/// Is 1 if the SQL Server of the tests is the stand-in.
pub const STAND_IN_VARIABLE: &str = "ROWTIDE_TEST_MSSQL_STAND_IN";

/// Something without which a trial is left out.
#[derive(Clone)]
pub enum Need {
    /// With `ROWTIDE_TEST_REQUIRE_SERVERS=1`, the trial fails instead.
    Engine(Engine),
    Variable(&'static str),
    Path(PathBuf),
    /// Something of SQL Server that its stand-in does not model. Only trials with that engine need
    /// it.
    Microsoft(&'static str),
}

impl Need {
    /// What is missing, if anything.
    fn missing(&self) -> Option<String> {
        let unset = |variable: &String| env::var_os(variable).is_none_or(|value| value.is_empty());
        let is_on = |variable| env::var(variable).is_ok_and(|value| value == "1");
        match self {
            Self::Engine(_) if is_on("ROWTIDE_TEST_REQUIRE_SERVERS") => None,
            Self::Engine(engine) => engine.variable().filter(unset),
            Self::Variable(variable) => Some(variable.to_string()).filter(unset),
            Self::Path(path) => (!path.exists()).then(|| path.display().to_string()),
            Self::Microsoft(feature) => is_on(STAND_IN_VARIABLE)
                .then(|| format!("{feature}, which the stand-in for SQL Server lacks")),
        }
    }
}

/// The trials, named `topic::story::source_to_target`.
#[derive(Default)]
pub struct Suite {
    topic: &'static str,
    /// Each trial, with what it lacks.
    trials: Vec<(Trial, Vec<String>)>,
}

impl Suite {
    /// Lets a module register its stories under a name.
    pub fn topic(&mut self, name: &'static str, register: fn(&mut Self)) {
        self.topic = name;
        register(self);
    }

    /// Registers a story, which is run between two fresh databases in each direction.
    pub fn story(
        &mut self,
        name: &str,
        directions: Directions,
        story: impl Fn(Link) + Clone + Send + 'static,
    ) {
        self.story_needing(&[], name, directions, story);
    }

    /// Registers a story that needs more than its two engines.
    pub fn story_needing(
        &mut self,
        needs: &[Need],
        name: &str,
        directions: Directions,
        story: impl Fn(Link) + Clone + Send + 'static,
    ) {
        for (source, target) in directions.0 {
            let story = story.clone();
            let mut needs = [needs, &[Need::Engine(source), Need::Engine(target)]].concat();
            if ![source, target].contains(&Engine::Mssql) {
                needs.retain(|need| !matches!(need, Need::Microsoft(_)));
            }
            self.trial(
                &format!("{name}::{}_to_{}", source.name(), target.name()),
                &needs,
                move || {
                    story(Link {
                        source: &with_snapshots(source),
                        target: &Database::create(target),
                        options: "",
                    });
                },
            );
        }
    }

    /// Registers a test that is run on one fresh database of each engine.
    pub fn on_each_engine(
        &mut self,
        name: &str,
        test: impl Fn(&Database) + Clone + Send + 'static,
    ) {
        for engine in Engine::ALL {
            let test = test.clone();
            let name = format!("{name}::{}", engine.name());
            self.trial(&name, &[Need::Engine(engine)], move || test(&with_snapshots(engine)));
        }
    }

    /// Registers a single test, which fails by panicking.
    pub fn trial(&mut self, name: &str, needs: &[Need], test: impl FnOnce() + Send + 'static) {
        let missing = needs.iter().filter_map(Need::missing).collect_vec();
        let trial = Trial::test(format!("{}::{name}", self.topic), || {
            test();
            Ok(())
        });
        self.trials.push((trial.with_ignored_flag(!missing.is_empty()), missing));
    }

    /// Runs the trials that the command line selects.
    pub fn run(self) -> ExitCode {
        let mut arguments = Arguments::from_args();
        // A story spends much of its time waiting, and a server admits only so many connections.
        let threads = available_parallelism().map_or(2, |cores| (2 * cores.get()).min(8));
        arguments.test_threads.get_or_insert(threads);

        let (trials, missing): (Vec<_>, Vec<_>) = self.trials.into_iter().unzip();
        let selected =
            trials.iter().zip(missing).filter(|(trial, _)| !arguments.is_filtered_out(trial));
        let missing = selected.flat_map(|(_, missing)| missing).counts();

        let conclusion = libtest_mimic::run(&arguments, trials);
        if conclusion.num_ignored > 0 {
            println!("{} tests were left out:", conclusion.num_ignored);
            for (need, count) in missing.iter().sorted() {
                println!("{count:>6} for want of {need}");
            }
            println!("tests/README.md says how to provide these\n");
        }
        conclusion.exit_code()
    }
}

/// A database that can be read while a story holds a transaction open. A mere target keeps the
/// server's default.
fn with_snapshots(engine: Engine) -> Database {
    let database = Database::create(engine);
    database.allow_snapshots(true);
    database
}
