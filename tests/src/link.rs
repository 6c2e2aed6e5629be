//! A source and a target, and the commands that a story runs between them.

use crate::database::Database;
use crate::outcome::{Outcome, Report, Status};
use crate::process::Process;

/// What a story is given. rowtide reads the source with nothing but SELECT, and owns the target.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub source: &'a Database,
    pub target: &'a Database,
    /// Passed to every command.
    pub options: &'a str,
}

impl<'a> Link<'a> {
    /// The same link, with other options for every command.
    #[must_use]
    pub fn with(self, options: &'a str) -> Self {
        Self { options, ..self }
    }

    /// Starts a command such as `sync --full`, whose words are split as by a shell.
    pub fn start(self, command: &str) -> Process {
        let (source, target) = (self.source.reader_url(), self.target.url());
        let words = shlex::split(&format!("{command} {}", self.options)).expect("closed quotes");
        let mut arguments: Vec<_> = words.iter().map(String::as_str).collect();
        arguments.splice(1..1, [source.as_str(), target.as_str()]);
        Process::start(&arguments, &[])
    }

    /// Runs a command such as `verify --json` to its end.
    #[track_caller]
    pub fn run(self, command: &str) -> Outcome {
        self.start(command).finish()
    }

    /// Runs a `sync` that must succeed.
    #[track_caller]
    pub fn sync(self) -> Report {
        self.sync_with("")
    }

    /// Runs a `sync` that must succeed, with further options.
    #[track_caller]
    pub fn sync_with(self, options: &str) -> Report {
        self.run(&format!("sync --json {options}")).report(Status::Done)
    }

    /// Asserts that a further `sync` writes nothing, and that `verify` finds no difference.
    #[track_caller]
    pub fn assert_settled(self) {
        self.sync().assert_changed(0, 0);
        self.run("verify").assert_status(Status::Done);
    }

    /// Asserts that `sync` fails with an error that mentions `words`, and changes no row of the user's.
    #[track_caller]
    pub fn assert_refuses(self, words: &[&str]) {
        let rows = || {
            let mut contents = self.target.contents();
            contents.retain(|table, _| !table.starts_with("rowtide_"));
            contents
        };
        let before = rows();
        self.run("sync").assert_error(Status::Failed, words);
        assert_eq!(rows(), before, "the target changed");
    }

    /// Does something that must leave every table of the target as it was, rowtide's own included.
    #[track_caller]
    pub fn leaving_target_unchanged<T>(self, action: impl FnOnce() -> T) -> T {
        let before = self.target.contents();
        let result = action();
        assert_eq!(self.target.contents(), before, "the target changed");
        result
    }

    /// Asserts that `sync` stops with an error that mentions `words`, before any change.
    #[track_caller]
    pub fn assert_stops(self, status: Status, words: &[&str]) {
        self.leaving_target_unchanged(|| self.run("sync")).assert_error(status, words);
    }
}
