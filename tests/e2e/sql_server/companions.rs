//! Times with a seventh digit or an offset, which MySQL and PostgreSQL hold in companion columns.

use itertools::Itertools;
use rowtide_tests::{Database, Directions, Engine, Family, Link, Status, Suite};

/// A type, and values of it.
struct Times {
    name: &'static str,
    declared: &'static str,
    /// The columns that hold a value in parts.
    parts: &'static str,
    /// Each value whole, as SQL Server and SQLite hold it, and in parts.
    values: &'static [(&'static str, &'static str)],
}

const TIMES: &[Times] = &[
    Times {
        name: "datetime2",
        declared: "datetime2(7)",
        parts: "c, c__ns",
        values: &[
            ("0001-01-01 00:00:00.0000001", "0001-01-01 00:00:00 | 100"),
            ("1969-12-31 23:59:59.9999995", "1969-12-31 23:59:59.999999 | 500"),
            ("9999-12-31 23:59:59.9999999", "9999-12-31 23:59:59.999999 | 900"),
        ],
    },
    Times {
        name: "time",
        declared: "time(7)",
        parts: "c, c__ns",
        values: &[
            ("00:00:00.0000001", "00:00:00 | 100"),
            ("23:59:59.9999999", "23:59:59.999999 | 900"),
        ],
    },
    Times {
        name: "datetimeoffset",
        declared: "datetimeoffset(7)",
        parts: "c, c__ns, c__offset",
        values: &[
            ("0001-01-01 14:00:00.0000001+14:00", "0001-01-01 00:00:00{utc} | 100 | 840"),
            ("2024-02-29 23:45:00.1234567-00:30", "2024-03-01 00:15:00.123456{utc} | 700 | -30"),
            ("9999-12-31 09:59:59.9999999-14:00", "9999-12-31 23:59:59.999999{utc} | 900 | -840"),
        ],
    },
    // One instant, so that an update changes nothing but the offset.
    Times {
        name: "offset_alone",
        declared: "datetimeoffset(0)",
        parts: "c, c__offset",
        values: &[
            ("2024-01-01 05:45:00+05:45", "2024-01-01 00:00:00{utc} | 345"),
            ("2024-01-01 00:00:00+00:00", "2024-01-01 00:00:00{utc} | 0"),
            ("2023-12-31 16:00:00-08:00", "2024-01-01 00:00:00{utc} | -480"),
        ],
    },
];

pub fn register(suite: &mut Suite) {
    let everywhere = || Directions::out_of(Engine::Mssql);
    for times in TIMES {
        suite.story(&format!("v6_every_digit::{}", times.name), everywhere(), |link| {
            v6_every_digit(link, times);
        });
    }
    suite.story("seventh_digit_in_a_key", everywhere(), seventh_digit_in_a_key);
    let to_mysql_family = || everywhere().targets(|target| target.family() == Family::Mysql);
    suite.story("companions_are_invisible", to_mysql_family(), companions_are_invisible);
    suite.story("missing_companion", to_mysql_family(), missing_companion);
}

fn holds_parts(database: &Database) -> bool {
    matches!(database.engine().family(), Family::Mysql | Family::Postgres)
}

/// The values go to the target and on into SQL Server again, where parts stay parts.
fn v6_every_digit(link: Link, times: &Times) {
    let back = Link { source: link.target, target: &Database::create(Engine::Mssql), ..link };
    let mut values = times.values.iter().copied().map(Some).chain([None]).collect_vec();
    let count = u32::try_from(values.len()).expect("a few values");
    link.source.execute(&format!("CREATE TABLE times (id int PRIMARY KEY, c {})", times.declared));
    link.source.fill("times", 1..=count, |id| format!("{id}, NULL"));

    let columns = if holds_parts(link.target) { times.parts } else { "c" };
    let nulls = columns.split(',').map(|_| "<null>").join(" | ");
    let utc = if link.target.engine() == Engine::Postgres { "+00:00" } else { "" };
    for _first_load_then_update in 0..2 {
        let mut expected = Vec::new();
        for (id, value) in (1..).zip(&values) {
            let literal = value.map_or("NULL".to_owned(), |(whole, _)| format!("'{whole}'"));
            link.source.execute(&format!("UPDATE times SET c = {literal} WHERE id = {id}"));
            let shown = match *value {
                None => nulls.clone(),
                Some((_, parts)) if holds_parts(link.target) => parts.replace("{utc}", utc),
                Some((whole, _)) => whole.to_owned(),
            };
            expected.push(format!("{id} | {shown}"));
        }
        for leg in [link, back] {
            leg.sync().assert_changed(count.into(), 0);
            assert_eq!(leg.target.rows(&format!("SELECT id, {columns} FROM times")), expected);
            leg.assert_settled();
        }
        values.rotate_left(1);
    }
}

fn seventh_digit_in_a_key(link: Link) {
    let at = |digit| format!("'2024-01-02 03:04:05.000000{digit}'");
    link.source.execute("CREATE TABLE ticks (taken datetime2(7) PRIMARY KEY, n int)");
    link.source.fill("ticks", 1..=3, |digit| format!("{}, {digit}", at(digit)));
    link.sync().assert_changed(3, 0);
    link.source.execute(&format!(
        "DELETE FROM ticks WHERE taken = {}; UPDATE ticks SET n = 30 WHERE taken = {}",
        at(2),
        at(3)
    ));

    link.sync().assert_changed(1, 1);
    link.target.assert_rows("SELECT n FROM ticks", &["1", "30"]);
    link.assert_settled();
}

const ONE_TIME: &str = "CREATE TABLE times (id int PRIMARY KEY, c datetimeoffset(7) NOT NULL);
                        INSERT INTO times VALUES (4711, '2024-01-02 03:04:05.1234567+01:00')";

/// An application that knows nothing of them can read and write the table.
fn companions_are_invisible(link: Link) {
    link.source.execute(ONE_TIME);
    link.sync();

    link.target.execute("INSERT INTO times VALUES (1, '2024-05-06 07:08:09')");
    link.target.assert_rows(
        "SELECT * FROM times",
        &["1 | 2024-05-06 07:08:09", "4711 | 2024-01-02 02:04:05.123456"],
    );
}

/// An existing table is not altered, and the refusal says what to add.
fn missing_companion(link: Link) {
    link.source.execute(ONE_TIME);
    link.target.execute("CREATE TABLE times (id INTEGER PRIMARY KEY, c DATETIME(6))");
    link.run("sync").assert_error(Status::Failed, &["times", "4711", "c__ns", "c__offset"]);
    link.target.assert_rows("SELECT id FROM times", &[]);

    link.target.execute("ALTER TABLE times ADD c__ns SMALLINT, ADD c__offset SMALLINT");
    link.sync().assert_changed(1, 0);
    link.target
        .assert_rows("SELECT * FROM times", &["4711 | 2024-01-02 02:04:05.123456 | 700 | 60"]);
}
