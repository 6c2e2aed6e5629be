//! SQL Server as a target: columns that it writes itself, and its own idea of what is equal.

use rowtide_tests::{Directions, Engine, Link, Suite};

use crate::fixtures::{ITEMS, create_items};

pub fn register(suite: &mut Suite) {
    let from_sqlite = || Directions::only(Engine::Sqlite, Engine::Mssql);
    suite.story("k6_existing_identities", from_sqlite(), k6_existing_identities);
    suite.story("own_rowversion_is_left_alone", from_sqlite(), own_rowversion_is_left_alone);
    suite.story("k2_case_and_accents", from_sqlite(), k2_case_and_accents);
    suite.story(
        "unique_column_with_many_nulls",
        Directions::toward(Engine::Mssql).sources(|source| source != Engine::Mssql),
        unique_column_with_many_nulls,
    );
    suite.story("more_values_than_parameters", from_sqlite(), more_values_than_parameters);
}

/// A session can insert ids into only one table at a time, and these two share a transaction.
fn k6_existing_identities(link: Link) {
    for database in [link.source, link.target] {
        database.execute(
            "CREATE TABLE teams (id {identity}, name VARCHAR(9));
             CREATE TABLE players (id {identity}, team_id INTEGER REFERENCES teams (id))",
        );
    }
    link.source.execute(
        "INSERT INTO teams VALUES (0, 'zero'), (7, 'seven'); INSERT INTO players VALUES (-3, 7)",
    );
    link.sync().assert_changed(3, 0);
    link.source.execute(
        "INSERT INTO teams VALUES (90, 'ninety'); INSERT INTO players VALUES (40, 90);
         UPDATE teams SET name = 'renamed' WHERE id = 7",
    );
    link.sync().assert_changed(3, 0);
    link.target.assert_equals(link.source);

    link.target.execute("INSERT INTO teams (name) VALUES ('local')");
    link.target.assert_rows("SELECT name FROM teams WHERE id > 90", &["local"]);
}

/// The version also shows that a row which is already right is not written.
fn own_rowversion_is_left_alone(link: Link) {
    let bystander = "SELECT version FROM items WHERE id = 2";
    create_items(link.source, 2);
    link.target
        .execute("CREATE TABLE items (id int PRIMARY KEY, name varchar(20), version rowversion)");
    link.sync().assert_changed(2, 0);
    let version = link.target.rows(bystander);
    link.source.execute("UPDATE items SET name = 'changed' WHERE id = 1");

    link.sync().assert_changed(1, 0);
    link.target.assert_rows(ITEMS, &["1 | changed", "2 | item 2"]);
    assert_eq!(link.target.rows(bystander), version);
}

fn k2_case_and_accents(link: Link) {
    link.source.execute(
        "CREATE TABLE codes (code VARCHAR(9) NOT NULL PRIMARY KEY, n INTEGER);
         INSERT INTO codes VALUES ('k', 1), ('K', 2), ('cote', 3), ('coté', 4)",
    );
    link.sync().assert_changed(4, 0);
    link.source
        .execute("DELETE FROM codes WHERE code = 'K'; UPDATE codes SET n = 5 WHERE code = 'cote'");

    link.sync().assert_changed(1, 1);
    link.target.assert_rows("SELECT code, n FROM codes", &["k | 1", "cote | 5", "coté | 4"]);
}

/// A unique constraint of SQL Server's admits one NULL, and those of the other engines any number.
fn unique_column_with_many_nulls(link: Link) {
    link.source.execute(
        "CREATE TABLE people (id INTEGER PRIMARY KEY, badge INTEGER UNIQUE, x INTEGER, y INTEGER,
                              UNIQUE (x, y));
         INSERT INTO people VALUES (1, NULL, 1, NULL), (2, NULL, 1, NULL), (3, 7, 1, 1)",
    );
    link.sync().assert_changed(3, 0);
    link.source.execute(
        "UPDATE people SET badge = NULL WHERE id = 3; UPDATE people SET badge = 7 WHERE id = 1;
         INSERT INTO people VALUES (4, NULL, NULL, NULL)",
    );

    link.sync().assert_changed(3, 0);
    link.target.assert_equals(link.source);
    link.target.assert_violates("duplicate", "UPDATE people SET badge = 7 WHERE id = 4");
    link.target.assert_violates("duplicate", "UPDATE people SET x = 1, y = 1 WHERE id = 4");
}

/// A statement takes 2,100 parameters, and a `VALUES` list 1,000 rows.
fn more_values_than_parameters(link: Link) {
    create_items(link.source, 7500);
    link.sync().assert_changed(7500, 0);
    link.source.execute(
        "DELETE FROM items WHERE id % 3 = 0; UPDATE items SET name = NULL WHERE id % 3 = 1",
    );
    link.source.fill("items", 7501..=10_000, |id| format!("{id}, 'new'"));

    link.sync().assert_changed(5000, 2500);
    link.target.assert_equals(link.source);
}
