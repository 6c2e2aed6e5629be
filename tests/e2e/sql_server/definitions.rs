//! Computed columns, alias types, schemas, and what a `db_datareader` sees of them.

use rowtide_tests::{Database, Directions, Engine, Family, Link, Suite};

use super::to_mysql;

pub fn register(suite: &mut Suite) {
    let everywhere = || Directions::out_of(Engine::Mssql);
    suite.story("computed_columns", everywhere(), computed_columns);
    suite.story(
        "k8_computed_on_both_sides",
        Directions::only(Engine::Mssql, Engine::Mssql),
        k8_computed_on_both_sides,
    );
    suite.story("alias_types", everywhere(), alias_types);
    suite.story("one_name_in_two_schemas", everywhere(), one_name_in_two_schemas);
    suite.story("db_datareader_is_enough", to_mysql(), db_datareader_is_enough);
}

fn create_lines(database: &Database) {
    database.execute(
        "CREATE TABLE lines (id int PRIMARY KEY, price decimal(9, 2), amount int,
                             total AS CAST(price * amount AS decimal(12, 2)),
                             doubled AS amount * 2 PERSISTED)",
    );
}

fn computed_columns(link: Link) {
    let lines = r#"SELECT id, total, doubled FROM "lines""#;
    create_lines(link.source);
    link.source.execute("INSERT INTO lines (id, price, amount) VALUES (1, 1.25, 3), (2, 9, NULL)");
    link.sync().assert_changed(2, 0);
    link.target.assert_rows(lines, &["1 | 3.75 | 6", "2 | <null> | <null>"]);

    link.source.execute("UPDATE lines SET amount = 5 WHERE id = 1");
    link.sync().assert_changed(1, 0);
    link.target.assert_rows(lines, &["1 | 6.25 | 10", "2 | <null> | <null>"]);
    link.assert_settled();
}

fn k8_computed_on_both_sides(link: Link) {
    create_lines(link.target);
    computed_columns(link);
}

/// The reader has no right to the types, so the catalog does not list them for it.
fn alias_types(link: Link) {
    link.source.execute("CREATE TYPE sku FROM varchar(8) NOT NULL");
    link.source.execute("CREATE TYPE price FROM decimal(9, 2)");
    link.source.execute(
        "CREATE TABLE parts (code sku PRIMARY KEY, cost price NULL);
         INSERT INTO parts VALUES ('A-1', 1234567.89), ('B-2', NULL)",
    );
    link.sync().assert_changed(2, 0);
    link.source.execute("UPDATE parts SET cost = 0.01 WHERE code = 'B-2'");

    link.sync().assert_changed(1, 0);
    link.target.assert_rows("SELECT * FROM parts", &["A-1 | 1234567.89", "B-2 | 0.01"]);
    link.assert_settled();
}

/// How a target spells the table `orders` of a schema.
fn orders_of(schema: &str, target: &Database) -> String {
    match target.engine().family() {
        Family::Mssql | Family::Postgres => format!("{schema}.orders"),
        Family::Sqlite | Family::Mysql => format!("{schema}_orders"),
    }
}

fn one_name_in_two_schemas(link: Link) {
    for schema in ["sales", "archive"] {
        link.source.execute(&format!("CREATE SCHEMA {schema}"));
        link.source
            .execute(&format!("GRANT SELECT ON SCHEMA::{schema} TO {}", link.source.reader()));
    }
    for schema in ["dbo", "sales", "archive"] {
        link.source.execute(&format!(
            "CREATE TABLE {schema}.orders (id int PRIMARY KEY, origin varchar(9));
             INSERT INTO {schema}.orders VALUES (1, '{schema}'), (2, '{schema}')"
        ));
    }
    link.sync().assert_changed(6, 0);
    link.source.execute(
        "DELETE FROM sales.orders WHERE id = 1; UPDATE archive.orders SET origin = 'x' WHERE id = 2",
    );

    link.sync().assert_changed(1, 1);
    let select = |schema| format!("SELECT * FROM {}", orders_of(schema, link.target));
    link.target.assert_rows("SELECT * FROM orders", &["1 | dbo", "2 | dbo"]);
    link.target.assert_rows(&select("sales"), &["2 | sales"]);
    link.target.assert_rows(&select("archive"), &["1 | archive", "2 | x"]);
    link.assert_settled();
}

/// The tables are outside `dbo`, where the role is all that the reader has.
fn db_datareader_is_enough(link: Link) {
    link.source.execute("CREATE SCHEMA sales");
    link.source.execute(&format!("ALTER ROLE db_datareader ADD MEMBER {}", link.source.reader()));
    link.source.execute(
        "CREATE TABLE sales.shops (id int IDENTITY PRIMARY KEY, opened datetime);
         CREATE TABLE sales.orders (id int PRIMARY KEY, shop_id int REFERENCES sales.shops (id),
                                    paid money DEFAULT 0, version rowversion);
         INSERT INTO sales.shops (opened) VALUES ('2020-01-01T00:00:00');
         INSERT INTO sales.orders (id, shop_id) VALUES (1, 1), (2, 1)",
    );
    let link = link.with("--cursor opened");
    let report = link.sync();
    assert_eq!(report.table("sales.shops")["method"], "overlap");
    assert_eq!(report.table("sales.orders")["method"], "rowversion");
    link.source
        .execute("DELETE FROM sales.orders WHERE id = 1; UPDATE sales.orders SET paid = 1.5");

    link.sync().assert_changed(1, 1);
    let orders = orders_of("sales", link.target);
    link.target.assert_rows(&format!("SELECT id, shop_id, paid FROM {orders}"), &["2 | 1 | 1.5"]);
    link.target.assert_violates("foreign key", &format!("UPDATE {orders} SET shop_id = 99"));
    link.assert_settled();
}
