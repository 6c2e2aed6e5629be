//! The four guards: each refuses, changes nothing, and names the option that lifts it.

use rowtide_tests::{Database, Directions, Engine, Link, Status, Suite, rowtide};

use crate::fixtures::{ITEMS, create_items, load_items};

pub fn register(suite: &mut Suite) {
    suite.story("rows_from_elsewhere", Directions::each_target(), rows_from_elsewhere);
    suite.story(
        "adoption_remembers_to_keep",
        Directions::each_target(),
        adoption_remembers_to_keep,
    );
    suite.story("adoption_covers_empty_tables", Directions::sqlite(), adoption_covers_empty_tables);
    suite.story(
        "rows_from_elsewhere_after_a_failed_load",
        Directions::only(Engine::Sqlite, Engine::Postgres),
        rows_from_elsewhere_after_a_failed_load,
    );
    suite.story("different_source", Directions::ring(), different_source);
    suite.story(
        "same_source_under_another_login",
        Directions::each_source(),
        same_source_under_another_login,
    );
    suite.story("c17_emptied_source", Directions::ring(), c17_emptied_source);
    suite.story(
        "deletes_up_to_the_threshold_pass",
        Directions::sqlite(),
        deletes_up_to_the_threshold_pass,
    );
    suite.story("max_deletes_can_be_stricter", Directions::sqlite(), max_deletes_can_be_stricter);
    suite.on_each_engine("same_table", same_table);
}

const COUNT: &str = "SELECT COUNT(*) FROM items";

/// The target has one row that is right, one that differs and one of its own, and lacks one.
fn create_rival_tables(link: Link) {
    create_items(link.source, 3);
    create_items(link.target, 2);
    link.target.execute(
        "UPDATE items SET name = 'differs' WHERE id = 2; INSERT INTO items VALUES (9, 'local')",
    );
}

fn rows_from_elsewhere(link: Link) {
    create_rival_tables(link);
    link.source.execute("CREATE TABLE bystanders (id INTEGER PRIMARY KEY)");
    link.assert_stops(Status::Failed, &["items", "--adopt"]);

    link.sync_with("--adopt --deletes apply").assert_changed(2, 1);
    link.target.assert_rows(ITEMS, &["1 | item 1", "2 | item 2", "3 | item 3"]);
    link.assert_settled();
}

fn adoption_remembers_to_keep(link: Link) {
    create_rival_tables(link);
    link.sync_with("--adopt --deletes keep").assert_changed(2, 0);
    link.source.execute("DELETE FROM items WHERE id = 1");

    link.sync().assert_changed(0, 0);
    link.target.assert_rows(ITEMS, &["1 | item 1", "2 | item 2", "3 | item 3", "9 | local"]);
}

fn different_source(link: Link) {
    load_items(link, 3);
    let rival = Link { source: &Database::create(link.source.engine()), ..link };
    create_items(rival.source, 2);
    rival.source.execute(
        "UPDATE items SET name = 'rival' WHERE id = 1; CREATE TABLE bystanders (id INTEGER)",
    );
    rival.assert_stops(Status::Failed, &["items", "--replace-source"]);

    rival.sync_with("--replace-source");
    link.target.assert_rows(ITEMS, &["1 | rival", "2 | item 2"]);
    rival.assert_settled();
    link.assert_stops(Status::Failed, &["items", "--replace-source"]);
}

fn same_source_under_another_login(link: Link) {
    load_items(link, 1);
    link.source.execute("UPDATE items SET name = 'changed'");

    rowtide(&["sync", &link.source.url(), &link.target.url()]).assert_status(Status::Done);
    link.target.assert_rows(ITEMS, &["1 | changed"]);
}

fn c17_emptied_source(link: Link) {
    load_items(link, 1000);
    link.source.execute("DELETE FROM items");
    for command in ["sync", "sync --max-deletes 999"] {
        link.run(command).assert_error(Status::Failed, &["items", "--max-deletes"]);
        link.target.assert_rows(COUNT, &["1000"]);
    }

    link.sync_with("--max-deletes 1000").assert_changed(0, 1000);
    link.target.assert_rows(ITEMS, &[]);
}

/// The guard needs both: more than half of the table, and more than 100 rows.
fn deletes_up_to_the_threshold_pass(link: Link) {
    load_items(link, 400);
    link.source.execute("DELETE FROM items WHERE id > 200");
    link.sync().assert_changed(0, 200);

    link.source.execute("DELETE FROM items WHERE id > 99");
    link.run("sync").assert_error(Status::Failed, &["--max-deletes"]);
    link.target.assert_rows(COUNT, &["200"]);

    link.sync_with("--max-deletes 101");
    link.source.execute("INSERT INTO items VALUES (100, 'item 100')");
    link.sync();
    link.source.execute("DELETE FROM items");
    link.sync().assert_changed(0, 100);
}

fn max_deletes_can_be_stricter(link: Link) {
    load_items(link, 3);
    link.source
        .execute("DELETE FROM items WHERE id = 3; UPDATE items SET name = 'changed' WHERE id = 1");

    link.run("sync --max-deletes 0").assert_error(Status::Failed, &["items", "--max-deletes"]);
    link.target.assert_rows(ITEMS, &["1 | item 1", "2 | item 2", "3 | item 3"]);
}

fn same_table(database: &Database) {
    create_items(database, 2);
    for options in ["", "--adopt --deletes apply --replace-source"] {
        Link { source: database, target: database, options }
            .assert_stops(Status::Failed, &["same"]);
    }
}

fn adoption_covers_empty_tables(link: Link) {
    create_items(link.source, 1);
    link.target.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, name VARCHAR(20))");
    link.sync_with("--adopt --deletes keep");
    link.target.execute("INSERT INTO items VALUES (9, 'local')");

    link.sync().assert_changed(0, 0);
    link.target.assert_rows(ITEMS, &["1 | item 1", "9 | local"]);
}

fn rows_from_elsewhere_after_a_failed_load(link: Link) {
    link.source
        .execute("CREATE TABLE tallies (n INTEGER); INSERT INTO tallies VALUES (1), ('two')");
    link.run("sync").assert_error(Status::Failed, &["two"]);
    link.source.execute("UPDATE tallies SET n = 2 WHERE n = 'two'");
    link.target.execute("INSERT INTO tallies VALUES (1)");
    link.assert_stops(Status::Failed, &["tallies", "--adopt"]);

    link.sync_with("--adopt --deletes apply").assert_changed(1, 0);
    link.target.assert_rows("SELECT n FROM tallies", &["1", "2"]);
}
