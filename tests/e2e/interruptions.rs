//! Runs that are killed, that overlap, or that lose their lock.

use rowtide_tests::{
    Database, Directions, Engine, Family, Link, Process, Status, Suite, wait_until,
};

use crate::fixtures::{ITEMS, create_items, load_items};

pub fn register(suite: &mut Suite) {
    let from_servers = || Directions::ring().sources(Engine::is_server);
    suite.story(
        "c4_killed_in_a_pass",
        Directions::ring().targets(Engine::is_server),
        c4_killed_in_a_pass,
    );
    let to_servers = Directions::each_target().targets(Engine::is_server);
    suite.story("lock_timeout_is_retried", to_servers, lock_timeout_is_retried);
    let to_mysql = Directions::each_target().targets(|it| it.family() == Family::Mysql);
    suite.story("deadlock_is_retried", to_mysql, deadlock_is_retried);
    suite.story("c4_killed_in_a_first_load", Directions::ring(), c4_killed_in_a_first_load);
    suite.story("second_run_is_locked_out", from_servers(), second_run_is_locked_out);
    suite.story("second_run_is_locked_out", from_postgres_to_mssql(), second_run_is_locked_out);
    for directions in [from_servers().targets(Engine::is_server), from_postgres_to_mssql()] {
        suite.story(
            "run_that_lost_its_lock_cannot_commit",
            directions,
            run_that_lost_its_lock_cannot_commit,
        );
    }
}

/// The ring reaches SQL Server from SQLite, where nothing shows that a run is waiting.
fn from_postgres_to_mssql() -> Directions {
    Directions::only(Engine::Postgres, Engine::Mssql)
}

/// Creates `readings (id, level, stamp)` with rows at level 0 that share one stamp.
fn create_readings(source: &Database, count: u32) {
    source.execute("CREATE TABLE readings (id INTEGER PRIMARY KEY, level INTEGER, stamp {stamp})");
    source.fill("readings", 1..=count, |id| format!("{id}, 0, '2020-01-01 00:00:00'"));
}

const LEVELS: &str = "SELECT level, COUNT(*), MIN(id), MAX(id) FROM readings GROUP BY level";

fn c4_killed_in_a_pass(link: Link) {
    let link = link.with("--cursor stamp");
    create_readings(link.source, 10_000);
    link.sync();
    link.source.execute("UPDATE readings SET level = 1, stamp = {now}");

    let obstacle = link.target.begin("UPDATE readings SET level = 9 WHERE id = 6000");
    let mut run = link.start("sync");
    run.run_until("it reached the locked row", || link.target.blocks_rowtide());
    run.kill();
    obstacle.execute("ROLLBACK");
    link.target.wait_for_disconnection();
    link.target.assert_rows(LEVELS, &["0 | 10000 | 1 | 10000"]);

    link.sync().assert_changed(10_000, 0);
    link.target.assert_rows(LEVELS, &["1 | 10000 | 1 | 10000"]);
}

/// The table is large enough for three pieces, and the run is killed once one of them has arrived.
fn c4_killed_in_a_first_load(link: Link) {
    let link = link.with("--cursor stamp --jobs 1");
    create_readings(link.source, 220_000);
    let has_rows = || {
        link.target.tables() == ["readings"]
            && link.target.rows("SELECT COUNT(*) FROM readings") != ["0"]
    };
    let mut run = link.start("sync");
    wait_until("a piece has arrived", || has_rows() || run.has_ended());
    run.kill();
    link.target.wait_for_disconnection();

    link.source.execute("UPDATE readings SET level = 1, stamp = {now} WHERE id IN (2, 219999)");
    link.source.execute("DELETE FROM readings WHERE id IN (1, 220000)");
    link.sync();
    link.target.assert_rows(LEVELS, &["0 | 219996 | 3 | 219998", "1 | 2 | 2 | 219999"]);
    link.target.assert_constraints(["primary key readings(id)"]);
}

fn lock_timeout_is_retried(link: Link) {
    load_items(link, 1);
    link.source.execute("UPDATE items SET name = 'new'");
    let obstacle = link.target.begin("UPDATE items SET name = 'held'");
    let mut run = link.start("sync --verbose");
    wait_until("it has given up waiting", || run.has_said("trying again") || run.has_ended());
    obstacle.execute("ROLLBACK");

    run.finish().assert_status(Status::Done);
    link.target.assert_rows(ITEMS, &["1 | new"]);
}

/// The server rolls back the transaction that has written less.
fn deadlock_is_retried(link: Link) {
    load_items(link, 100);
    link.source
        .execute("DELETE FROM items WHERE id = 1; UPDATE items SET name = 'new' WHERE id = 2");
    let rival = link.target.begin("UPDATE items SET name = 'held' WHERE id > 1");
    let mut run = link.start("sync --verbose");
    run.run_until("it reached the locked row", || link.target.blocks_rowtide());
    rival.execute("UPDATE items SET name = 'held' WHERE id = 1; ROLLBACK");

    let outcome = run.finish();
    outcome.assert_status(Status::Done);
    assert!(outcome.stderr.contains("Deadlock"), "{outcome}");
    link.target.assert_equals(link.source);
}

/// Starts a run that has a change to bring, and calls `meanwhile` when it holds the target and
/// waits for the source.
fn stall_a_run(link: Link, meanwhile: impl FnOnce()) -> Process {
    load_items(link, 2);
    link.source.execute("UPDATE items SET name = 'stalled' WHERE id = 1");
    let _obstacle = link.source.lock_table("items");
    let mut run = link.start("sync");
    run.run_until("it waited for the source", || link.source.blocks_rowtide());
    meanwhile();
    run
}

fn second_run_is_locked_out(link: Link) {
    let first = stall_a_run(link, || link.run("sync").assert_error(Status::Failed, &["items"]));

    first.finish().assert_status(Status::Done);
    link.target.assert_rows(ITEMS, &["1 | stalled", "2 | item 2"]);
}

/// The successor reads another source, since the first one is what holds the stalled run up.
fn run_that_lost_its_lock_cannot_commit(link: Link) {
    let successor = Link { source: &Database::create(link.source.engine()), ..link };
    create_items(successor.source, 3);
    let stalled = stall_a_run(link, || {
        link.target.cut_lock_connection();
        successor.sync_with("--replace-source");
    });

    stalled.finish().assert_status(Status::Failed);
    link.target.assert_rows(ITEMS, &["1 | item 1", "2 | item 2", "3 | item 3"]);
    successor.assert_settled();
}
