//! The two jobs of the guides: an ERP feeds a shop, and a database moves to another engine.

use std::fs;

use itertools::Itertools;
use rowtide_tests::{Database, Directions, Engine, Link, Need, Process, Status, Suite, rowtide};
use serde_json::json;

pub fn register(suite: &mut Suite) {
    let to_mysql = |source| Directions::only(source, Engine::Mysql);
    suite
        .story("erp_feeds_a_shop", to_mysql(Engine::Postgres), |link| erp_feeds_a_shop(link, true));
    suite.story("erp_feeds_a_shop", to_mysql(Engine::Mssql), |link| erp_feeds_a_shop(link, false));
    let rights = [Need::Microsoft("rights on columns")];
    suite.story_needing(&rights, "erp_hides_salaries", to_mysql(Engine::Mssql), |link| {
        erp_feeds_a_shop(link, true)
    });
    suite.story("database_moves", Directions::ring(), database_moves);
}

const SCHEMAS: [&str; 3] = ["sales", "stock", "hr"];
/// With the three that the story spells out, the ERP has 340.
const OTHER_TABLES: usize = 337;

/// One table in ten has no key, and three have a change column.
fn other_table(nth: usize) -> String {
    let columns = match nth % 10 {
        0 => "id INTEGER, n INTEGER",
        1..=3 => "id INTEGER PRIMARY KEY, n INTEGER, modified {precise_stamp}",
        _ => "id INTEGER PRIMARY KEY, n INTEGER",
    };
    let name = format!("{}.t{nth}", SCHEMAS[nth % 3]);
    format!("CREATE TABLE {name} ({columns}); INSERT INTO {name} (id, n) VALUES (1, {nth})")
}

fn found_erp(erp: &Database, hides_salaries: bool) {
    let (reader, is_postgres) = (erp.reader(), erp.engine() == Engine::Postgres);
    for schema in SCHEMAS {
        erp.execute(&format!("CREATE SCHEMA {schema}"));
        let right = if is_postgres { "USAGE ON SCHEMA " } else { "SELECT ON SCHEMA::" };
        erp.execute(&format!("GRANT {right}{schema} TO {reader}"));
    }
    (0..OTHER_TABLES)
        .chunks(20)
        .into_iter()
        .for_each(|tables| erp.execute(&tables.map(other_table).join(";")));
    erp.execute(
        r#"CREATE TABLE stock."Article" ("ArticleNo" INTEGER PRIMARY KEY, "Label" VARCHAR(40), "NetPrice" DECIMAL(9,2),
               "Cost" DECIMAL(9,2), "IsActive" INTEGER, "ChangedAt" {precise_stamp});
           CREATE TABLE hr."Employee" ("Id" INTEGER PRIMARY KEY, "Name" VARCHAR(40), "Salary" INTEGER);
           CREATE TABLE stock."Bin" ("ArticleNo" INTEGER, "Quantity" INTEGER);
           INSERT INTO stock."Article" VALUES (1, 'Nut', 0.1, 0.05, 1, {now}), (2, 'Bolt', 0.2, 0.1, 1, {now}), (3, 'Old', 1, 1, 0, {now});
           INSERT INTO hr."Employee" VALUES (1, 'Ann', 98765), (2, 'Bo', 87654);
           INSERT INTO stock."Bin" VALUES (1, 5), (1, 5), (2, 7)"#,
    );
    erp.execute(
        r#"CREATE VIEW stock."Level" AS SELECT "ArticleNo", SUM("Quantity") AS "Quantity" FROM stock."Bin" GROUP BY "ArticleNo""#,
    );
    if hides_salaries {
        erp.execute(&match is_postgres {
            true => format!(r#"REVOKE SELECT ON hr."Employee" FROM {reader}; GRANT SELECT ("Id", "Name") ON hr."Employee" TO {reader}"#),
            false => format!("DENY SELECT ON hr.Employee (Salary) TO {reader}"),
        });
    }
}

/// The file is the one in the guide.
fn erp_feeds_a_shop(link: Link, hides_salaries: bool) {
    let (erp, shop) = (link.source, link.target);
    found_erp(erp, hides_salaries);
    shop.execute(
        "CREATE TABLE products (sku INTEGER PRIMARY KEY, title VARCHAR(80), price DECIMAL(10,2), origin VARCHAR(9) NOT NULL,
             retired_at DATETIME, rating INTEGER);
         CREATE TABLE contacts (id INTEGER PRIMARY KEY, name VARCHAR(80), photo TEXT);
         CREATE TABLE levels (article_no INTEGER PRIMARY KEY, quantity INTEGER);
         INSERT INTO products VALUES (1, 'nut', 9, 'typed', NULL, 5); INSERT INTO contacts VALUES (9, 'Own', 'own.png')",
    );
    let guide = include_str!("../../docs/existing-tables.md");
    let file = erp.file().with_file_name("rowtide.toml");
    fs::write(
        &file,
        guide.split("```toml").nth(1).and_then(|it| it.split("```").next()).expect("a file"),
    )
    .expect("a file");
    let run = |command: &str| {
        let arguments =
            command.split(' ').chain(["--json", "--config", file.to_str().expect("a path")]);
        Process::start(
            &arguments.collect_vec(),
            &[("ERP", &erp.reader_url()), ("SHOP", &shop.url())],
        )
        .finish()
    };

    let plan = link.leaving_target_unchanged(|| run("sync --dry-run --adopt")).report(Status::Done);
    assert_eq!(plan.json["tables"].as_array().map(Vec::len), Some(341));
    run("sync --adopt").assert_status(Status::Done);
    erp.execute(
        r#"UPDATE stock."Article" SET "NetPrice" = 0.15, "ChangedAt" = {now} WHERE "ArticleNo" = 1;
           UPDATE stock."Article" SET "IsActive" = 0, "ChangedAt" = {now} WHERE "ArticleNo" = 2;
           UPDATE hr."Employee" SET "Name" = 'Al', "Salary" = 99999 WHERE "Id" = 1;
           DELETE FROM stock."Bin" WHERE "ArticleNo" = 2; UPDATE sales.t3 SET n = 0, modified = {now}; DELETE FROM sales.t30"#,
    );
    run("sync").report(Status::Done).assert_changed(3, 4);

    shop.assert_rows(
        "SELECT sku, title, price, origin, retired_at IS NOT NULL, rating FROM products",
        &["1 | Nut | 0.15 | erp | 0 | 5", "2 | Bolt | 0.2 | erp | 1 | <null>"],
    );
    shop.assert_rows(
        "SELECT * FROM contacts",
        &["1 | Al | <null>", "2 | Bo | <null>", "9 | Own | own.png"],
    );
    shop.assert_rows("SELECT * FROM levels", &["1 | 10"]);
    shop.assert_rows("SELECT n FROM sales_t3", &["0"]);
    let verdict = run("verify").report(Status::Done);
    assert_eq!(verdict.table("hr.Employee")["uncovered"], json!(["Salary"]));
}

fn database_moves(link: Link) {
    let (old, new) = (link.source, link.target);
    old.execute(
        "CREATE TABLE customers (id {identity}, name {varchar}(40) NOT NULL UNIQUE, token {uuid}, born DATE);
         CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER NOT NULL, note {text}, weight {double},
             FOREIGN KEY (customer) REFERENCES customers (id));
         CREATE TABLE log (line VARCHAR(9));
         INSERT INTO customers (name, token, born) VALUES ({N}'Zoë', 'f0000000-0000-0000-0000-000000000001', '1970-01-01');
         INSERT INTO orders VALUES (1, 1, {N}'😀', 0.1); INSERT INTO log VALUES ('a'), ('a')",
    );
    link.sync();
    old.execute("INSERT INTO customers (name) VALUES ('Late'); DELETE FROM orders; INSERT INTO orders VALUES (2, 2, '', NULL)");
    link.run("verify").assert_status(Status::Differences);

    link.sync_with("--full");
    let proof = link.run("verify --json").report(Status::Done);
    assert_eq!([proof.total("source_rows"), proof.total("target_rows")], [5, 5]);
    assert_eq!(proof.table("customers")["uncovered"], json!([]));
    rowtide(&["forget", &new.url()]).assert_status(Status::Done);

    new.assert_equals(old);
    assert_eq!(new.contents().len(), 3);
    new.assert_constraints(["unique customers(name)", "foreign key orders(customer) -> customers"]);
    new.execute("INSERT INTO customers (name) VALUES ('New')");
    new.assert_rows("SELECT name FROM customers WHERE id > 2", &["New"]);
}
