//! The ways in which a run spares itself work, none of which may cost it a change.

use itertools::Itertools;
use rowtide_tests::{Directions, Engine, Family, Link, Status, Suite, wait_until};

pub fn register(suite: &mut Suite) {
    suite.story("small_tables_apart", Directions::ring(), |link| small_tables(link, ""));
    suite.story("small_tables_in_one_group", Directions::ring(), |link| {
        small_tables(link, "REFERENCES kinds (id)")
    });
    for key in KEYS {
        suite.story(&format!("buckets::{}", key.name), Directions::ring(), move |link| {
            buckets(link, key)
        });
    }
    let alike = || {
        Directions::alike().sources(|it| matches!(it.family(), Family::Mysql | Family::Postgres))
    };
    suite.story("odd_dates", alike(), odd_dates);
    suite.story("one_small_table_is_locked", alike(), one_small_table_is_locked);
    let toward_mysql = Directions::each_target().targets(|it| it.family() == Family::Mysql);
    suite.story("too_many_indexes_to_create_at_once", toward_mysql, too_many_indexes);
    suite.story(
        "large_rows_in_several_pieces",
        Directions::only(Engine::Sqlite, Engine::Postgres),
        large_rows,
    );
}

const OLD: &str = "'2001-02-03 04:05:06'";
const OLDER: &str = "'2000-02-03 04:05:06'";

/// Each run finds one change, in a table that lies among unchanged ones.
fn small_tables(link: Link, reference: &str) {
    let link = link.with("--cursor stamp");
    link.source
        .execute("CREATE TABLE kinds (id INT NOT NULL PRIMARY KEY); INSERT INTO kinds VALUES (1)");
    let kinds = [
        ("stamped", "PRIMARY KEY", "stamp {stamp}"),
        ("exact", "PRIMARY KEY", "stamp {precise_stamp}"),
        ("plain", "PRIMARY KEY", "made {stamp}"),
        ("keyless", "", "made {stamp}"),
    ];
    for (table, key, stamp) in kinds {
        let key_to_kinds = if reference.is_empty() {
            String::new()
        } else {
            format!(", FOREIGN KEY (kind) {reference}")
        };
        link.source.execute(&format!(
            "CREATE TABLE {table} (id INT NOT NULL {key}, kind INT, weight {{double}}, {stamp}{key_to_kinds})"
        ));
        link.source.fill(table, 1..=5, |id| format!("{id}, 1, 0.3e0, {OLD}"));
    }
    link.sync().assert_changed(21, 0);
    let quiet = link.sync();
    quiet.assert_changed(0, 0);
    assert_eq!(quiet.table("stamped")["check"], "audit");
    assert_eq!(
        (&quiet.table("keyless")["check"], &quiet.table("keyless")["read"]),
        (&"compare".into(), &5.into())
    );

    for (change, written, deleted) in [
        ("DELETE FROM stamped WHERE id = 1".into(), 0, 1),
        (format!("INSERT INTO exact VALUES (6, 1, 1, {OLD})"), 1, 0),
        (format!("UPDATE stamped SET stamp = {OLDER} WHERE id = 2"), 1, 0),
        ("UPDATE plain SET weight = 0.30000000000000004e0 WHERE id = 3".into(), 1, 0),
        ("INSERT INTO keyless SELECT * FROM keyless WHERE id = 4".into(), 1, 0),
    ] {
        link.source.execute(&change);
        link.sync().assert_changed(written, deleted);
    }
    link.source.execute("UPDATE exact SET weight = 2, stamp = {now} WHERE id = 5");
    link.sync_with("--audit-every never").assert_changed(1, 0);
    link.target.execute("UPDATE stamped SET weight = 7 WHERE id = 5");
    link.sync_with("--full").assert_changed(1, 0);
    link.assert_settled();
}

#[derive(Clone, Copy)]
struct Key {
    name: &'static str,
    /// The types of its two columns.
    types: [&'static str; 2],
    /// Its values in a row of some number.
    values: fn(u32) -> [String; 2],
}

const KEYS: [Key; 5] = [
    Key {
        name: "around_zero",
        types: ["INT", "INT"],
        values: |n| [(i64::from(n) - 1200).to_string(), "1".into()],
    },
    Key {
        name: "few_values_first",
        types: ["INT", "INT"],
        values: |n| [(n % 2).to_string(), n.to_string()],
    },
    Key {
        name: "far_apart",
        types: ["BIGINT", "INT"],
        values: |n| [(i64::from(n) << (n % 2 * 50)).to_string(), "1".into()],
    },
    Key {
        name: "text",
        types: ["{varchar}(20)", "DATE"],
        values: |n| [format!("{{N}}'Größe {n}'"), "'2020-02-29'".into()],
    },
    Key {
        name: "uuid",
        types: ["{uuid}", "INT"],
        values: |n| [format!("'{n:08x}-abcd-4000-8000-00000000000f'"), "1".into()],
    },
];

/// The table is large enough for its buckets to be summed, and no change moves a stamp forward.
fn buckets(link: Link, Key { types: [first, second], values, .. }: Key) {
    let link = link.with("--cursor stamp");
    link.source.execute(&format!(
        "CREATE TABLE parts (a {first} NOT NULL, b {second} NOT NULL, n INT, stamp {{precise_stamp}}, PRIMARY KEY (a, b))"
    ));
    let row = |n: u32| format!("{}, {n}, {OLD}", values(n).join(", "));
    link.source.fill("parts", 1..=2400, row);
    link.sync().assert_changed(2400, 0);

    link.source.execute("DELETE FROM parts WHERE n IN (1, 1199, 1200, 1201, 2400)");
    link.sync().assert_changed(0, 5);
    // The keys alone show the delete, and not the update.
    link.source.execute(&format!(
        "DELETE FROM parts WHERE n = 7; UPDATE parts SET stamp = {OLDER} WHERE n = 2000"
    ));
    link.sync().assert_changed(1, 1);
    link.source.execute(&format!(
        "DELETE FROM parts WHERE n = 8; INSERT INTO parts VALUES ({})",
        row(2401)
    ));
    let report = link.sync();
    report.assert_changed(1, 1);
    assert_eq!(report.total("read"), 1);
    link.assert_settled();
}

fn too_many_indexes(link: Link) {
    let columns = (0..70).map(|nth| format!("c{nth}")).collect_vec();
    let listed = columns.join(" INT, ");
    link.source.execute(&format!("CREATE TABLE wide (id INT NOT NULL PRIMARY KEY, {listed} INT); INSERT INTO wide (id) VALUES (1)"));
    for column in &columns {
        link.source.execute(&format!("CREATE INDEX by_{column} ON wide ({column})"));
    }
    let report = link.sync();
    report.assert_changed(1, 0);
    assert!(
        report.table("wide")["notes"].to_string().contains("not carried over: the index"),
        "{:#}",
        report.json
    );
    link.assert_settled();
}

/// Each piece is a transaction of its own.
fn large_rows(link: Link) {
    for (table, large) in [("files", 20), ("notes", 1)] {
        link.source.execute(&format!("CREATE TABLE {table} (id INTEGER PRIMARY KEY, body BLOB)"));
        link.source.fill(table, 1..=20, |id| {
            format!("{id}, zeroblob({})", if id <= large { 4_200_000 } else { 1 })
        });
    }
    link.sync().assert_changed(40, 0);
    link.target.assert_rows("SELECT COUNT(DISTINCT xmin::text) FROM files", &["2"]);
    link.target.assert_rows("SELECT COUNT(DISTINCT xmin::text) FROM notes", &["1"]);
}

/// Days that do not exist are still different keys.
fn odd_dates(link: Link) {
    let (link, engine) = (link.with("--cursor stamp"), link.source.engine());
    let days = match engine {
        Engine::Postgres => ["infinity", "-infinity", "300000-01-01", "300000-01-02"],
        _ => ["2020-05-00", "2021-07-00", "2020-02-31", "2020-03-02"],
    };
    if engine != Engine::Postgres {
        link.source.execute("SET sql_mode = 'ANSI_QUOTES,ALLOW_INVALID_DATES'");
    }
    link.source.execute(&format!(
        "CREATE TABLE days (d DATE PRIMARY KEY, stamp {{precise_stamp}}); INSERT INTO days VALUES ('{}', {OLD})",
        days[0]
    ));
    link.sync().assert_changed(1, 0);
    for day in &days[1..] {
        link.source.execute(&format!("UPDATE days SET d = '{day}'"));
        link.sync().assert_changed(1, 1);
    }
}

/// The others are synced meanwhile, and stay free to be altered.
fn one_small_table_is_locked(link: Link) {
    for table in ["a", "b", "z"] {
        link.source.execute(&format!(
            "CREATE TABLE {table} (id INT PRIMARY KEY); INSERT INTO {table} VALUES (1)"
        ));
    }
    link.sync().assert_changed(3, 0);
    link.source.execute("INSERT INTO b VALUES (2)");
    let lock = link.source.begin(match link.source.engine() {
        Engine::Postgres => "LOCK TABLE z",
        _ => "LOCK TABLES z WRITE",
    });
    let run = link.start("sync --json");
    wait_until("the row of b has arrived", || link.target.rows("SELECT id FROM b").len() == 2);
    link.source.execute("ALTER TABLE b ADD n INT");
    drop(lock);
    run.finish().report(Status::Done).assert_changed(1, 0);
}
