//! The hub, as a process of its own. In a direction, the source is the remote's engine and the target the hub's.

mod cases;
mod cuts;
mod line;
mod modes;
mod publications;
mod scripts;
mod security;
mod traffic;

use std::cell::Cell;

use rowtide_tests::{
    Database, Directions, Link, Need, Outcome, Process, Report, Status, Suite, rowtide,
};

pub fn register(suite: &mut Suite) {
    cuts::register(suite);
    cases::register(suite);
    modes::register(suite);
    publications::register(suite);
    scripts::register(suite);
    security::register(suite);
    traffic::register(suite);
}

const ORDERS: &str = "SELECT id, tech, task FROM orders";
const PUBLISH: &str = "publish --table orders --where 'orders:tech = :tech' --exclude-column cost";

/// A consolidated database with a server in front of it.
struct Office<'a> {
    database: &'a Database,
    server: Cell<Option<Process>>,
    url: String,
}

#[derive(Clone)]
struct Laptop<'a> {
    database: &'a Database,
    token: String,
    url: String,
    /// Passed to every run.
    options: String,
}

fn story(suite: &mut Suite, name: &str, directions: Directions, story: fn(&Office, &Laptop)) {
    story_needing(suite, &[], name, directions, story);
}

/// The hub publishes orders 1 and 2 to the laptop of technician 17, which has them. Order 3 is another's.
fn story_needing(
    suite: &mut Suite,
    needs: &[Need],
    name: &str,
    directions: Directions,
    story: fn(&Office, &Laptop),
) {
    suite.story_needing(needs, name, directions, move |Link { source, target, .. }| {
        target.execute(
            "CREATE TABLE orders (id INT NOT NULL PRIMARY KEY, tech INT, task VARCHAR(20), cost INT);
             INSERT INTO orders VALUES (1, 17, 'a', 100), (2, 17, 'b', 200), (3, 18, 'c', 300)",
        );
        let office = Office::open(target, "");
        office.must(PUBLISH);
        let laptop = office.laptop(17, source);
        laptop.sync().assert_changed(2, 0);
        story(&office, &laptop);
    });
}

fn start(words: &[&str], options: &str, variables: &[(&str, &str)]) -> Process {
    let options = shlex::split(options).expect("closed quotes");
    let words = ["hub"].iter().chain(words).copied().chain(options.iter().map(String::as_str));
    Process::start(&words.collect::<Vec<_>>(), variables)
}

impl<'a> Office<'a> {
    fn open(database: &'a Database, options: &str) -> Self {
        let mut server =
            start(&["serve", &database.url(), "--listen", "127.0.0.1:0"], options, &[]);
        Self { database, url: server.line_after("listening on "), server: Some(server).into() }
    }

    /// Stops the server, does something, and starts another.
    fn reopen_after(&self, work: impl FnOnce()) -> Self {
        drop(self.server.take());
        work();
        Self::open(self.database, "")
    }

    /// Runs a subcommand on the database.
    #[track_caller]
    fn run(&self, command: &str) -> Outcome {
        let (action, options) = command.split_once(' ').unwrap_or((command, ""));
        start(&[action, &self.database.url()], options, &[]).finish()
    }

    /// The same, and returns what it prints.
    #[track_caller]
    fn must(&self, command: &str) -> String {
        let outcome = self.run(command);
        outcome.assert_status(Status::Done);
        outcome.stdout
    }

    #[track_caller]
    fn script(&self, event: &str, sql: &str) -> Outcome {
        let table = if ["begin", "end", "ack"].contains(&event) { "" } else { "--table orders" };
        self.run(&format!(
            "script {table} --event {event} --sql {}",
            shlex::try_quote(sql).expect("text")
        ))
    }

    #[track_caller]
    fn laptop<'b>(&self, tech: u32, database: &'b Database) -> Laptop<'b> {
        let token = self.must(&format!("add-remote laptop-{tech} --set tech={tech}"));
        assert_eq!(token.split_whitespace().count(), 1, "{token}");
        Laptop { database, token, url: self.url.clone(), options: String::new() }
    }

    #[track_caller]
    fn conflicts(&self, action: &[&str]) -> Vec<serde_json::Value> {
        let url = self.database.url();
        let report = rowtide(&[&["conflicts", action[0], &url, "--json"], &action[1..]].concat());
        report.report(Status::Done).json["conflicts"].as_array().expect("a list").clone()
    }

    /// Asserts that the hub has these orders of technician 17, that the laptop has no others, and that a
    /// further sync writes nothing.
    #[track_caller]
    fn assert_agrees(&self, laptop: &Laptop, rows: &[&str]) {
        self.database.assert_rows(&format!("{ORDERS} WHERE tech = 17"), rows);
        laptop.database.assert_rows(ORDERS, rows);
        laptop.sync().assert_changed(0, 0);
    }
}

impl Laptop<'_> {
    fn with(&self, options: &str) -> Self {
        Self { options: options.into(), ..self.clone() }
    }

    fn through(&self, url: &str) -> Self {
        Self { url: url.into(), ..self.clone() }
    }

    fn start(&self) -> Process {
        start(
            &["sync", &self.database.url(), &self.url, "--json"],
            &self.options,
            &[("ROWTIDE_TOKEN", &self.token)],
        )
    }

    #[track_caller]
    fn run(&self) -> Outcome {
        let outcome = self.start().finish();
        assert!(
            self.token.trim().len() < 20 || !outcome.to_string().contains(self.token.trim()),
            "{outcome}"
        );
        outcome
    }

    #[track_caller]
    fn sync(&self) -> Report {
        self.run().report(Status::Done)
    }

    /// Runs a sync that must meet so many conflicts.
    #[track_caller]
    fn clash(&self, conflicts: u64) -> Report {
        let report = self.run().report(Status::Differences);
        assert_eq!(report.total("conflicts"), conflicts, "{:#}", report.json);
        report
    }
}

/// What a run has noted about `orders`.
fn notes(report: &Report) -> String {
    report.table("orders")["notes"].to_string()
}
