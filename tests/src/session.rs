//! One connection to a database, which can hold a transaction open while rowtide runs.

use std::cell::RefCell;

use anyhow::Result;

use crate::engine::{Cells, Client, Engine};

/// A connection that takes standard SQL with the dialect's `{words}`. Dropping it rolls back and
/// frees its locks.
pub struct Session {
    engine: Engine,
    client: RefCell<Box<dyn Client>>,
}

impl Session {
    pub(crate) fn open(engine: Engine, url: &str) -> Self {
        let client = (engine.dialect().connect)(url);
        let client =
            client.unwrap_or_else(|error| panic!("cannot connect to {engine:?}: {error:#}"));
        Self { engine, client: RefCell::new(client) }
    }

    pub(crate) fn engine(&self) -> Engine {
        self.engine
    }

    /// Runs statements that must succeed.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.succeeded(sql, self.try_execute(sql));
    }

    /// Runs statements that the engine may reject.
    pub fn try_execute(&self, sql: &str) -> Result<()> {
        self.client.borrow_mut().execute(&self.spell(sql))
    }

    /// The rows of a query, sorted, each as `1 | text | <null>`.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        let line = |cells: &Cells| {
            cells
                .iter()
                .map(|cell| cell.as_deref().unwrap_or("<null>"))
                .collect::<Vec<_>>()
                .join(" | ")
        };
        let mut rows: Vec<_> = self.cells(query).iter().map(line).collect();
        rows.sort();
        rows
    }

    #[track_caller]
    pub(crate) fn cells(&self, query: &str) -> Vec<Cells> {
        self.succeeded(query, self.client.borrow_mut().query(&self.spell(query)))
    }

    fn spell(&self, sql: &str) -> String {
        self.engine
            .dialect()
            .words
            .iter()
            .fold(sql.to_owned(), |sql, (word, spelling)| sql.replace(word, spelling))
    }

    #[track_caller]
    fn succeeded<T>(&self, sql: &str, result: Result<T>) -> T {
        match result {
            Ok(value) => value,
            Err(error) => {
                panic!("{:?} rejected the story's SQL: {error:#}\n{sql:.600}", self.engine)
            }
        }
    }
}
