//! What a finished run printed and returned, and assertions about it.

use std::fmt;

use serde_json::Value;

/// The exit statuses of the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    Differences = 1,
    Usage = 2,
    Failed = 3,
}

/// A finished run.
#[must_use]
pub struct Outcome {
    pub(crate) code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn has_status(&self, status: Status) -> bool {
        self.code == Some(status as i32)
    }

    #[track_caller]
    pub fn assert_status(&self, status: Status) {
        assert!(self.has_status(status), "expected {status:?}, but {self}");
    }

    /// Asserts the status, and that stderr has one error with a hint, which between them hold all
    /// of `words`.
    #[track_caller]
    pub fn assert_error(&self, status: Status, words: &[&str]) {
        self.assert_status(status);
        for prefix in ["error: ", "  hint: "] {
            let count = self.stderr.lines().filter(|line| line.starts_with(prefix)).count();
            assert_eq!(count, 1, "expected one line that starts with {prefix:?}, but {self}");
        }
        for word in words {
            assert!(
                self.stderr.contains(word),
                "expected the error to mention {word:?}, but {self}"
            );
        }
    }

    /// Asserts the status, and reads what `--json` printed.
    #[track_caller]
    pub fn report(&self, status: Status) -> Report {
        self.assert_status(status);
        match serde_json::from_str(&self.stdout) {
            Ok(json) => Report { json },
            Err(error) => panic!("stdout is not one JSON value ({error}): {self}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.code {
            Some(code) => write!(f, "rowtide exited with {code}")?,
            None => write!(f, "rowtide died of a signal")?,
        }
        write!(f, "\n--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}

/// The object that `--json` prints.
pub struct Report {
    pub json: Value,
}

impl Report {
    /// The entry of one table.
    #[track_caller]
    pub fn table(&self, name: &str) -> &Value {
        let table = self.tables().iter().find(|table| table["name"] == name);
        table.unwrap_or_else(|| panic!("no table {name} in {:#}", self.json))
    }

    /// The sum of a count, such as `written`, over all tables.
    #[track_caller]
    pub fn total(&self, count: &str) -> u64 {
        self.tables()
            .iter()
            .map(|table| table[count].as_u64().unwrap_or_else(|| panic!("no {count} in {table}")))
            .sum()
    }

    #[track_caller]
    pub fn assert_changed(&self, written: u64, deleted: u64) {
        let counts = (self.total("written"), self.total("deleted"));
        assert_eq!(counts, (written, deleted), "rows written and deleted, in {:#}", self.json);
    }

    #[track_caller]
    fn tables(&self) -> &[Value] {
        self.json["tables"].as_array().unwrap_or_else(|| panic!("no tables in {:#}", self.json))
    }
}
