//! Which rows travel, what identifies them, and marks in place of deletes.

use rowtide_tests::{Directions, Link, Status, Suite};

use crate::fixtures::{ITEMS, create_items};

pub fn register(suite: &mut Suite) {
    suite.story("c15_rows_enter_and_leave", Directions::ring(), c15_rows_enter_and_leave);
    suite.story("filter_in_a_large_table", Directions::ring(), filter_in_a_large_table);
    suite.story("filtered_parent", Directions::each_target(), filtered_parent);
    suite.story("view_with_a_key", Directions::ring(), view_with_a_key);
    suite.story("key_that_is_not_unique", Directions::each_source(), key_that_is_not_unique);
    suite.story("mark_in_a_created_table", Directions::ring(), mark_in_a_created_table);
    suite.story("kept_children_outlast_their_parent", Directions::each_target(), kept_children);
    suite.story("mark_is_a_flag", Directions::ring(), mark_is_a_flag);
    suite.story("each_table_has_its_own_options", Directions::sqlite(), own_options);
}

fn c15_rows_enter_and_leave(link: Link) {
    link.source.execute(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, state VARCHAR(9), stamp {kept_stamp});
         INSERT INTO orders (id, state) VALUES (1, 'open'), (2, 'done'), (3, 'why?'), (4, NULL)",
    );
    let link = link.with(r#"--where "orders:state = 'open' OR state = 'why?' -- a comment""#);
    link.sync().assert_changed(2, 0);
    link.source.execute("UPDATE orders SET state = 'done' WHERE id = 1; UPDATE orders SET state = 'open' WHERE id = 2");

    link.sync().assert_changed(1, 1);
    link.target.assert_rows("SELECT id FROM orders", &["2", "3"]);
    link.assert_settled();

    link.with("--where 'orders:id > 1' --where '*:id < 5'").sync().assert_changed(1, 0);
    link.target.assert_rows("SELECT id FROM orders", &["2", "3", "4"]);
}

/// The filter depends on another table, so rows enter and leave without being written.
fn filter_in_a_large_table(link: Link) {
    link.source.execute(
        "CREATE TABLE orders (id INTEGER PRIMARY KEY, stamp {kept_stamp});
         CREATE TABLE hidden (id INTEGER PRIMARY KEY); INSERT INTO hidden VALUES (10)",
    );
    link.source.fill("orders (id)", 1..=3000, |id| id.to_string());
    let link = link.with("--table orders --where 'orders:NOT EXISTS (SELECT 1 FROM hidden h WHERE h.id = orders.id)'");
    link.sync().assert_changed(2999, 0);
    link.source.execute("UPDATE hidden SET id = 2900");

    link.sync().assert_changed(1, 1);
    link.target.assert_rows("SELECT id FROM orders WHERE id IN (10, 2900)", &["10"]);
}

fn filtered_parent(link: Link) {
    create_items(link.source, 2);
    link.source.execute(
        "CREATE TABLE parts (id INTEGER PRIMARY KEY, item INTEGER REFERENCES items (id)); INSERT INTO parts VALUES (1, 2)",
    );
    let key = "foreign key parts(item) -> items";
    link.sync();
    link.target.assert_constraints([key]);

    link.sync_with("--where 'items:id = 1'").assert_changed(0, 1);
    assert!(!link.target.constraints().contains(key));
    link.sync().assert_changed(1, 0);
    link.sync_with("--table parts");
    link.target.assert_constraints([key]);
}

fn view_with_a_key(link: Link) {
    create_items(link.source, 3);
    link.source.execute("CREATE VIEW listed AS SELECT id + 100 AS code, name FROM items");
    let link = link.with("--table listed --key code");
    link.sync();
    link.target.assert_constraints(["primary key listed(code)"]);
    link.source
        .execute("UPDATE items SET name = 'new' WHERE id = 1; DELETE FROM items WHERE id = 2");

    link.sync().assert_changed(1, 1);
    link.target.assert_rows("SELECT code, name FROM listed", &["101 | new", "103 | item 3"]);
    link.assert_settled();
}

fn key_that_is_not_unique(link: Link) {
    link.source.execute(
        "CREATE TABLE log (a INTEGER, b VARCHAR(5)); INSERT INTO log VALUES (1, 'x'), (1, 'y')",
    );
    link.with("--key log:a").assert_refuses(&["--key", "several rows", "a = 1"]);
    let link = link.with("--key log:a,b");
    link.sync().assert_changed(2, 0);

    link.source.execute("INSERT INTO log VALUES (2, NULL)");
    link.assert_refuses(&["b = NULL"]);
    link.source.execute("UPDATE log SET a = 1, b = 'y' WHERE a = 2");
    link.assert_refuses(&["several rows", "b = \"y\""]);
}

fn mark_in_a_created_table(link: Link) {
    link.source.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, stamp {kept_stamp})");
    link.source.fill("items (id)", 1..=2500, |id| id.to_string());
    let marked = "SELECT id FROM items WHERE gone IS NOT NULL";
    link.sync_with("--deletes mark=gone");
    link.source.execute("DELETE FROM items WHERE id IN (1, 2)");

    // The mark is remembered, so that a run without the option deletes nothing.
    link.sync().assert_changed(0, 2);
    link.target.assert_rows(marked, &["1", "2"]);
    link.assert_settled();

    link.source.execute("INSERT INTO items (id) VALUES (2); DELETE FROM items WHERE id = 2400");
    link.sync().assert_changed(1, 1);
    link.target.assert_rows(marked, &["1", "2400"]);
    link.sync_with("--full").assert_changed(0, 0);
    link.with("--deletes apply").assert_refuses(&["gone", "--adopt"]);
}

fn kept_children(link: Link) {
    create_items(link.source, 2);
    link.source.execute(
        "CREATE TABLE parts (id INTEGER PRIMARY KEY, item INTEGER REFERENCES items (id) ON DELETE CASCADE);
         INSERT INTO parts VALUES (1, 1)",
    );
    link.sync_with("--deletes mark=gone");
    link.source.execute("DELETE FROM parts; DELETE FROM items WHERE id = 1");
    link.sync().assert_changed(0, 2);
    link.target.assert_constraints(["foreign key parts(item) -> items"]);

    link.with("--table items --adopt --deletes apply").assert_refuses(&["items"]);
}

fn mark_is_a_flag(link: Link) {
    create_items(link.source, 2);
    link.target.execute(
        "CREATE TABLE items (id INTEGER PRIMARY KEY, name VARCHAR(20), gone SMALLINT NOT NULL);
         INSERT INTO items VALUES (2, 'item 2', 1), (3, 'old', 0)",
    );
    link.with("--adopt --deletes mark=name").assert_refuses(&["name", "already"]);

    link.sync_with("--adopt --deletes mark=gone").assert_changed(2, 1);
    link.target.assert_rows("SELECT id, gone FROM items", &["1 | 0", "2 | 0", "3 | 1"]);
    link.assert_settled();
    link.source.execute("DELETE FROM items WHERE id = 1");
    link.run("verify").assert_status(Status::Differences);
}

fn own_options(link: Link) {
    create_items(link.source, 2);
    link.source.execute("CREATE TABLE log (id INTEGER PRIMARY KEY); INSERT INTO log VALUES (1)");
    link.sync();
    link.source.execute("DELETE FROM items WHERE id = 1; DELETE FROM log");

    link.sync_with("--deletes items:apply --deletes keep").assert_changed(0, 1);
    link.target.assert_rows(ITEMS, &["2 | item 2"]);
    link.target.assert_rows("SELECT id FROM log", &["1"]);
}
