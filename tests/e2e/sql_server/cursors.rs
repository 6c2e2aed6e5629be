//! The `rowversion` cursor, and stamps that differ only in their last digit.

use rowtide_tests::{Directions, Engine, Link, Suite};

use super::to_mysql;

pub fn register(suite: &mut Suite) {
    let everywhere = || Directions::out_of(Engine::Mssql);
    suite.story("rowversion_reads_only_changes", everywhere(), rowversion_reads_only_changes);
    suite.story("c1_rowversion_misses_nothing", everywhere(), c1_rowversion_misses_nothing);
    suite.story("c6_rowversion_carries", to_mysql(), c6_rowversion_carries);
    suite.story("c16_restored_source", to_mysql(), c16_restored_source);
    for (name, declared, fractions) in [
        ("datetime", "datetime", [".003", ".007"]),
        ("tenths", "datetime2(1)", [".1", ".7"]),
        ("seventh_digit", "datetime2(7)", [".1234561", ".1234567"]),
    ] {
        suite.story(&format!("c5_last_digit::{name}"), everywhere(), move |link| {
            c5_last_digit(link, declared, fractions);
        });
        suite.story(&format!("overlap_reads_only_changes::{name}"), to_mysql(), move |link| {
            overlap_reads_only_changes(link, declared);
        });
    }
}

const NOTES: &str = "SELECT id, body FROM notes";

/// Loads `notes (id, body, version)`, and returns a link on which no audit covers for the cursor.
fn load_notes(link: Link) -> Link {
    link.source.execute(
        "CREATE TABLE notes (id int PRIMARY KEY, body varchar(20), version rowversion);
         INSERT INTO notes (id, body) VALUES (8, 'old'), (9, 'bystander')",
    );
    assert_eq!(link.sync().table("notes")["method"], "rowversion");
    link.with("--audit-every never")
}

#[track_caller]
fn assert_reads_and_writes(link: Link, rows: u64) {
    let report = link.sync();
    report.assert_changed(rows, 0);
    assert_eq!(report.total("read"), rows, "{:#}", report.json);
}

fn rowversion_reads_only_changes(link: Link) {
    let link = load_notes(link);
    assert_reads_and_writes(link.with(""), 0);

    link.source.execute("UPDATE notes SET body = 'new' WHERE id = 8");
    assert_reads_and_writes(link, 1);
    assert_reads_and_writes(link.with(""), 0);
    link.target.assert_equals(link.source);
}

/// The open transaction holds lower versions than one that the run copies.
fn c1_rowversion_misses_nothing(link: Link) {
    let link = load_notes(link);
    let late = link.source.begin(
        "INSERT INTO notes (id, body) VALUES (1, 'late');
         UPDATE notes SET body = 'late update' WHERE id = 8",
    );
    link.source.execute("INSERT INTO notes (id, body) VALUES (2, 'prompt')");
    link.sync().assert_changed(1, 0);
    link.sync().assert_changed(0, 0);
    link.target.assert_rows(NOTES, &["2 | prompt", "8 | old", "9 | bystander"]);

    late.execute("COMMIT");
    link.sync().assert_changed(2, 0);
    link.target.assert_rows(NOTES, &["1 | late", "2 | prompt", "8 | late update", "9 | bystander"]);
    assert_reads_and_writes(link, 0);
}

/// Wherever the counter starts, 300 versions take its last byte past 0x7F and past 0xFF.
fn c6_rowversion_carries(link: Link) {
    let link = load_notes(link);
    for round in 1..=5 {
        for id in (round * 100..).take(60) {
            link.source.execute(&format!("INSERT INTO notes (id) VALUES ({id})"));
        }
        assert_reads_and_writes(link, 60);
    }
    link.target.assert_equals(link.source);
}

/// After the restore, the counter climbs past the saved position again.
fn c16_restored_source(link: Link) {
    let link = load_notes(link);
    let name = link.source.rows("SELECT DB_NAME()").remove(0);
    link.source.execute(&format!("BACKUP DATABASE {name} TO DISK = '{name}.bak'"));
    link.source.execute("UPDATE notes SET body = 'lost' WHERE id = 8");
    assert_reads_and_writes(link, 1);

    link.source.wait_for_disconnection();
    link.source.execute("USE master");
    link.source.execute(&format!("RESTORE DATABASE {name} FROM DISK = '{name}.bak' WITH REPLACE"));
    link.source.execute(&format!("USE {name}"));
    link.source.execute(&"UPDATE notes SET body = 'written again' WHERE id = 9;".repeat(5));

    link.sync();
    link.target.assert_rows(NOTES, &["8 | old", "9 | written again"]);
}

/// The stamps are too old for the cursor, so only their last digit can show the audit a change.
fn c5_last_digit(link: Link, declared: &str, fractions: [&str; 2]) {
    let link = link.with("--cursor stamp");
    let [earlier, later] = fractions.map(|fraction| format!("'2020-01-01T00:00:00{fraction}'"));
    link.source.execute(&format!(
        "CREATE TABLE notes (id int PRIMARY KEY, body varchar(20), stamp {declared});
         INSERT INTO notes VALUES (1, 'earlier', {earlier}), (2, 'later', {later})"
    ));
    link.sync().assert_changed(2, 0);
    link.sync().assert_changed(0, 0);

    link.source.execute(&format!("UPDATE notes SET body = 'moved', stamp = {later} WHERE id = 1"));
    link.sync().assert_changed(1, 0);
    link.target.assert_rows(NOTES, &["1 | moved", "2 | later"]);
    link.assert_settled();
}

fn overlap_reads_only_changes(link: Link, declared: &str) {
    let link = link.with("--cursor stamp");
    link.source.execute(&format!(
        "CREATE TABLE notes (id int PRIMARY KEY, body varchar(20), stamp {declared})"
    ));
    link.source.fill("notes", 1..=50, |id| format!("{id}, 'old', '2020-01-01T00:00:00'"));
    assert_eq!(link.sync().table("notes")["method"], "overlap");
    assert_reads_and_writes(link, 0);

    link.source.execute("UPDATE notes SET body = 'new', stamp = {now} WHERE id = 7");
    assert_reads_and_writes(link.with("--cursor stamp --audit-every never"), 1);
    link.target.assert_rows("SELECT id FROM notes WHERE body = 'new'", &["7"]);
}
