//! A source whose schema changes.

use rowtide_tests::{Database, Directions, Engine, Family, Link, Status, Suite};

use crate::fixtures::{create_items, load_items};

pub fn register(suite: &mut Suite) {
    let from_postgres = || Directions::out_of(Engine::Postgres);
    suite.story("v9_column_is_added", Directions::ring(), v9_column_is_added);
    suite.story("v9_column_is_dropped", Directions::ring(), v9_column_is_dropped);
    suite.story("v9_column_is_renamed", from_postgres(), v9_column_is_renamed);
    suite.story("v9_columns_are_widened", from_postgres(), v9_columns_are_widened);
    suite.story(
        "key_is_widened",
        from_postgres().targets(|it| it != Engine::Mssql),
        key_is_widened,
    );
    suite.story("constraints_come_and_go", from_postgres(), constraints_come_and_go);
    suite.story("changes_by_hand_stay", from_postgres(), changes_by_hand_stay);
    suite.story(
        "inner_types_change",
        Directions::only(Engine::Postgres, Engine::Sqlite),
        inner_types_change,
    );
    suite.story(
        "column_is_added_without_a_key",
        Directions::each_target(),
        column_is_added_without_a_key,
    );
    suite.story(
        "column_cannot_be_widened",
        Directions::only(Engine::Postgres, Engine::Postgres),
        column_cannot_be_widened,
    );
    suite.story("key_changes", from_postgres(), key_changes);
    suite.story(
        "label_is_added",
        Directions::alike().sources(|it| it.family() == Family::Mysql),
        label_is_added,
    );
    suite.story("existing_table_is_not_altered", Directions::ring(), existing_table_is_not_altered);
    suite.story("excluded_column_is_not_let_in_by_accident", Directions::sqlite(), excluded_column);
}

fn assert_sound(database: &Database) {
    if database.engine() == Engine::Sqlite {
        database.assert_rows("PRAGMA integrity_check", &["ok"]);
    }
}

fn v9_column_is_added(link: Link) {
    load_items(link, 2);
    link.source.execute("ALTER TABLE items ADD stock INTEGER NOT NULL DEFAULT 5");
    link.source.execute("ALTER TABLE items ADD note VARCHAR(9)");
    link.source.execute("UPDATE items SET note = 'new' WHERE id = 2");
    let plan = link.leaving_target_unchanged(|| link.run("sync --dry-run"));
    assert!(plan.stdout.contains("ALTER TABLE"), "{plan}");

    let report = link.sync();
    assert!(
        report.table("items")["notes"].to_string().contains("add column stock"),
        "{}",
        report.json
    );
    link.target
        .assert_rows("SELECT id, stock, note FROM items", &["1 | 5 | <null>", "2 | 5 | new"]);
    link.assert_settled();
}

fn v9_column_is_dropped(link: Link) {
    link.source.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, n INTEGER NOT NULL); INSERT INTO items VALUES (1, 7)");
    link.sync();
    link.source.execute("ALTER TABLE items DROP COLUMN n");
    link.source.execute("INSERT INTO items VALUES (2)");

    link.sync().assert_changed(1, 0);
    link.target.assert_rows("SELECT id, n FROM items", &["1 | 7", "2 | <null>"]);
    assert_sound(link.target);
    link.assert_settled();
}

fn v9_column_is_renamed(link: Link) {
    link.source.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, code INTEGER NOT NULL UNIQUE); INSERT INTO items VALUES (1, 7)");
    link.sync();
    link.source
        .execute("ALTER TABLE items RENAME code TO sku; INSERT INTO items VALUES (2, 8), (3, 9)");

    link.sync();
    link.target.assert_rows("SELECT code, sku FROM items", &["7 | 7", "<null> | 8", "<null> | 9"]);
    link.target.assert_constraints(["unique items(sku)"]);
    link.assert_settled();
}

fn v9_columns_are_widened(link: Link) {
    link.source.execute(
        "CREATE TABLE items (id INTEGER PRIMARY KEY, name VARCHAR(2) NOT NULL UNIQUE, n SMALLINT, price NUMERIC(4,1));
         CREATE INDEX by_n ON items (n); INSERT INTO items VALUES (1, 'a', 1, 1.5)",
    );
    link.sync();
    link.source.execute(
        "ALTER TABLE items ALTER name TYPE VARCHAR(20), ALTER name DROP NOT NULL, ALTER n TYPE BIGINT, ALTER price TYPE NUMERIC(22,2);
         INSERT INTO items VALUES (2, 'a longer name', 5000000000, 12345678901234567890.12), (3, NULL, 0, NULL), (4, NULL, 0, NULL)",
    );

    link.sync();
    link.target.assert_rows(
        "SELECT name, n, price FROM items WHERE id IN (2, 3)",
        &["a longer name | 5000000000 | 12345678901234567890.12", "<null> | 0 | <null>"],
    );
    link.target.assert_constraints(["unique items(name)", "index items(n)"]);
    assert_sound(link.target);

    link.source.execute("DELETE FROM items WHERE id = 2; ALTER TABLE items ALTER n TYPE SMALLINT");
    link.sync().assert_changed(0, 1);
    link.target.execute("UPDATE items SET n = 5000000000");
}

fn key_is_widened(link: Link) {
    link.source.execute(
        "CREATE TABLE items (id SERIAL PRIMARY KEY);
         CREATE TABLE parts (id INTEGER PRIMARY KEY, item INTEGER REFERENCES items ON DELETE CASCADE);
         INSERT INTO items VALUES (1); INSERT INTO parts VALUES (1, 1)",
    );
    link.sync();
    link.source.execute(
        "ALTER TABLE items ALTER id TYPE BIGINT; ALTER TABLE parts ALTER item TYPE BIGINT;
         INSERT INTO items VALUES (5000000000); INSERT INTO parts VALUES (2, 5000000000)",
    );

    link.sync().assert_changed(2, 0);
    link.target.assert_equals(link.source);
    link.target.assert_constraints(["foreign key parts(item) -> items"]);
}

fn constraints_come_and_go(link: Link) {
    create_items(link.source, 2);
    link.source.execute("CREATE TABLE parts (id INTEGER PRIMARY KEY, item INTEGER); INSERT INTO parts VALUES (1, 1)");
    link.sync();
    link.source.execute(
        "ALTER TABLE items ADD CONSTRAINT one_name UNIQUE (name);
         ALTER TABLE parts ADD CONSTRAINT to_item FOREIGN KEY (item) REFERENCES items",
    );
    link.sync();
    link.target.assert_constraints(["unique items(name)", "foreign key parts(item) -> items"]);

    link.source.execute(
        "ALTER TABLE items DROP CONSTRAINT one_name; ALTER TABLE parts DROP CONSTRAINT to_item;
         UPDATE items SET name = 'same'; UPDATE parts SET item = 99",
    );
    link.sync().assert_changed(3, 0);
    link.target.assert_equals(link.source);
    assert_sound(link.target);
}

fn changes_by_hand_stay(link: Link) {
    create_items(link.source, 1);
    link.source.execute("CREATE INDEX by_name ON items (name)");
    link.sync();
    let place = if matches!(link.target.engine().family(), Family::Mysql | Family::Mssql) {
        "ON items"
    } else {
        ""
    };
    link.target.execute(&format!(
        "DROP INDEX by_name {place}; CREATE UNIQUE INDEX own ON items (name, id)"
    ));
    link.source.execute("ALTER TABLE items ADD n INTEGER");

    link.sync();
    link.target.assert_constraints(["unique items(name,id)"]);
    assert!(!link.target.constraints().contains("index items(name)"));
}

/// Neither change touches a row.
fn inner_types_change(link: Link) {
    link.source.execute(
        "CREATE TYPE size AS ENUM ('s'); CREATE TYPE pair AS (a INTEGER);
         CREATE TABLE items (id INTEGER PRIMARY KEY, sizes size[], pair pair); INSERT INTO items VALUES (1, '{s}', '(1)')",
    );
    link.sync();
    for change in ["size RENAME VALUE 's' TO 'small'", "pair ADD ATTRIBUTE b INTEGER"] {
        link.source.execute(&format!("ALTER TYPE {change}"));
        link.sync().assert_changed(1, 0);
    }
    link.target.assert_rows("SELECT sizes, pair FROM items", &["{small} | (1,)"]);
}

fn key_changes(link: Link) {
    load_items(link, 1);
    link.source.execute("ALTER TABLE items RENAME id TO number; INSERT INTO items VALUES (2, 'b')");

    link.assert_stops(Status::Failed, &["(number)", "(id)", "--columns"]);
    link.sync_with("--columns 'items:*,number=id'").assert_changed(1, 0);
}

fn label_is_added(link: Link) {
    link.source.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, size ENUM('s', 'm')); INSERT INTO items VALUES (1, 'm')");
    link.sync();
    link.source.execute(
        "ALTER TABLE items MODIFY size ENUM('s', 'm', 'l'); INSERT INTO items VALUES (2, 'l')",
    );

    link.sync().assert_changed(1, 0);
    link.target.assert_equals(link.source);
}

fn existing_table_is_not_altered(link: Link) {
    create_items(link.target, 0);
    load_items(link, 1);
    link.source.execute("ALTER TABLE items ADD stock INTEGER");

    link.assert_stops(Status::Failed, &["stock", "--exclude-column", "ALTER TABLE"]);
}

fn excluded_column(link: Link) {
    create_items(link.source, 1);
    link.sync_with("--set name=masked");
    link.assert_stops(Status::Failed, &["left out", "--exclude-column items:name"]);

    link.source.execute("ALTER TABLE items RENAME name TO title");
    link.assert_stops(Status::Failed, &["\"name\"", "--exclude-column items:title"]);
    link.sync_with("--columns 'items:*,title'");
    link.target.assert_rows("SELECT name, title FROM items", &["masked | item 1"]);
    link.assert_settled();
}

fn column_is_added_without_a_key(link: Link) {
    link.source.execute("CREATE TABLE log (a INTEGER)");
    link.source.fill("log", 1..=200, |a| a.to_string());
    link.sync();
    link.source.execute("ALTER TABLE log ADD b INTEGER; UPDATE log SET b = a");

    link.with("--deletes keep").assert_stops(Status::Failed, &["\"b\" is new"]);
    link.sync();
    link.target.assert_equals(link.source);
}

/// A view of the target is in the way.
fn column_cannot_be_widened(link: Link) {
    link.source.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, code VARCHAR(2) UNIQUE)");
    link.sync();
    link.target.execute("CREATE VIEW codes AS SELECT code FROM items");
    link.source.execute(
        "ALTER TABLE items ALTER code TYPE VARCHAR(9); INSERT INTO items VALUES (1, 'ok')",
    );

    assert!(
        link.sync().table("items")["notes"].to_string().contains("could not change column code")
    );
    link.target.assert_constraints(["unique items(code)"]);
    link.source.execute("UPDATE items SET code = 'longer'");
    link.assert_refuses(&["code", "too long"]);
}
