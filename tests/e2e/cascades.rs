//! The target's own cascades, which must not change what the source left as it was.

use rowtide_tests::{Directions, Engine, Family, Link, Suite};

pub fn register(suite: &mut Suite) {
    let from_postgres = || Directions::out_of(Engine::Postgres);
    suite.story(
        "child_stays_with_a_code_that_moves",
        from_postgres(),
        child_stays_with_a_code_that_moves,
    );
    suite.story("parent_changes_its_id", from_postgres(), parent_changes_its_id);
    suite.story(
        "code_in_the_key_of_a_child_moves",
        from_postgres(),
        code_in_the_key_of_a_child_moves,
    );
    suite.story(
        "code_of_a_child_without_a_key_moves",
        from_postgres(),
        code_of_a_child_without_a_key_moves,
    );
    suite.story("code_is_cleared_after_its_child_has_left", from_postgres(), code_is_cleared);
    suite.story("deep_chain_is_deleted", from_postgres(), deep_chain_is_deleted);
    suite.story("orphan_leaves_the_key_out", Directions::each_target(), orphan_leaves_the_key_out);
    let from_mariadb =
        Directions::out_of(Engine::Mariadb).targets(|it| it.family() != Family::Mysql);
    suite.story("key_to_a_plain_index_is_left_out", from_mariadb, key_to_a_plain_index_is_left_out);
}

const TOWNS: &str = "SELECT id, code FROM towns";

/// Loads the land 1 with the code `A`, and its town 10.
fn load_lands(link: Link, town_key: &str) {
    link.source.execute(&format!(
        "CREATE TABLE lands (id INTEGER PRIMARY KEY, code VARCHAR(10) NOT NULL UNIQUE);
         CREATE TABLE towns (id INTEGER, code VARCHAR(10) REFERENCES lands (code) ON UPDATE CASCADE ON DELETE CASCADE,
                             PRIMARY KEY ({town_key}));
         INSERT INTO lands VALUES (1, 'A'); INSERT INTO towns VALUES (10, 'A')"
    ));
    link.sync();
}

fn move_the_code(link: Link) {
    link.source.execute(
        "UPDATE lands SET code = 'B'; INSERT INTO lands VALUES (2, 'A'); UPDATE towns SET code = 'A'",
    );
    link.sync();
    link.target.assert_rows(TOWNS, &["10 | A"]);
    link.assert_settled();
}

fn child_stays_with_a_code_that_moves(link: Link) {
    load_lands(link, "id");
    move_the_code(link);
}

fn code_in_the_key_of_a_child_moves(link: Link) {
    load_lands(link, "code, id");
    move_the_code(link);
}

/// Loads two lands, and a town that refers to the first by a code that can be NULL.
fn load_two_lands(link: Link, town_key: &str) {
    link.source.execute(&format!(
        "CREATE TABLE lands (id INTEGER PRIMARY KEY, code VARCHAR(10) UNIQUE);
         CREATE TABLE towns (id INTEGER {town_key},
                             code VARCHAR(10) NOT NULL REFERENCES lands (code) ON UPDATE CASCADE ON DELETE CASCADE);
         INSERT INTO lands VALUES (1, 'A'), (2, 'B'); INSERT INTO towns VALUES (10, 'A')"
    ));
    link.sync();
}

fn code_of_a_child_without_a_key_moves(link: Link) {
    load_two_lands(link, "");
    link.source.execute(
        "UPDATE towns SET code = 'B'; DELETE FROM lands WHERE id = 1; UPDATE lands SET code = 'A'",
    );

    link.sync();
    link.target.assert_equals(link.source);
}

fn code_is_cleared(link: Link) {
    load_two_lands(link, "PRIMARY KEY");
    link.source.execute("UPDATE towns SET code = 'B'; UPDATE lands SET code = NULL WHERE id = 1");

    link.sync();
    link.target.assert_equals(link.source);
}

fn parent_changes_its_id(link: Link) {
    load_lands(link, "id");
    link.source.execute("UPDATE lands SET id = 2");

    link.sync().assert_changed(1, 1);
    link.target.assert_rows(TOWNS, &["10 | A"]);
    link.assert_settled();
}

/// MySQL cascades through 15 levels at most.
fn deep_chain_is_deleted(link: Link) {
    link.source.execute(
        "CREATE TABLE nodes (id INTEGER PRIMARY KEY, parent INTEGER REFERENCES nodes ON DELETE CASCADE)",
    );
    link.source.fill("nodes", 1..=20, |id| format!("{id}, NULLIF({id} - 1, 0)"));
    link.sync();
    link.source.execute("DELETE FROM nodes WHERE id = 2");

    link.sync().assert_changed(0, 19);
    link.target.assert_rows("SELECT id FROM nodes", &["1"]);
}

fn orphan_leaves_the_key_out(link: Link) {
    link.source.execute(
        "PRAGMA foreign_keys = OFF;
         CREATE TABLE lands (id INTEGER PRIMARY KEY);
         CREATE TABLE towns (id INTEGER PRIMARY KEY, code INTEGER REFERENCES lands);
         INSERT INTO lands VALUES (1); INSERT INTO towns VALUES (10, 1), (11, 99)",
    );
    assert_leaves_the_key_out(link);
    link.source.execute("UPDATE towns SET code = 98 WHERE id = 11");

    link.sync().assert_changed(1, 0);
    link.target.assert_rows(TOWNS, &["10 | 1", "11 | 98"]);
}

fn key_to_a_plain_index_is_left_out(link: Link) {
    link.source.execute(
        "CREATE TABLE lands (id INTEGER PRIMARY KEY, code INTEGER, KEY (code));
         CREATE TABLE towns (id INTEGER PRIMARY KEY, code INTEGER, FOREIGN KEY (code) REFERENCES lands (code));
         INSERT INTO lands VALUES (1, 7), (2, 7)",
    );
    assert_leaves_the_key_out(link);
    link.source.execute("INSERT INTO towns VALUES (10, 7)");

    link.sync().assert_changed(1, 0);
    link.target.assert_rows(TOWNS, &["10 | 7"]);
}

#[track_caller]
fn assert_leaves_the_key_out(link: Link) {
    let notes = link.sync().table("towns")["notes"].to_string();
    assert!(notes.contains("not carried over") && notes.contains("foreign key"), "{notes}");
}
