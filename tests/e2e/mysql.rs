//! Where MySQL and MariaDB would lose or bend a row without a word, or refuse a valid table.

use itertools::Itertools;
use rowtide_tests::{Directions, Engine, Family, Link, Status, Suite};

pub fn register(suite: &mut Suite) {
    let is_mysql = |engine: Engine| engine.family() == Family::Mysql;
    let from_mysql = || Directions::each_source().sources(is_mysql);
    let between = Directions::alike().sources(is_mysql);
    for (name, key, values) in [
        (
            "latin1_pair",
            "a VARCHAR(20) CHARSET latin1, b INTEGER DEFAULT 0, PRIMARY KEY (a, b)",
            ["José", "Müller", "Zoë", "Åsa"],
        ),
        ("time", "a TIME PRIMARY KEY", ["09:00:00", "10:00:00", "11:00:00", "12:00:00"]),
    ] {
        suite.story(&format!("keys_find_their_rows::{name}"), between.clone(), move |link| {
            keys_find_their_rows(link, key, values);
        });
    }
    suite.story("cascade_gives_a_row_the_key_of_another", from_mysql(), cascade_into_a_key);
    suite.story("view_has_no_stamp_of_its_own", from_mysql(), view_has_no_stamp_of_its_own);
    suite.story("byte_without_a_character", from_mysql(), byte_without_a_character);
    suite.story("columns_hidden_from_the_login", from_mysql(), columns_hidden_from_the_login);
    let to_postgres = Directions::toward(Engine::Postgres).sources(is_mysql);
    suite.story("prefix_index_admits_long_values", to_postgres, prefix_index_admits_long_values);
    let to_mysql = Directions::out_of(Engine::Postgres).targets(is_mysql);
    suite.story("many_short_columns_fit_a_page", to_mysql, many_short_columns_fit_a_page);
}

fn keys_find_their_rows(link: Link, key: &str, [first, second, third, fourth]: [&str; 4]) {
    for database in [link.source, link.target] {
        database.execute(&format!("CREATE TABLE items (n INTEGER, {key})"));
    }
    link.source.execute(&format!("INSERT INTO items (a, n) VALUES ('{first}', 1), ('{second}', 1), ('{third}', 2), ('{fourth}', 2)"));
    link.sync();
    link.source.execute("DELETE FROM items WHERE n = 2; UPDATE items SET n = 3");

    link.sync().assert_changed(2, 2);
    link.target.assert_rows("SELECT n FROM items", &["3", "3"]);
}

fn cascade_into_a_key(link: Link) {
    link.source.execute(
        "CREATE TABLE lands (id INTEGER PRIMARY KEY);
         CREATE TABLE flags (id INTEGER PRIMARY KEY, n INTEGER, stamp {kept_stamp},
             FOREIGN KEY (id) REFERENCES lands (id) ON UPDATE CASCADE ON DELETE CASCADE);
         INSERT INTO lands VALUES (1), (2); INSERT INTO flags VALUES (1, 10, '2020-01-01'), (2, 20, '2020-01-01')",
    );
    link.sync();
    link.source.execute("DELETE FROM lands WHERE id = 1; UPDATE lands SET id = 1");

    link.sync();
    link.target.assert_rows("SELECT id, n FROM flags", &["1 | 20"]);
}

fn view_has_no_stamp_of_its_own(link: Link) {
    link.source.execute(
        "CREATE TABLE a (id INTEGER PRIMARY KEY, stamp {kept_stamp}); CREATE TABLE b (id INTEGER PRIMARY KEY, n INTEGER);
         CREATE VIEW joined AS SELECT id, stamp, n FROM a JOIN b USING (id);
         INSERT INTO a VALUES (1, '2020-01-01'); INSERT INTO b VALUES (1, 1)",
    );
    let link = link.with("--table joined --key id");
    link.sync();
    link.source.execute("UPDATE b SET n = 2");

    link.sync().assert_changed(1, 0);
}

fn byte_without_a_character(link: Link) {
    link.source.execute(
        "CREATE TABLE items (id INTEGER PRIMARY KEY, name VARCHAR(5) CHARSET cp1250);
         INSERT INTO items VALUES (1, 'Ž?')",
    );
    link.sync();
    link.target.assert_rows("SELECT name FROM items", &["Ž?"]);
    link.source.execute("INSERT INTO items VALUES (2, X'418142')");

    link.run("sync").assert_error(Status::Failed, &["id = 2", "name"]);
}

fn columns_hidden_from_the_login(link: Link) {
    let (reader, name) = (link.source.reader(), link.source.rows("SELECT DATABASE()").remove(0));
    link.source.execute(&format!(
        "CREATE TABLE staff (id INTEGER PRIMARY KEY, stamp {{kept_stamp}}, salary INTEGER);
         INSERT INTO staff (id, salary) VALUES (1, 1000); CREATE TABLE pay (bonus INTEGER); GRANT SELECT ON pay TO {reader};
         REVOKE SELECT ON {name}.* FROM {reader}; GRANT SELECT (id, stamp) ON staff TO {reader}"
    ));

    link.with("--table staff").assert_refuses(&["staff", "may not select", "--exclude-column"]);
    link.with("--exclude-column stmap").assert_stops(Status::Usage, &["stamp"]);

    link.with("--exclude-column extra").assert_stops(Status::Usage, &["staff:extra"]);

    let link = link.with("--exclude-column staff:salary");
    let report = link.sync();
    assert!(link.run("verify").stdout.contains("not compared: salary, (any"));
    let staff = report.table("staff");
    assert_eq!((&staff["method"], &staff["written"]), (&"compare".into(), &1.into()));
}

fn prefix_index_admits_long_values(link: Link) {
    link.source.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, body TEXT, KEY (body(50)))");
    link.sync();
    let noise = (0..200).map(|n| format!("SHA2('{n}', 256)")).join(", ");
    link.source.execute(&format!("INSERT INTO items VALUES (1, CONCAT({noise}))"));

    link.sync().assert_changed(1, 0);
    link.target.assert_equals(link.source);
}

fn many_short_columns_fit_a_page(link: Link) {
    let columns = (0..60).map(|n| format!("c{n} VARCHAR(50) DEFAULT repeat('😀', 50)")).join(", ");
    link.source.execute(&format!(
        "CREATE TABLE items (id INTEGER PRIMARY KEY, {columns}); INSERT INTO items (id) VALUES (1)"
    ));

    link.sync().assert_changed(1, 0);
    link.target.assert_equals(link.source);
}
