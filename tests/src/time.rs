//! Waiting for conditions, and stamps relative to the present.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long anything may take before it counts as hung.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

/// Waits until `condition` holds, and fails the story if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        // MySQL refreshes its list of transactions only after 0.1 s without a reader.
        sleep(Duration::from_millis(250));
    }
}

/// A whole second in UTC, as `2024-01-02 03:04:05`.
pub fn stamp_from_seconds_ago(seconds: u32) -> String {
    let calendar = rusqlite::Connection::open_in_memory().expect("SQLite in memory");
    calendar
        .query_row("SELECT datetime('now', ?)", [format!("-{seconds} seconds")], |row| row.get(0))
        .expect("a time")
}
