//! Values that must arrive exactly, by first load and by update.

mod extremes;

use itertools::Itertools;
use rowtide_tests::{Database, Directions, Link, Suite};

use self::extremes::Extremes;

pub fn register(suite: &mut Suite) {
    suite.story("extreme_values", Directions::all(), extreme_values);
    suite.story("v3_text_that_needs_escaping", Directions::all(), v3_text_that_needs_escaping);
}

/// One column per type. Each row holds all low values, all high values or all NULLs, and then they
/// change places.
fn extreme_values(link: Link) {
    let types = extremes::of(link.source.engine().family());
    let columns = || types.iter().enumerate().map(|(at, extremes)| (format!("c{at}"), extremes));
    let write = |id: usize, end: Option<usize>| {
        let values = columns()
            .map(|(column, extremes)| format!("{column} = {}", extremes.literal(end)))
            .join(", ");
        link.source.execute(&format!("UPDATE extremes SET {values} WHERE id = {id}"));
    };
    let definitions = columns()
        .map(|(column, extremes)| format!("{column} {} NULL", extremes.declared))
        .join(", ");
    link.source.execute(&format!(
        "CREATE TABLE extremes (id INTEGER PRIMARY KEY, {definitions});
         INSERT INTO extremes (id) VALUES (0), (1), (2)"
    ));

    for ends in [[Some(0), Some(1), None], [Some(1), None, Some(0)]] {
        ends.into_iter().enumerate().for_each(|(id, end)| write(id, end));
        link.sync().assert_changed(3, 0);
        for (column, extremes) in columns() {
            assert_column(link.source, &column, extremes, ends);
            assert_column(link.target, &column, extremes, ends);
        }
        link.assert_settled();
    }
}

fn assert_column(database: &Database, column: &str, extremes: &Extremes, ends: [Option<usize>; 3]) {
    let found = database.rows(&format!("SELECT id, {} FROM extremes", extremes.reading(column)));
    let expected = (0..)
        .zip(ends)
        .map(|(id, end)| format!("{id} | {}", extremes.shown(end, database.engine())));
    assert_eq!(found, expected.collect_vec(), "{} on {:?}", extremes.declared, database.engine());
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
        .execute("CREATE TABLE texts (id INTEGER PRIMARY KEY, short VARCHAR(10), body TEXT)");
    link.source.fill("texts", 1..=15, |id| format!("{id}, NULL, NULL"));

    for _first_load_then_update in 0..2 {
        let mut expected = Vec::new();
        for (id, value) in (1..).zip(&values) {
            let literal =
                value.map_or("NULL".to_owned(), |text| format!("'{}'", text.replace('\'', "''")));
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
