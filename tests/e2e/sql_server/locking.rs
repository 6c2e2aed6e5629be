//! Sources without snapshot isolation, where a read waits for writers and sees them commit.

use rowtide_tests::{Link, Need, Session, Status, Suite};

use super::to_mysql;

pub fn register(suite: &mut Suite) {
    for (method, column) in [("rowversion", "version rowversion"), ("compare", "spare int")] {
        let mut tell = |needs: &[Need], name: &str, story: fn(Link)| {
            let name = format!("without_snapshots::{name}::{method}");
            suite.story_needing(needs, &name, to_mysql(), move |link| {
                link.source.allow_snapshots(false);
                load_seats(link, column, method);
                story(link);
            });
        };
        tell(&[], "changes_arrive", changes_arrive);
        tell(&[], "c1_waits_for_a_commit", c1_waits_for_a_commit);
        tell(&[], "rollback_leaves_no_trace", rollback_leaves_no_trace);
        tell(&[Need::Microsoft("scans that miss a moving row")], "moving_row", moving_row);
        tell(&[], "snapshots_allowed_later", snapshots_allowed_later);
    }
}

const SEATS: &str = "SELECT id, place FROM seats";

const CHANGES: &str = "DELETE FROM seats WHERE id = 1;
                       UPDATE seats SET place = 25 WHERE id = 2;
                       INSERT INTO seats (id, place) VALUES (4, 40)";
const BEFORE: &[&str] = &["1 | 10", "2 | 20", "3 | 30"];
const AFTER: &[&str] = &["2 | 25", "3 | 30", "4 | 40"];

fn load_seats(link: Link, column: &str, method: &str) {
    link.source.execute(&format!(
        "CREATE TABLE seats (id int PRIMARY KEY NONCLUSTERED, place int, {column});
         INSERT INTO seats (id, place) VALUES (1, 10), (2, 20), (3, 30)"
    ));
    assert_eq!(link.sync().table("seats")["method"], method);
    link.target.assert_rows(SEATS, BEFORE);
}

/// Runs a sync that has to wait for `writer`, which then goes on with `ending`.
fn sync_behind(link: Link, writer: &Session, ending: &str) {
    let mut run = link.start("sync");
    run.run_until("it waited for the writer", || link.source.blocks_rowtide());
    writer.execute(ending);
    run.finish().assert_status(Status::Done);
}

fn changes_arrive(link: Link) {
    link.source.execute(CHANGES);

    link.sync().assert_changed(2, 1);
    link.target.assert_rows(SEATS, AFTER);
    link.assert_settled();
}

/// The writer commits during the first run, so only the second is bound to bring all of it.
fn c1_waits_for_a_commit(link: Link) {
    sync_behind(link, &link.source.begin(CHANGES), "COMMIT");

    link.sync();
    link.target.assert_rows(SEATS, AFTER);
    link.assert_settled();
}

fn rollback_leaves_no_trace(link: Link) {
    sync_behind(link, &link.source.begin(CHANGES), "ROLLBACK");

    link.target.assert_rows(SEATS, BEFORE);
    link.assert_settled();
}

/// While the scan waits at the second row, the third moves in front of the first.
fn moving_row(link: Link) {
    link.source.execute("CREATE CLUSTERED INDEX by_place ON seats (place)");
    link.sync();

    let writer = link.source.begin("UPDATE seats SET place = 21 WHERE id = 2");
    sync_behind(link, &writer, "UPDATE seats SET place = 5 WHERE id = 3; COMMIT");
    link.target.assert_rows("SELECT id FROM seats", &["1", "2", "3"]);

    link.sync();
    link.target.assert_rows(SEATS, &["1 | 10", "2 | 21", "3 | 5"]);
}

fn snapshots_allowed_later(link: Link) {
    link.source.allow_snapshots(true);
    let writer = link.source.begin(CHANGES);
    link.sync().assert_changed(0, 0);

    writer.execute("COMMIT");
    link.sync().assert_changed(2, 1);
    link.target.assert_rows(SEATS, AFTER);
}
