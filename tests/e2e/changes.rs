//! Changes that a cursor is apt to miss, told once for each way of finding changes.

use std::thread::sleep;
use std::time::Duration;

use rowtide_tests::{Directions, Engine, Family, Link, Status, Suite, stamp_from_seconds_ago};

pub fn register(suite: &mut Suite) {
    for cursor in Cursor::ALL {
        let mut tell = |name: &str, directions: Directions, story: fn(Link, Cursor)| {
            let name = format!("{name}::{cursor:?}").to_lowercase();
            let directions = directions.sources(|source| cursor.exists_on(source));
            suite.story(&name, directions, move |link| story(link.with(cursor.options()), cursor));
        };
        tell("c1_late_commit", Directions::ring(), c1_late_commit);
        tell(
            "c1_late_commit_in_plain_sight",
            Directions::each_source().sources(Engine::is_server),
            c1_in_plain_sight,
        );
        tell(
            "c2_late_after_a_lock",
            Directions::each_source().sources(Engine::is_server),
            c2_late_after_a_lock,
        );
        tell(
            "c10_writes_during_a_run",
            Directions::toward(Engine::Postgres),
            c10_writes_during_a_run,
        );
        if cursor == Cursor::Microseconds {
            tell("c5_last_digit", Directions::ring(), c5_last_digit);
        }
        // A `TIMESTAMP` holds neither 1969 nor 2099.
        if cursor != Cursor::Instants {
            tell(
                "c7_null_ancient_and_future_stamps",
                Directions::ring(),
                c7_null_ancient_and_future_stamps,
            );
        }
        tell("c8_insert_with_an_old_stamp", Directions::ring(), c8_insert_with_an_old_stamp);
        tell("c11_delete_and_insert", Directions::ring(), c11_delete_and_insert);
        if matches!(cursor, Cursor::Automatic | Cursor::Instants | Cursor::Seconds | Cursor::Ticks)
        {
            tell(
                "c3_two_updates_in_one_second",
                Directions::each_source(),
                c3_two_updates_in_one_second,
            );
            tell(
                "c3_second_update_commits_late",
                Directions::each_source(),
                c3_second_update_commits_late,
            );
            tell("c12_composite_keys", Directions::ring(), c12_composite_keys);
            tell("c13_cascades", Directions::ring(), c13_cascades);
            tell("c14_updated_key", Directions::ring(), c14_updated_key);
        }
    }
}

/// How the changes of a table with a column `stamp` are found.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cursor {
    /// By what rowtide picks. The database keeps the stamp itself, or a `rowversion`, if it can.
    Automatic,
    /// The same, on a MySQL `TIMESTAMP`.
    Instants,
    /// By `--cursor` on whole seconds.
    Seconds,
    /// By `--cursor` on microseconds.
    Microseconds,
    /// By `--cursor` on SQL Server's `datetime`, which counts in 300ths of a second.
    Ticks,
    /// By `--cursor` on SQL Server's `datetime2(7)`.
    SevenDigits,
}

impl Cursor {
    const ALL: [Self; 6] = [
        Self::Automatic,
        Self::Instants,
        Self::Seconds,
        Self::Microseconds,
        Self::Ticks,
        Self::SevenDigits,
    ];

    fn exists_on(self, source: Engine) -> bool {
        match self {
            Self::Instants => source.family() == Family::Mysql,
            Self::Ticks | Self::SevenDigits => source == Engine::Mssql,
            _ => true,
        }
    }

    fn column(self) -> &'static str {
        match self {
            Self::Automatic => "stamp {kept_stamp}",
            Self::Instants => "stamp TIMESTAMP NULL DEFAULT NOW() ON UPDATE NOW()",
            Self::Seconds => "stamp {stamp}",
            Self::Microseconds => "stamp {precise_stamp}",
            Self::Ticks => "stamp datetime",
            Self::SevenDigits => "stamp datetime2(7)",
        }
    }

    fn options(self) -> &'static str {
        match self {
            Self::Automatic => "",
            Self::Instants => "--lookback 1s",
            _ => "--lookback 1s --cursor stamp",
        }
    }

    /// Lets the stamps written so far fall out of the lookback, with a second to spare for rounding
    /// either way.
    fn outlast_the_lookback(self) {
        sleep(Duration::from_millis(if self == Self::Automatic { 7100 } else { 3100 }));
    }

    fn method(self, source: Engine) -> &'static str {
        match (source.family(), self) {
            (Family::Sqlite, Self::Automatic) => "compare",
            (Family::Mssql, Self::Automatic) => "rowversion",
            (Family::Postgres, Self::Automatic) => "xmin",
            (Family::Postgres, _) => "lock-lag",
            (Family::Sqlite | Family::Mssql | Family::Mysql, _) => "overlap",
        }
    }

    /// Creates `notes (id, body, stamp)` with these rows, and loads it.
    fn load_notes(self, link: Link, rows: &str) {
        let stamp = self.column();
        link.source.execute(&format!(
            "CREATE TABLE notes (id INTEGER PRIMARY KEY, body VARCHAR(20), {stamp});
             INSERT INTO notes (id, body, stamp) VALUES {rows}"
        ));
        assert_eq!(link.sync().table("notes")["method"], self.method(link.source.engine()));
    }
}

const NOTES: &str = "SELECT id, body FROM notes";

fn c1_late_commit(link: Link, cursor: Cursor) {
    cursor.load_notes(link, "(3, 'old', '2020-01-01 00:00:00')");
    let write_late = || {
        let late = link.source.begin(
            "INSERT INTO notes (id, body, stamp) VALUES (1, 'late', {now});
             UPDATE notes SET body = 'late update', stamp = {now} WHERE id = 3",
        );
        cursor.outlast_the_lookback();
        late
    };
    let write_promptly =
        || link.source.execute("INSERT INTO notes (id, body, stamp) VALUES (2, 'prompt', {now})");
    let late = if link.source.engine().is_server() {
        let late = write_late();
        write_promptly();
        late
    } else {
        // SQLite has one writer at a time.
        write_promptly();
        write_late()
    };

    link.sync();
    link.target.assert_rows(NOTES, &["2 | prompt", "3 | old"]);

    late.execute("COMMIT");
    link.sync();
    link.target.assert_rows(NOTES, &["1 | late", "2 | prompt", "3 | late update"]);
}

/// When the open transaction can be seen, the cursor needs no audit behind it.
fn c1_in_plain_sight(link: Link, cursor: Cursor) {
    link.source.show_transactions_to_reader();
    c1_late_commit(link.with(&format!("{} --audit-every never", link.options)), cursor);
}

/// The statement takes its stamp, and then waits for its row.
fn c2_late_after_a_lock(link: Link, cursor: Cursor) {
    cursor.load_notes(link, "(1, 'old', '2020-01-01 00:00:00')");
    let holder = link.source.begin("UPDATE notes SET body = 'undone' WHERE id = 1");
    let waiter = link.source.session();
    let waiting = std::thread::spawn(move || {
        waiter.execute("UPDATE notes SET body = 'waited', stamp = {now} WHERE id = 1");
    });
    cursor.outlast_the_lookback();
    link.source.execute("INSERT INTO notes (id, body, stamp) VALUES (2, 'prompt', {now})");
    link.sync();
    link.target.assert_rows(NOTES, &["1 | old", "2 | prompt"]);

    holder.execute("ROLLBACK");
    waiting.join().expect("the waiting update");
    link.sync().assert_changed(1, 0);
    link.target.assert_rows(NOTES, &["1 | waited", "2 | prompt"]);
}

/// A lock in the target holds the run between its reads and its commit.
fn c10_writes_during_a_run(link: Link, cursor: Cursor) {
    cursor
        .load_notes(link, "(1, 'old', '2020-01-01 00:00:00'), (2, 'goes', '2020-01-01 00:00:00')");
    link.source.execute("UPDATE notes SET body = 'read', stamp = {now} WHERE id = 1");
    let holder = link.target.begin("UPDATE notes SET body = body WHERE id = 1");
    let mut run = link.start("sync");
    run.run_until("it waited to write", || link.target.blocks_rowtide());
    link.source.execute(
        "UPDATE notes SET body = 'unread', stamp = {now} WHERE id = 1;
         DELETE FROM notes WHERE id = 2;
         INSERT INTO notes (id, body, stamp) VALUES (3, 'comes', {now})",
    );
    cursor.outlast_the_lookback();
    holder.execute("ROLLBACK");
    run.finish().assert_status(Status::Done);
    link.target.assert_rows(NOTES, &["1 | read", "2 | goes"]);

    link.sync().assert_changed(2, 1);
    link.target.assert_rows(NOTES, &["1 | unread", "3 | comes"]);
}

/// The stamps are too old for the cursor, so only their last digit can show the audit a change.
fn c5_last_digit(link: Link, cursor: Cursor) {
    let [earlier, later] = [1, 7].map(|digit| format!("'2020-01-01 00:00:00.10000{digit}'"));
    cursor.load_notes(link, &format!("(1, 'earlier', {earlier}), (2, 'later', {later})"));
    link.source.execute(&format!("UPDATE notes SET body = 'moved', stamp = {later} WHERE id = 1"));

    link.sync().assert_changed(1, 0);
    link.target.assert_rows(NOTES, &["1 | moved", "2 | later"]);
    link.assert_settled();
}

/// Syncs one update, and returns a second one that carries the same stamp.
fn sync_first_of_two_updates(link: Link, cursor: Cursor, seconds_ago: u32) -> String {
    cursor.load_notes(
        link,
        "(1, 'old', '2020-01-01 00:00:00'), (2, 'bystander', '2020-01-01 00:00:00')",
    );
    let stamp = stamp_from_seconds_ago(seconds_ago);
    let update = |body| format!("UPDATE notes SET body = '{body}', stamp = '{stamp}' WHERE id = 1");
    link.source.execute(&update("first"));
    link.sync();
    link.target.assert_rows(NOTES, &["1 | first", "2 | bystander"]);
    update("second")
}

fn c3_two_updates_in_one_second(link: Link, cursor: Cursor) {
    link.source.execute(&sync_first_of_two_updates(link, cursor, 0));

    link.sync().assert_changed(1, 0);
    link.target.assert_rows(NOTES, &["1 | second", "2 | bystander"]);
}

/// A stamp of ten minutes ago stands in for a transaction that has been hidden for that long.
fn c3_second_update_commits_late(link: Link, cursor: Cursor) {
    let late = link.source.begin(&sync_first_of_two_updates(link, cursor, 600));
    link.sync().assert_changed(0, 0);

    late.execute("COMMIT");
    link.sync().assert_changed(1, 0);
    link.target.assert_rows(NOTES, &["1 | second", "2 | bystander"]);
    link.assert_settled();
}

fn c7_null_ancient_and_future_stamps(link: Link, cursor: Cursor) {
    cursor.load_notes(
        link,
        "(1, 'none', NULL), (2, 'epoch', '1970-01-01 00:00:00'),
         (3, 'before', '1969-12-31 00:00:00'),
         (4, 'future', '2099-01-01 00:00:00')",
    );
    link.target.assert_rows(NOTES, &["1 | none", "2 | epoch", "3 | before", "4 | future"]);
    link.sync().assert_changed(0, 0);

    link.source.execute(
        "INSERT INTO notes (id, body, stamp) VALUES (5, 'now', {now});
         UPDATE notes SET body = 'still none', stamp = NULL WHERE id = 1",
    );
    // Without the audit, only a cursor that the future has not blinded can find them.
    link.sync_with("--audit-every never").assert_changed(2, 0);
    link.target.assert_rows(
        NOTES,
        &["1 | still none", "2 | epoch", "3 | before", "4 | future", "5 | now"],
    );
    link.assert_settled();
}

fn c8_insert_with_an_old_stamp(link: Link, cursor: Cursor) {
    cursor.load_notes(link, "(1, 'recent', {now})");
    let last_year = stamp_from_seconds_ago(365 * 24 * 3600);
    link.source.execute(&format!(
        "INSERT INTO notes (id, body, stamp) VALUES (2, 'imported', '{last_year}')"
    ));

    link.sync().assert_changed(1, 0);
    link.target.assert_rows(NOTES, &["1 | recent", "2 | imported"]);
}

fn c11_delete_and_insert(link: Link, cursor: Cursor) {
    cursor.load_notes(
        link,
        "(1, 'goes', '2020-01-01 00:00:00'), (2, 'stays', '2020-01-01 00:00:00')",
    );
    link.source.execute(
        "DELETE FROM notes WHERE id = 1;
         INSERT INTO notes (id, body, stamp) VALUES (3, 'comes', {now})",
    );

    link.sync().assert_changed(1, 1);
    link.target.assert_rows(NOTES, &["2 | stays", "3 | comes"]);
}

fn c12_composite_keys(link: Link, cursor: Cursor) {
    let (stamp, then) = (cursor.column(), "'2020-01-01 00:00:00'");
    link.source.execute(&format!(
        "CREATE TABLE cells (x INTEGER NOT NULL, y INTEGER NOT NULL, {stamp}, PRIMARY KEY (x, y));
         INSERT INTO cells (x, y, stamp)
         VALUES (1, 1, {then}), (1, 2, {then}), (2, 1, {then}), (2, 2, {then})"
    ));
    link.sync();
    link.source.execute("DELETE FROM cells WHERE x <> y");

    link.sync().assert_changed(0, 2);
    link.target.assert_rows("SELECT x, y FROM cells", &["1 | 1", "2 | 2"]);
}

fn c13_cascades(link: Link, cursor: Cursor) {
    let (stamp, then) = (cursor.column(), "'2020-01-01 00:00:00'");
    link.source.execute(&format!(
        "CREATE TABLE owners (id INTEGER PRIMARY KEY, {stamp});
         INSERT INTO owners (id, stamp) VALUES (1, {then}), (2, {then})"
    ));
    for (child, action) in [("followers", "CASCADE"), ("orphans", "SET NULL")] {
        link.source.execute(&format!(
            "CREATE TABLE {child} (id INTEGER PRIMARY KEY, owner_id INTEGER, {stamp},
                                   FOREIGN KEY (owner_id)
                                       REFERENCES owners (id) ON DELETE {action});
             INSERT INTO {child} (id, owner_id, stamp) VALUES (10, 1, {then}), (20, 2, {then})"
        ));
    }
    link.sync();
    link.source.execute("DELETE FROM owners WHERE id = 1");

    link.sync();
    link.target.assert_rows("SELECT id FROM owners", &["2"]);
    link.target.assert_rows("SELECT id, owner_id FROM followers", &["20 | 2"]);
    link.target.assert_rows("SELECT id, owner_id FROM orphans", &["10 | <null>", "20 | 2"]);
    link.assert_settled();
}

fn c14_updated_key(link: Link, cursor: Cursor) {
    cursor.load_notes(
        link,
        "(1, 'moves', '2020-01-01 00:00:00'), (2, 'stays', '2020-01-01 00:00:00')",
    );
    link.source.execute("UPDATE notes SET id = 7, stamp = {now} WHERE id = 1");

    link.sync().assert_changed(1, 1);
    link.target.assert_rows(NOTES, &["2 | stays", "7 | moves"]);
}
