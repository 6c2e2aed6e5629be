//! Values that the target cannot hold, where the user permits a loss or lets rows be skipped.

use rowtide_tests::{Directions, Engine, Link, Status, Suite};

use crate::fixtures::ITEMS;

pub fn register(suite: &mut Suite) {
    let servers = || Directions::each_target().targets(Engine::is_server);
    let to_servers = || Directions::ring().targets(Engine::is_server);
    suite.story("times_are_rounded", servers(), times_are_rounded);
    suite.story("nearest_tick", Directions::only(Engine::Sqlite, Engine::Mssql), nearest_tick);
    suite.story("keys_are_never_rounded", servers(), keys_are_never_rounded);
    let to_postgres = Directions::only(Engine::Mariadb, Engine::Postgres);
    suite.story("zero_dates_and_nul_bytes", to_postgres, zero_dates_and_nul_bytes);
    suite.story("bad_rows_are_tried_again", to_servers(), bad_rows_are_tried_again);
    suite.story("children_of_a_bad_row_wait", to_servers(), children_of_a_bad_row_wait);
    suite.story("bad_parent_in_a_first_load", servers(), bad_parent_in_a_first_load);
    suite.story("bad_rows_without_a_key", servers(), bad_rows_without_a_key);
    let to_postgres = Directions::only(Engine::Sqlite, Engine::Postgres);
    suite.story("rows_that_the_server_rejects", to_postgres, rows_that_the_server_rejects);
}

fn times_are_rounded(link: Link) {
    link.source.execute(
        "CREATE TABLE log (id INTEGER PRIMARY KEY, seen DATETIME);
         INSERT INTO log VALUES (1, '2024-01-01 10:00:00.4'), (2, '2024-12-31 23:59:59.5'), (3, '9999-12-31 23:59:59.9')",
    );
    let whole = match link.target.engine() {
        Engine::Mssql => "datetime2(0)",
        Engine::Postgres => "timestamp(0)",
        _ => "datetime",
    };
    link.target.execute(&format!("CREATE TABLE log (id INTEGER PRIMARY KEY, seen {whole})"));
    link.with("--lossy zero-dates").assert_refuses(&["id = 1", "seen", "--lossy round-times"]);

    let link = link.with("--lossy round-times");
    link.sync();
    link.target.assert_rows(
        "SELECT seen FROM log",
        &["2024-01-01 10:00:00", "2025-01-01 00:00:00", "9999-12-31 23:59:59"],
    );
    link.assert_settled();
}

fn nearest_tick(link: Link) {
    link.source.execute(
        "CREATE TABLE log (id INTEGER PRIMARY KEY, a DATETIME, b DATETIME);
         INSERT INTO log VALUES (1, '2024-01-01 10:00:00.0059', '2024-01-01 10:00:31')",
    );
    link.target.execute("CREATE TABLE log (id INTEGER PRIMARY KEY, a datetime, b smalldatetime)");
    link.sync_with("--lossy round-times");
    link.target
        .assert_rows("SELECT a, b FROM log", &["2024-01-01 10:00:00.007 | 2024-01-01 10:01:00"]);
}

fn keys_are_never_rounded(link: Link) {
    link.source.execute("CREATE TABLE log (seen DATETIME PRIMARY KEY); INSERT INTO log VALUES ('2024-01-01 10:00:00.4')");
    link.target.execute("CREATE TABLE log (seen {stamp} NOT NULL PRIMARY KEY)");
    link.with("--lossy round-times").assert_refuses(&["seen", "rounded"]);
}

fn zero_dates_and_nul_bytes(link: Link) {
    link.source.execute(
        "CREATE TABLE log (id INTEGER PRIMARY KEY, day DATE NOT NULL, note TEXT);
         INSERT INTO log VALUES (1, '2024-01-02', '0000-00-00')",
    );
    link.sync();
    link.source.execute("INSERT INTO log VALUES (2, '0000-00-00', CONCAT('a', CHAR(0), 'b')), (3, '2024-00-10', '')");
    link.with("--lossy zero-dates").assert_refuses(&["note", "--lossy nul-bytes"]);

    let link = link.with("--lossy zero-dates,nul-bytes");
    link.sync();
    link.target.assert_rows(
        "SELECT * FROM log",
        &["1 | 2024-01-02 | 0000-00-00", "2 | <null> | ab", "3 | <null> | "],
    );
    link.assert_settled();
}

const REJECTS: &str = "SELECT target_table, row_key FROM rowtide_rejects";

#[track_caller]
fn assert_skips(link: Link, rows: u64) {
    let report = link.run("sync --json --bad-rows skip").report(Status::Differences);
    assert_eq!(report.total("skipped"), rows);
}

/// `items` in both databases, where the target has room for shorter names.
fn create_narrow_items(link: Link) {
    link.source.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, name VARCHAR(20))");
    link.target.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, name VARCHAR(3))");
}

fn bad_rows_are_tried_again(link: Link) {
    create_narrow_items(link);
    link.source
        .execute("INSERT INTO items VALUES (1, 'a'), (2, 'long'), (3, 'c'), (4, 'gone soon')");
    assert_skips(link, 2);
    link.source.execute(
        "UPDATE items SET name = 'longer' WHERE id = 3; DELETE FROM items WHERE id IN (1, 4)",
    );

    for _ in 0..2 {
        assert_skips(link, 2);
        link.target.assert_rows(ITEMS, &["3 | c"]);
        link.target.assert_rows(REJECTS, &[r#"items | {"id":"2"}"#, r#"items | {"id":"3"}"#]);
    }
    // The cursor has long passed the update, which must not be forgotten without the option.
    link.with("--audit-every never").assert_refuses(&["too long"]);

    link.source.execute("UPDATE items SET name = 'ok'");
    link.sync().assert_changed(2, 0);
    link.target.assert_rows(REJECTS, &[]);
}

fn children_of_a_bad_row_wait(link: Link) {
    create_narrow_items(link);
    for database in [link.source, link.target] {
        database.execute(
            "CREATE TABLE parts (id INTEGER PRIMARY KEY, item INTEGER, part INTEGER,
                 FOREIGN KEY (item) REFERENCES items (id), FOREIGN KEY (part) REFERENCES parts (id))",
        );
    }
    link.source.execute(
        "INSERT INTO items VALUES (1, 'a'), (2, 'long');
         INSERT INTO parts VALUES (1, 1, NULL), (2, 2, NULL), (3, 1, 2), (4, 1, NULL)",
    );
    assert_skips(link, 3);
    link.source.execute(
        "UPDATE parts SET item = 2 WHERE id = 4; UPDATE items SET name = 'longer' WHERE id = 1",
    );
    assert_skips(link, 5);
    link.target.assert_rows("SELECT id, item FROM parts", &["1 | 1", "4 | 1"]);

    link.source.execute("UPDATE items SET name = 'ok'");
    link.sync_with("--bad-rows skip --audit-every never").assert_changed(5, 0);
    link.target.assert_equals(link.source);
}

fn bad_parent_in_a_first_load(link: Link) {
    link.source.execute(
        "CREATE TABLE items (id INTEGER PRIMARY KEY, n INTEGER);
         CREATE TABLE parts (id INTEGER PRIMARY KEY, item INTEGER REFERENCES items (id));
         INSERT INTO items VALUES (1, 'many'); INSERT INTO parts VALUES (1, 1)",
    );
    assert_skips(link, 1);
    link.source.execute("UPDATE items SET n = 9");

    link.sync().assert_changed(1, 0);
    link.target.assert_constraints(["foreign key parts(item) -> items"]);
}

fn bad_rows_without_a_key(link: Link) {
    link.source.execute("CREATE TABLE log (n INTEGER); INSERT INTO log VALUES (1), ('x'), ('x')");
    assert_skips(link, 1);
    link.source.execute("INSERT INTO log VALUES (2), ('y')");
    assert_skips(link, 2);
    link.target.assert_rows("SELECT n FROM log", &["1", "2"]);
}

fn rows_that_the_server_rejects(link: Link) {
    link.source.execute(
        "CREATE TABLE hosts (address TEXT PRIMARY KEY, gate TEXT);
         INSERT INTO hosts VALUES ('10.0.0.1', NULL), ('nonsense', NULL), ('10.0.0.2', 'none')",
    );
    link.target.execute("CREATE TABLE hosts (address inet PRIMARY KEY, gate inet)");
    assert_skips(link, 2);
    assert_skips(link, 2);
    link.target.assert_rows("SELECT host(address) FROM hosts", &["10.0.0.1"]);
}
