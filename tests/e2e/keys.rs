//! Keys that engines sort differently, tables without one, identities, and awkward names.

use itertools::Itertools;
use rowtide_tests::{Directions, Engine, Link, Suite};

pub fn register(suite: &mut Suite) {
    suite.story("k1_guid_keys", Directions::ring(), k1_guid_keys);
    suite.story("k1_text_keys", Directions::all(), k1_text_keys);
    suite.story("k5_no_key", Directions::ring(), k5_no_key);
    suite.story("k6_identity_stays_ahead", Directions::ring(), k6_identity_stays_ahead);
    suite.story("k9_awkward_names", Directions::ring(), k9_awkward_names);
    suite.story("unique_index_serves_as_key", Directions::ring(), unique_index_serves_as_key);
    suite.story(
        "defaults_and_not_null_are_carried_over",
        Directions::ring(),
        defaults_and_not_null_are_carried_over,
    );
}

fn assert_deletes_only(link: Link, key_type: &str, deleted: &str, kept: &[&str]) {
    link.source.execute(&format!(
        "CREATE TABLE codes (code {key_type} NOT NULL PRIMARY KEY);
         INSERT INTO codes VALUES ('{deleted}'), ('{}')",
        kept.join("'), ('")
    ));
    link.sync();
    link.source.execute(&format!("DELETE FROM codes WHERE code = '{deleted}'"));

    link.sync().assert_changed(0, 1);
    link.target.assert_rows("SELECT code FROM codes", kept);
}

fn k1_guid_keys(link: Link) {
    let kept = ["f0000000-0000-0000-0000-000000000001", "80000000-0000-0000-0000-000000000003"];
    assert_deletes_only(link, "{uuid}", "10000000-0000-0000-0000-000000000002", &kept);
}

fn k1_text_keys(link: Link) {
    assert_deletes_only(link, "VARCHAR(10)", "a_c", &["a-c", "ab", "B"]);
}

fn k5_no_key(link: Link) {
    let tallies = "SELECT n, label FROM tallies";
    link.source.execute(
        "CREATE TABLE tallies (n INTEGER, label VARCHAR(5));
         INSERT INTO tallies VALUES (5, 'a'), (5, 'a'), (NULL, NULL), (NULL, NULL), (6, 'b')",
    );
    assert_eq!(link.sync().table("tallies")["method"], "compare");
    link.target.assert_equals(link.source);

    // Standard SQL cannot delete one of two equal rows.
    link.source.execute(
        "DELETE FROM tallies;
         INSERT INTO tallies VALUES (5, 'a'), (NULL, NULL), (6, 'b'), (6, 'b')",
    );
    link.sync();
    link.target.assert_rows(tallies, &["5 | a", "<null> | <null>", "6 | b", "6 | b"]);
    link.assert_settled();
}

fn k6_identity_stays_ahead(link: Link) {
    let assert_next_id_is_above = |highest: u32| {
        link.target.execute("INSERT INTO tickets (title) VALUES ('local')");
        link.target
            .assert_rows(&format!("SELECT title FROM tickets WHERE id > {highest}"), &["local"]);
        link.target.execute("DELETE FROM tickets WHERE title = 'local'");
    };
    link.source.execute(
        "CREATE TABLE tickets (id {identity}, title VARCHAR(10));
         INSERT INTO tickets (title) VALUES ('a'), ('b'), ('c')",
    );
    link.sync();
    assert_next_id_is_above(3);

    if link.source.engine() == Engine::Mssql {
        link.source.execute("SET IDENTITY_INSERT tickets ON");
    }
    link.source.execute("INSERT INTO tickets (id, title) VALUES (500, 'd')");
    link.sync();
    assert_next_id_is_above(500);
}

fn k9_awkward_names(link: Link) {
    let names = ["1.5", "from", "a b", "x]y", "x\"y", "x`y", "größe", "t; DROP TABLE u", "u"];
    let quoted = names.map(|name| format!("\"{}\"", name.replace('"', "\"\"")));
    let in_each_table = |statements: &str| {
        link.source.execute(&quoted.iter().map(|name| statements.replace("NAME", name)).join(";"));
    };
    in_each_table(
        "CREATE TABLE NAME (NAME INTEGER PRIMARY KEY, n INTEGER);
         INSERT INTO NAME VALUES (1, 1), (2, 2)",
    );
    link.sync().assert_changed(18, 0);

    in_each_table("UPDATE NAME SET n = 7 WHERE NAME = 1; DELETE FROM NAME WHERE NAME = 2");
    link.sync().assert_changed(9, 9);
    link.target.assert_equals(link.source);
    for name in quoted {
        link.target.assert_rows(&format!("SELECT t.{name}, n FROM {name} t"), &["1 | 7"]);
    }
}

fn unique_index_serves_as_key(link: Link) {
    link.source.execute(
        "CREATE TABLE rates (code VARCHAR(3) NOT NULL UNIQUE, rate INTEGER);
         INSERT INTO rates VALUES ('EUR', 1), ('NOK', 11)",
    );
    link.sync();
    link.source.execute("UPDATE rates SET rate = 12 WHERE code = 'NOK'");

    link.sync().assert_changed(1, 0);
    link.target.assert_rows("SELECT code, rate FROM rates", &["EUR | 1", "NOK | 12"]);
}

fn defaults_and_not_null_are_carried_over(link: Link) {
    link.source.execute(
        "CREATE TABLE jobs (id INT PRIMARY KEY, tries INTEGER NOT NULL DEFAULT 3,
                            phase VARCHAR(9) DEFAULT 'new')",
    );
    link.source.show_defaults_to_reader();
    link.sync().assert_changed(0, 0);

    link.target.execute("INSERT INTO jobs (id) VALUES (1)");
    link.target.assert_rows("SELECT * FROM jobs", &["1 | 3 | new"]);
    link.target.assert_violates("null", "INSERT INTO jobs VALUES (2, NULL, 'new')");
}
