//! Other names, fewer columns, constants and chosen types.

use rowtide_tests::{Directions, Engine, Family, Link, Status, Suite};
use serde_json::json;

use crate::fixtures::create_items;

pub fn register(suite: &mut Suite) {
    suite.story("into_existing_tables", Directions::ring(), into_existing_tables);
    suite.story("created_tables_are_renamed", Directions::ring(), created_tables_are_renamed);
    suite.story("column_without_a_home", Directions::each_target(), column_without_a_home);
    suite.story("constant_replaces_a_column", Directions::ring(), constant_replaces_a_column);
    suite.story("constant_in_a_table_without_a_key", Directions::ring(), constant_without_a_key);
    suite.story("types_are_chosen", Directions::out_of(Engine::Postgres), types_are_chosen);
    suite.story("wrong_type", Directions::each_target().targets(Engine::is_server), wrong_type);
    suite.story("target_schema", Directions::each_target(), target_schema);
    suite.story("long_names_are_shortened", Directions::each_target(), long_names_are_shortened);
    suite.story("excluded_cursor", Directions::each_source(), excluded_cursor);
    suite.story(
        "k8_generated_on_both_sides",
        Directions::ring().sources(|it| it != Engine::Mssql).targets(|it| it != Engine::Mssql),
        k8_generated,
    );
}

fn into_existing_tables(link: Link) {
    link.source.execute(
        "CREATE TABLE staff (id INTEGER PRIMARY KEY, name VARCHAR(20), salary INTEGER);
         INSERT INTO staff VALUES (1, 'Ann', 900), (2, 'Bo', 800)",
    );
    link.target.execute(
        "CREATE TABLE people (person INTEGER PRIMARY KEY, title VARCHAR(20), shop INTEGER NOT NULL, likes INTEGER)",
    );
    let people = "SELECT person, title, shop, likes FROM people";
    let link =
        link.with("--table staff=people --columns staff:id=person,name=title --set staff:shop=7");
    link.sync().assert_changed(2, 0);
    link.target.execute("UPDATE people SET likes = 5");
    link.source.execute("UPDATE staff SET name = 'Al' WHERE id = 1; UPDATE staff SET salary = 1");

    link.sync().assert_changed(1, 0);
    link.target.assert_rows(people, &["1 | Al | 7 | 5", "2 | Bo | 7 | 5"]);
    let verdict = link.run("verify --json").report(Status::Done);
    let staff = verdict.table("staff");
    assert_eq!([&staff["source_rows"], &staff["target_rows"]], [2, 2]);
    assert_eq!(
        [&staff["uncovered"], &staff["target_only"]],
        [&json!(["salary"]), &json!(["likes"])]
    );

    link.sync_with("--full").assert_changed(0, 0);
    link.with("--table staff=people --columns staff:id=person,name=title --set shop=8").sync();
    link.target.assert_rows("SELECT shop FROM people", &["8", "8"]);
    link.run("verify").assert_status(Status::Differences);
    if link.target.engine().is_server() {
        link.with("--table staff=people --columns staff:id=person,name=title --set shop=x")
            .assert_refuses(&["--set", "shop"]);
    }
}

fn created_tables_are_renamed(link: Link) {
    link.source.execute(
        r#"CREATE TABLE "SalesOrders" ("OrderID" INTEGER PRIMARY KEY, "PONumber" VARCHAR(9) NOT NULL UNIQUE, "Secret" INTEGER UNIQUE);
           CREATE TABLE "Order Lines" ("LineID" INTEGER PRIMARY KEY, "OrderID" INTEGER,
               FOREIGN KEY ("OrderID") REFERENCES "SalesOrders" ("OrderID"));
           INSERT INTO "SalesOrders" VALUES (1, 'a', 5); INSERT INTO "Order Lines" VALUES (1, 1)"#,
    );
    let link =
        link.with("--names snake --exclude-column secret --columns 'SalesOrders:*,OrderID=id'");

    link.sync();
    link.target.assert_rows("SELECT * FROM sales_orders", &["1 | a"]);
    link.target.assert_constraints([
        "primary key sales_orders(id)",
        "unique sales_orders(po_number)",
        "foreign key order_lines(order_id) -> sales_orders",
    ]);
    link.assert_settled();
}

fn column_without_a_home(link: Link) {
    create_items(link.source, 1);
    link.target.execute("CREATE TABLE items (id INTEGER PRIMARY KEY)");

    let outcome = link.leaving_target_unchanged(|| link.run("sync"));
    outcome.assert_error(Status::Failed, &["name", "--exclude-column items:name"]);
    link.target
        .execute(outcome.stderr[outcome.stderr.find("ALTER").unwrap()..].lines().next().unwrap());
    link.sync();
    link.target.assert_equals(link.source);
}

fn constant_replaces_a_column(link: Link) {
    create_items(link.source, 2);
    let link = link.with(r#"--set "items:name=it's: a=b, c" --set origin=erp"#);

    link.sync();
    link.target.assert_rows(
        "SELECT id, name, origin FROM items",
        &["1 | it's: a=b, c | erp", "2 | it's: a=b, c | erp"],
    );
    link.assert_settled();
}

fn constant_without_a_key(link: Link) {
    link.source
        .execute("CREATE TABLE tallies (n INTEGER); INSERT INTO tallies VALUES (NULL), (1), (1)");
    let link = link.with("--set origin=erp");
    link.sync();
    link.source.execute("DELETE FROM tallies WHERE n = 1; INSERT INTO tallies VALUES (1), (2)");

    link.sync();
    link.target
        .assert_rows("SELECT n, origin FROM tallies", &["<null> | erp", "1 | erp", "2 | erp"]);
    link.assert_settled();
}

fn types_are_chosen(link: Link) {
    link.source.execute(
        "CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, price NUMERIC DEFAULT 1);
         CREATE INDEX by_name ON items (name); INSERT INTO items VALUES (1, 'abc', 1.5)",
    );
    link.sync_with("--type 'text=VARCHAR(5)' --type 'items:price=DECIMAL(6, 2)'")
        .assert_changed(1, 0);
    link.target.assert_equals(link.source);
    link.target.assert_constraints(["index items(name)"]);
    // Later runs leave the types alone, with or without the options.
    link.assert_settled();

    if link.target.engine().is_server() {
        link.source.execute("UPDATE items SET name = 'abcdef'");
        link.assert_refuses(&["name", "too long"]);
        link.source.execute("UPDATE items SET name = 'abc', price = 1.555");
        link.assert_refuses(&["price", "rounded"]);
    }
}

fn wrong_type(link: Link) {
    create_items(link.source, 1);
    link.with("--type name=nonsense").assert_refuses(&["items", "--type"]);
    link.with("--type 'name=VARCHAR(2)'").run("sync").assert_error(Status::Failed, &["too long"]);
    link.sync_with("--type 'name=VARCHAR(9)'").assert_changed(1, 0);
}

fn target_schema(link: Link) {
    create_items(link.source, 1);
    let link = link.with("--target-schema erp");
    link.sync();
    let has_schemas = matches!(link.target.engine().family(), Family::Postgres | Family::Mssql);
    let table = if has_schemas { "erp.items" } else { "erp_items" };
    link.target.assert_rows(&format!("SELECT id FROM {table}"), &["1"]);
    link.assert_settled();
}

fn long_names_are_shortened(link: Link) {
    let long = "größe_".repeat(25);
    link.source.execute(&format!(
        "CREATE TABLE {long} ({long}a INTEGER PRIMARY KEY, {long}b INTEGER); INSERT INTO {long} VALUES (1, 2)"
    ));
    link.sync().assert_changed(1, 0);
    link.target.assert_rows(&format!("SELECT * FROM \"{}\"", link.target.tables()[0]), &["1 | 2"]);
    link.assert_settled();
}

/// With no stamp in the target, the other columns show a write that has an old one.
fn excluded_cursor(link: Link) {
    link.source.execute(
        "CREATE TABLE items (id INTEGER PRIMARY KEY, n INTEGER, stamp {precise_stamp});
         INSERT INTO items VALUES (1, 1, '2020-01-01 00:00:00');
         CREATE TABLE other (id INTEGER PRIMARY KEY, stamp INTEGER)",
    );
    let link = link.with("--cursor stamp --exclude-column stamp");
    assert_ne!(link.sync().table("items")["method"], "compare");
    link.source.execute("UPDATE items SET n = 2, stamp = '2020-01-02 00:00:00'");

    link.sync().assert_changed(1, 0);
    link.target.assert_rows("SELECT * FROM items", &["1 | 2"]);
}

fn k8_generated(link: Link) {
    for database in [link.source, link.target] {
        database.execute(
            "CREATE TABLE items (id INTEGER PRIMARY KEY, n INTEGER, twice INTEGER GENERATED ALWAYS AS (n * 2) STORED)",
        );
    }
    link.source.execute("INSERT INTO items (id, n) VALUES (1, 1), (2, 2)");
    link.sync();
    link.source.execute("UPDATE items SET n = 5 WHERE id = 1");

    link.sync().assert_changed(1, 0);
    link.target.assert_rows("SELECT id, twice FROM items", &["1 | 10", "2 | 4"]);
    assert_eq!(
        link.run("verify --json").report(Status::Done).table("items")["uncovered"],
        json!(["twice"])
    );
}
