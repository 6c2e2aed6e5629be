//! Values that must arrive exactly, by first load and by update.

mod extremes;

use itertools::Itertools;
use rowtide_tests::{Database, Directions, Engine, Family, Link, Suite};

use self::extremes::Extremes;

pub fn register(suite: &mut Suite) {
    suite.story("extreme_values", Directions::all(), |link| {
        assert_arrive(&[link], &extremes::of(link.source.engine().family()));
    });
    for group in extremes::MSSQL_GROUPS {
        let name = format!("there_and_back::{}", group.name);
        suite.story(&name, Directions::out_of(Engine::Mssql), |link| {
            there_and_back(link, &group.types());
        });
    }
    suite.story("v3_text_that_needs_escaping", Directions::all(), v3_text_that_needs_escaping);
    suite.story("v7_values_over_64_kb", Directions::all(), v7_values_over_64_kb);
}

/// The values go on from the target into a table like the source's.
fn there_and_back(link: Link, types: &[Extremes]) {
    let back =
        Link { source: link.target, target: &Database::create(link.source.engine()), ..link };
    create_extremes(back.target, types);
    assert_arrive(&[link, back], types);
}

fn columns(types: &[Extremes]) -> impl Iterator<Item = (String, &Extremes)> {
    types.iter().enumerate().map(|(at, extremes)| (format!("c{at}"), extremes))
}

fn create_extremes(database: &Database, types: &[Extremes]) {
    let definitions = columns(types)
        .map(|(column, extremes)| format!("{column} {} NULL", extremes.declared))
        .join(", ");
    database.execute(&format!("CREATE TABLE extremes (id INTEGER PRIMARY KEY, {definitions})"));
}

/// One column per type, sent down a chain of links. Each row holds all low values, all high values
/// or all NULLs, and then they change places.
fn assert_arrive(chain: &[Link], types: &[Extremes]) {
    let source = chain[0].source;
    let write = |id: usize, end: Option<usize>| {
        let values = columns(types)
            .map(|(column, it)| format!("{column} = {}", it.literal(end, source.engine())))
            .join(", ");
        source.execute(&format!("UPDATE extremes SET {values} WHERE id = {id}"));
    };
    create_extremes(source, types);
    source.execute("INSERT INTO extremes (id) VALUES (0), (1), (2)");

    for ends in [[Some(0), Some(1), None], [Some(1), None, Some(0)]] {
        ends.into_iter().enumerate().for_each(|(id, end)| write(id, end));
        assert_holds(source, types, ends);
        for link in chain {
            link.sync().assert_changed(3, 0);
            assert_holds(link.target, types, ends);
            link.assert_settled();
        }
    }
}

fn assert_holds(database: &Database, types: &[Extremes], ends: [Option<usize>; 3]) {
    let engine = database.engine();
    for (column, extremes) in columns(types) {
        let query = format!("SELECT id, {} FROM extremes", extremes.reading(&column, engine));
        let expected =
            (0..).zip(ends).map(|(id, end)| format!("{id} | {}", extremes.shown(end, engine)));
        let declared = extremes.declared;
        assert_eq!(database.rows(&query), expected.collect_vec(), "{declared} on {engine:?}");
    }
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
