//! Values, rows and keys near the limits of an engine.

use itertools::Itertools;
use rowtide_tests::{Directions, Engine, Family, Link, Status, Suite};

pub fn register(suite: &mut Suite) {
    let from_postgres = || Directions::out_of(Engine::Postgres);
    suite.story("v7_one_value_of_40_mb", from_postgres(), |link| large_rows(link, 1, 40 << 20));
    suite.story("v7_200_rows_of_1_mb", from_postgres(), |link| large_rows(link, 200, 1 << 20));
    suite.story("k7_unbounded_keys", from_postgres(), k7_unbounded_keys);
    suite.story("k7_five_long_columns", Directions::out_of(Engine::Mssql), |link| {
        wide_row(link, 5, "nvarchar(4000)", &"ж".repeat(4000));
    });
    let to_mariadb = Directions::only(Engine::Sqlite, Engine::Mariadb);
    suite.story("k7_400_text_columns", to_mariadb, |link| wide_row(link, 400, "TEXT", "yes"));
}

fn large_rows(link: Link, count: u32, size: u32) {
    let engine = link.target.engine();
    link.source.execute(&format!(
        "CREATE TABLE files (id integer PRIMARY KEY, body bytea);
         INSERT INTO files SELECT 4710 + n, repeat(md5(n::text), {size} / 32)::bytea
         FROM generate_series(1, {count}) n"
    ));
    let is_too_large = engine.family() == Family::Mysql
        && link.target.rows(&format!("SELECT @@max_allowed_packet < {size}")) == ["1"];
    if is_too_large {
        let words = ["files", "4711", "max_allowed_packet"];
        return link.run("sync").assert_error(Status::Failed, &words);
    }

    link.sync().assert_changed(count.into(), 0);
    link.source
        .execute("UPDATE files SET body = overlay(body PLACING 'changed' FROM 9) WHERE id = 4711");
    link.sync().assert_changed(1, 0);
    let length = if engine == Engine::Mssql { "DATALENGTH" } else { "LENGTH" };
    let whole = format!("SELECT COUNT(*) FROM files WHERE {length}(body) = {size}");
    link.target.assert_rows(&whole, &[&count.to_string()]);
    link.run("verify").assert_status(Status::Done);
}

fn k7_unbounded_keys(link: Link) {
    link.source.execute(
        "CREATE TABLE pages (id text PRIMARY KEY, rank numeric UNIQUE, tags text[], title text);
         CREATE INDEX ON pages (title, tags);
         CREATE TABLE links (page text REFERENCES pages, target text, PRIMARY KEY (page, target));
         INSERT INTO pages VALUES (repeat('p', 200), 1.5, '{a}', repeat('t', 2000));
         INSERT INTO links SELECT id, id FROM pages",
    );
    link.sync().assert_changed(2, 0);
    link.target.assert_equals(link.source);
    link.target.assert_constraints([
        "primary key pages(id)",
        "unique pages(rank)",
        "primary key links(page,target)",
        "foreign key links(page) -> pages",
    ]);
    link.assert_settled();
}

fn wide_row(link: Link, count: usize, declared: &str, value: &str) {
    let columns = (0..count).map(|at| format!("c{at} {declared}")).join(", ");
    let values = (0..count).map(|_| format!("{{N}}'{value}'")).join(", ");
    link.source.execute(&format!(
        "CREATE TABLE wide (id INTEGER PRIMARY KEY, {columns}); INSERT INTO wide VALUES (1, {values})"
    ));
    link.sync().assert_changed(1, 0);
    link.target.assert_equals(link.source);
}
