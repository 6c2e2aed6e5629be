//! SQLite's columns of no known type.

use rowtide_tests::{Database, Link, Status};

pub fn values_of_one_class_keep_it(link: Link) {
    let back =
        Link { source: link.target, target: &Database::create(link.source.engine()), ..link };
    for database in [link.source, back.target] {
        database.execute("CREATE TABLE loose (k PRIMARY KEY, r, t, b, odd WHATEVER, unused)");
    }
    link.source.execute(
        "INSERT INTO loose VALUES (9223372036854775807, 5.0, '007', X'00ff', 1, NULL),
                                  (-1, 0.1, '5', X'', 'many', NULL)",
    );
    for change in ["SELECT 1", "UPDATE loose SET r = r * 2, t = t || 0, odd = 2.5 WHERE k = -1"] {
        link.source.execute(change);
        link.sync();
        link.target.assert_equals(link.source);
        back.sync();
        let exactly = "SELECT quote(k), quote(r), quote(t), quote(b), quote(odd) FROM loose";
        assert_eq!(back.target.rows(exactly), link.source.rows(exactly));
        link.assert_settled();
    }
}

pub fn a_mixed_column_is_text(link: Link) {
    link.source.execute(
        "CREATE TABLE settings (id INTEGER PRIMARY KEY, held);
         INSERT INTO settings VALUES (1, 5), (2, 0.25), (3, 'dark')",
    );
    let notes = link.sync().table("settings")["notes"].to_string();
    assert!(notes.contains("held is text"), "{notes}");
    link.target.assert_equals(link.source);
    link.assert_settled();

    link.source.execute("INSERT INTO settings VALUES (4711, X'ff')");
    link.run("sync").assert_error(Status::Failed, &["settings", "4711", "held"]);
}
