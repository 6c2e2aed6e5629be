//! What each option of `sync` changes. Those that lift a guard are with the guards.

use std::thread::sleep;
use std::time::Duration;

use rowtide_tests::{Database, Directions, Engine, Link, Suite, stamp_from_seconds_ago};

use crate::fixtures::{ITEMS, load_items};

pub fn register(suite: &mut Suite) {
    suite.story("table_and_exclude_table", Directions::ring(), table_and_exclude_table);
    suite.story("state_is_never_synced", Directions::sqlite(), state_is_never_synced);
    suite.story("cursor_for_one_table_or_all", Directions::sqlite(), cursor_for_one_table_or_all);
    suite.story("cursor_reads_only_changes", Directions::each_source(), cursor_reads_only_changes);
    suite.story("lookback", Directions::sqlite(), lookback);
    suite.story("deletes_keep", Directions::ring(), deletes_keep);
    suite.story("audit_every", Directions::each_source(), audit_every);
    suite.story("compare_every", Directions::sqlite(), compare_every);
    suite.story("full", Directions::ring(), full);
    suite.story("jobs", Directions::ring(), jobs);
}

const EVENTS: &str = "SELECT id, what FROM events";

/// Loads `events (id, what, stamp)`, with two old rows, and returns a link that reads it by its
/// stamp.
fn load_events(link: Link) -> Link {
    link.source.execute(
        "CREATE TABLE events (id INTEGER PRIMARY KEY, what VARCHAR(20), stamp {stamp});
         INSERT INTO events VALUES (1, 'opened', '2020-01-01 00:00:00'),
                                   (2, 'closed', '2020-01-02 00:00:00')",
    );
    let link = link.with("--cursor stamp");
    link.sync();
    link
}

fn table_and_exclude_table(link: Link) {
    link.source.execute(
        "CREATE TABLE shops (id INTEGER PRIMARY KEY);
         CREATE TABLE log_2023 (id INTEGER PRIMARY KEY);
         CREATE TABLE log_2024 (id INTEGER PRIMARY KEY);
         CREATE TABLE secrets (id INTEGER PRIMARY KEY);
         CREATE TABLE sales (id INTEGER PRIMARY KEY, shop_id INTEGER,
                             FOREIGN KEY (shop_id) REFERENCES shops (id));
         INSERT INTO shops VALUES (1); INSERT INTO sales VALUES (10, 1)",
    );
    link.sync_with("--table sales --table log_* --exclude-table *_2023");
    assert_eq!(link.target.tables(), ["log_2024", "sales"]);
    link.target.assert_rows("SELECT * FROM sales", &["10 | 1"]);

    link.sync_with("--exclude-table secrets");
    assert_eq!(link.target.tables(), ["log_2023", "log_2024", "sales", "shops"]);
}

fn state_is_never_synced(link: Link) {
    load_items(link, 1);
    let onward =
        Link { source: link.target, target: &Database::create(link.target.engine()), options: "" };

    let report = onward.sync();
    assert_eq!(report.json["tables"].as_array().map(Vec::len), Some(1), "{:#}", report.json);
    onward.target.assert_rows(ITEMS, &["1 | item 1"]);
}

fn cursor_for_one_table_or_all(link: Link) {
    link.source.execute(
        "CREATE TABLE a (id INTEGER PRIMARY KEY, updated_at DATETIME);
         CREATE TABLE b (id INTEGER PRIMARY KEY, updated_at TEXT);
         CREATE TABLE c (id INTEGER PRIMARY KEY)",
    );
    for (options, methods) in [
        ("", ["compare", "compare", "compare"]),
        ("--cursor a:updated_at", ["overlap", "compare", "compare"]),
        ("--cursor updated_at", ["overlap", "overlap", "compare"]),
    ] {
        let report = link.sync_with(options);
        assert_eq!(
            ["a", "b", "c"].map(|table| report.table(table)["method"].clone()),
            methods,
            "with {options:?}"
        );
    }
}

fn cursor_reads_only_changes(link: Link) {
    let link = load_events(link);
    link.source.fill("events", 3..=500, |id| format!("{id}, 'old', '2020-01-03 00:00:00'"));
    link.sync().assert_changed(498, 0);
    link.source.execute("UPDATE events SET what = 'reopened', stamp = {now} WHERE id = 2");

    let report = link.sync();
    report.assert_changed(1, 0);
    // On PostgreSQL, any transaction that another story holds open makes the recent rows count as
    // changes again.
    let most = if link.source.engine() == Engine::Postgres { 500 } else { 1 };
    assert!((1..=most).contains(&report.total("read")), "{:#}", report.json);
}

fn lookback(link: Link) {
    let link = load_events(link);
    link.sync_with("--lookback 5h");
    let [inside, outside] = [4, 30].map(|hours| stamp_from_seconds_ago(hours * 3600));
    link.source.execute(&format!(
        "INSERT INTO events VALUES (3, 'inside', '{inside}'), (4, 'outside', '{outside}')"
    ));

    link.sync_with("--lookback 5h --audit-every never");
    link.target.assert_rows(EVENTS, &["1 | opened", "2 | closed", "3 | inside"]);
}

fn deletes_keep(link: Link) {
    load_items(link, 2);
    link.source.execute("DELETE FROM items WHERE id = 1; UPDATE items SET name = 'changed'");
    link.sync_with("--deletes keep").assert_changed(1, 0);
    link.target.assert_rows(ITEMS, &["1 | item 1", "2 | changed"]);

    // Only an adopted table remembers the choice.
    link.sync().assert_changed(0, 1);
    link.target.assert_rows(ITEMS, &["2 | changed"]);
}

fn audit_every(link: Link) {
    let link = load_events(link);
    assert_eq!(link.sync().table("events")["check"], "audit");
    link.source.execute("DELETE FROM events WHERE id = 1");
    for options in ["--audit-every never", "--audit-every 1h"] {
        assert_eq!(link.sync_with(options).table("events")["check"], "none", "with {options}");
        link.target.assert_rows(EVENTS, &["1 | opened", "2 | closed"]);
    }

    link.sync().assert_changed(0, 1);
    link.target.assert_rows(EVENTS, &["2 | closed"]);
}

/// Edits the target, which only a compare can see, and then has `options` ask for one.
fn assert_compares(link: Link, options: &str) {
    link.target.execute("UPDATE events SET what = 'edited' WHERE id = 1");
    link.sync().assert_changed(0, 0);
    link.sync_with("--compare-every never").assert_changed(0, 0);

    let report = link.sync_with(options);
    assert_eq!(report.table("events")["check"], "compare");
    report.assert_changed(1, 0);
    link.target.assert_rows(EVENTS, &["1 | opened", "2 | closed"]);
}

fn compare_every(link: Link) {
    let link = load_events(link);
    sleep(Duration::from_secs(2));
    assert_compares(link, "--compare-every 1s");
}

fn full(link: Link) {
    assert_compares(load_events(link), "--full");
}

fn jobs(link: Link) {
    let tables = ["a", "b", "c", "d", "e", "f"];
    for table in tables {
        link.source.execute(&format!("CREATE TABLE {table} (id INTEGER PRIMARY KEY, n INTEGER)"));
        link.source.fill(table, 1..=50, |id| format!("{id}, 0"));
    }
    for jobs in [4, 1, 4] {
        for table in tables {
            link.source.execute(&format!("UPDATE {table} SET n = n + 1"));
        }
        link.sync_with(&format!("--jobs {jobs}")).assert_changed(300, 0);
        link.target.assert_equals(link.source);
    }
}
