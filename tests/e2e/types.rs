//! Values that must arrive exactly, by first load and by update.

mod documented;
mod extremes;
mod generated;
mod loose;
mod sizes;

use itertools::Itertools;
use rowtide_tests::{Database, Directions, Engine, Family, Link, Suite};

use self::extremes::{Extremes, define_own_types};

pub fn register(suite: &mut Suite) {
    let of = |link: Link| extremes::of(link.source.engine());
    suite.story("v1_v2_v6_extreme_values", Directions::all(), move |link| {
        there_and_back(link, &of(link), "PRIMARY KEY");
    });
    suite.story("generated_values", Directions::all(), move |link| {
        generated::check(of(link), |types| there_and_back(link, types, "PRIMARY KEY"));
    });
    suite.story("extremes_without_a_key", Directions::all(), move |link| {
        there_and_back(link, &of(link), "");
    });
    suite.story("v2_extremes_as_keys", Directions::all(), move |link| as_keys(link, &of(link)));
    for group in extremes::MSSQL_GROUPS {
        let name = format!("there_and_back::{}", group.name);
        suite.story(&name, Directions::out_of(Engine::Mssql), |link| {
            there_and_back(link, &group.types(), "PRIMARY KEY");
        });
    }
    suite.story("v3_text_that_needs_escaping", Directions::all(), v3_text_that_needs_escaping);
    suite.story("v7_values_over_64_kb", Directions::all(), v7_values_over_64_kb);
    sizes::register(suite);

    let postgres = || Directions::only(Engine::Postgres, Engine::Postgres);
    suite.story("own_types_stay_where_they_exist", postgres(), own_types_stay_where_they_exist);
    suite.story("settings_do_not_change_text", postgres(), settings_do_not_change_text);
    for source in [Engine::Mysql, Engine::Mariadb] {
        let to_family = Directions::out_of(source).targets(|it| it.family() == Family::Mysql);
        suite.story("mysql_types_stay", to_family, mysql_types_stay);
    }
    let to_servers = || Directions::each_target().targets(Engine::is_server);
    suite.story("v8_one_class", to_servers(), loose::values_of_one_class_keep_it);
    suite.story("v8_mixed_classes", to_servers(), loose::a_mixed_column_is_text);
    for source in Engine::ALL {
        let abroad = Directions::out_of(source).targets(|it| it.family() != source.family());
        suite.story("documented", abroad, documented::created_types_are_as_documented);
    }
}

fn columns(types: &[Extremes]) -> impl Iterator<Item = (String, &Extremes)> {
    types.iter().enumerate().map(|(at, extremes)| (format!("c{at}"), extremes))
}

/// One column per type goes to the target, and on into a table like the source's. Each row holds
/// one value of each type, or NULLs, and then they change places.
fn there_and_back(link: Link, types: &[Extremes], key: &str) {
    let (source, engine) = (link.source, link.source.engine());
    let back = Link { source: link.target, target: &Database::create(engine), ..link };
    let definitions = columns(types).map(|(column, it)| format!("{column} {} NULL", it.declared));
    let create = format!("CREATE TABLE extremes (id INTEGER {key}, {})", definitions.format(", "));
    for database in [source, back.target] {
        define_own_types(database);
        database.execute(&create);
    }

    let mut ends = (0..types[0].values.len()).map(Some).chain([None]).collect_vec();
    let count = ends.len() as u64;
    for deleted in [0, if key.is_empty() { count } else { 0 }] {
        let rows = ends.iter().enumerate().map(|(id, end)| {
            format!("({id}, {})", types.iter().map(|it| it.literal(*end, engine)).format(", "))
        });
        source.execute(&format!(
            "DELETE FROM extremes; INSERT INTO extremes VALUES {}",
            rows.format(", ")
        ));
        assert_holds(source, types, &ends);
        for leg in [link, back] {
            leg.sync().assert_changed(count, deleted);
            assert_holds(leg.target, types, &ends);
            leg.assert_settled();
        }
        ends.rotate_left(1);
    }
}

fn assert_holds(database: &Database, types: &[Extremes], ends: &[Option<usize>]) {
    let engine = database.engine();
    for (column, extremes) in columns(types) {
        let query = format!("SELECT id, {} FROM extremes", extremes.reading(&column, engine));
        let expected =
            (0..).zip(ends).map(|(id, end)| format!("{id} | {}", extremes.shown(*end, engine)));
        let declared = extremes.declared;
        assert_eq!(
            database.rows(&query),
            expected.sorted().collect_vec(),
            "{declared} on {engine:?}"
        );
    }
}

/// Each type that the source allows as a key gets a table, in which one row changes and one goes.
fn as_keys(link: Link, types: &[Extremes]) {
    let engine = link.source.engine();
    let back = Link { source: link.target, target: &Database::create(engine), ..link };
    [link.source, back.target].into_iter().for_each(define_own_types);
    let (session, mut tables) = (link.source.session(), Vec::new());
    for (table, it) in columns(types) {
        let create =
            format!("CREATE TABLE {table} (k {} NOT NULL PRIMARY KEY, n INTEGER)", it.declared);
        let [low, high] = [0, 1].map(|end| it.literal(Some(end), engine));
        if session.try_execute(&create).is_ok() {
            back.target.execute(&create);
            session.execute(&format!("INSERT INTO {table} VALUES ({low}, 0), ({high}, 1)"));
            tables.push((table, it));
        }
    }
    let count = tables.len() as u64;
    assert!(count > 10, "only {tables:?} can be keys");
    for leg in [link, back] {
        leg.sync().assert_changed(2 * count, 0);
    }

    for (table, _) in &tables {
        session.execute(&format!("DELETE FROM {table} WHERE n = 0; UPDATE {table} SET n = 2"));
    }
    for leg in [link, back] {
        leg.sync().assert_changed(count, count);
        let engine = leg.target.engine();
        for (table, it) in &tables {
            let query = format!("SELECT {}, n FROM {table}", it.reading("k", engine));
            leg.target.assert_rows(&query, &[&format!("{} | 2", it.shown(Some(1), engine))]);
        }
    }
}

fn own_types_stay_where_they_exist(link: Link) {
    define_own_types(link.source);
    link.source.execute(
        "CREATE TABLE kinds (a mood DEFAULT 'sad', b mood[], c visit, d code, e host, f int[] DEFAULT '{}')",
    );
    link.target.execute("CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN code AS varchar(2)");

    link.sync();
    link.target.assert_rows(
        "INSERT INTO kinds DEFAULT VALUES RETURNING a, f, pg_typeof(a), pg_typeof(b), pg_typeof(c),
         pg_typeof(d), pg_typeof(e), pg_typeof(f)",
        &["sad | {} | mood | mood[] | text | character varying | inet | integer[]"],
    );
}

fn settings_do_not_change_text(link: Link) {
    let name = link.source.rows("SELECT current_database()").remove(0);
    link.source.execute(&format!(
        "ALTER DATABASE {name} SET TimeZone = 'Asia/Tokyo';
         ALTER DATABASE {name} SET IntervalStyle = sql_standard;
         ALTER DATABASE {name} SET bytea_output = escape;
         CREATE TABLE stays (during tstzrange, pauses interval[], marks bytea[]);
         INSERT INTO stays SELECT '[2024-06-01 20:00+00,)', '{{-1 day +1 hour}}', '{{a}}'
         FROM generate_series(1, 2);
         CREATE VIEW days AS SELECT *, lower(during)::date AS day FROM stays"
    ));
    let link = link.with("--table days");

    link.sync();
    let row = r#"["2024-06-01 20:00:00+00",) | {"-1 days +01:00:00"} | {"\\x61"} | 2024-06-02"#;
    link.target.assert_rows("SELECT * FROM days", &[row; 2]);
    link.sync().assert_changed(0, 0);
}

fn mysql_types_stay(link: Link) {
    link.source.execute(
        r"CREATE TABLE kinds (
            a VARCHAR(3000) CHARSET latin1 PRIMARY KEY, b ENUM('x', 'it''s', 'a\b') DEFAULT 'x',
            c SET('x', 'y'), d CHAR(3), e TINYTEXT, f MEDIUMBLOB, g POINT, h TIME(2), i YEAR,
            j BIT(5) DEFAULT 3, k DECIMAL(5, 2) UNSIGNED, l VARCHAR(15000), m TIMESTAMP NULL)",
    );
    link.sync();

    let types = "SELECT column_name, IF(data_type = 'year', '', column_type), character_set_name
                 FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = 'kinds'";
    assert_eq!(link.target.rows(types), link.source.rows(types));
}

fn v3_text_that_needs_escaping(link: Link) {
    let texts = [
        "",
        "NULL",
        r"\N",
        r"\.",
        r"\",
        "\t",
        "\r\n",
        "x\"y",
        "x'y",
        "a,b",
        " a ",
        "?$1%_",
        "Ωж",
        "\u{1F600}",
    ];
    let mut values = texts.map(Some).into_iter().chain([None]).collect_vec();
    link.source
        .execute("CREATE TABLE texts (id INTEGER PRIMARY KEY, short {varchar}(10), body {text})");
    link.source.fill("texts", 1..=15, |id| format!("{id}, NULL, NULL"));

    for _first_load_then_update in 0..2 {
        let mut expected = Vec::new();
        for (id, value) in (1..).zip(&values) {
            let literal = value
                .map_or("NULL".to_owned(), |text| format!("{{N}}'{}'", text.replace('\'', "''")));
            link.source.execute(&format!(
                "UPDATE texts SET short = {literal}, body = {literal} WHERE id = {id}"
            ));
            expected.push(format!("{id} | {0} | {0}", value.unwrap_or("<null>")));
        }
        link.sync().assert_changed(15, 0);
        link.target
            .assert_rows("SELECT * FROM texts", &expected.iter().map(String::as_str).collect_vec());
        values.rotate_left(1);
    }
    link.assert_settled();
}

/// Large and small values share a batch, and then change places.
fn v7_values_over_64_kb(link: Link) {
    let (bytes, opening, closing) = match link.source.engine().family() {
        Family::Sqlite => ("BLOB", "X'", "'"),
        Family::Mssql => ("varbinary(max)", "0x", ""),
        Family::Mysql => ("LONGBLOB", "X'", "'"),
        Family::Postgres => ("bytea", r"'\x", "'"),
    };
    let text = if link.source.engine().family() == Family::Mysql { "LONGTEXT" } else { "{text}" };
    link.source.execute(&format!(
        "CREATE TABLE files (id INTEGER PRIMARY KEY, body {text}, scan {bytes});
         INSERT INTO files (id) VALUES (1), (2), (3), (4)"
    ));

    // Each repeat is 8 bytes, of UTF-16 as of binary, so 8,192 are the first to exceed 16 bits.
    for repeats in [[1, 8191, 8192, 40_000], [40_000, 8192, 1, 8191]] {
        let mut expected = Vec::new();
        for (id, repeats) in (1..).zip(repeats) {
            let (body, scan) = ("aΩ😀".repeat(repeats), "00ff5c270d0a1a80".repeat(repeats));
            link.source.execute(&format!(
                "UPDATE files SET body = {{N}}'{body}', scan = {opening}{scan}{closing}
                 WHERE id = {id}"
            ));
            expected.push(format!(r"{id} | {body} | \x{scan}"));
        }
        link.sync().assert_changed(4, 0);
        let found = link.target.rows("SELECT id, body, scan FROM files");
        let lengths = |rows: &[String]| rows.iter().map(String::len).collect_vec();
        assert!(found == expected, "lengths {:?} for {:?}", lengths(&found), lengths(&expected));
    }
    link.assert_settled();
}
