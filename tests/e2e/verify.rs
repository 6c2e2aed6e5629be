//! `rowtide verify`, which lists each differing key and column and never writes.

use itertools::Itertools;
use rowtide_tests::{Directions, Link, Status, Suite};
use serde_json::json;

use crate::fixtures::{create_items, load_items};

pub fn register(suite: &mut Suite) {
    suite.story("lists_each_difference", Directions::ring(), lists_each_difference);
    suite.story("needs_no_earlier_sync", Directions::ring(), needs_no_earlier_sync);
    suite.story(
        "sees_case_and_trailing_spaces",
        Directions::alike(),
        sees_case_and_trailing_spaces,
    );
    suite.story("looks_only_at_chosen_tables", Directions::sqlite(), looks_only_at_chosen_tables);
}

fn lists_each_difference(link: Link) {
    create_items(link.source, 4);
    link.source.execute("INSERT INTO items VALUES (7001, 'gone'), (7002, 'gone')");
    link.sync().assert_changed(6, 0);
    link.source.execute("DELETE FROM items WHERE id > 7000");
    link.target.execute(
        "DELETE FROM items WHERE id = 2; UPDATE items SET name = 'edited' WHERE id = 3;
         UPDATE items SET name = NULL WHERE id = 4",
    );

    let report =
        link.leaving_target_unchanged(|| link.run("verify --json")).report(Status::Differences);
    let differences = report.json["differences"].as_array().expect("a list of differences");
    let differences =
        differences.iter().sorted_by_key(|difference| difference["key"].to_string()).collect_vec();
    let found = differences
        .iter()
        .map(|difference| json!([difference["table"], difference["kind"], difference["key"]]));
    let expected = [
        ("missing", "2"),
        ("changed", "3"),
        ("changed", "4"),
        ("extra", "7001"),
        ("extra", "7002"),
    ];
    assert_eq!(
        found.collect_vec(),
        expected.map(|(kind, id)| json!(["items", kind, { "id": id }]))
    );
    assert_eq!(
        differences[1]["columns"],
        json!([{ "name": "name", "source": "item 3", "target": "edited" }])
    );
    assert_eq!(
        differences[2]["columns"],
        json!([{ "name": "name", "source": "item 4", "target": null }])
    );
    let counts = ["source_rows", "target_rows", "missing", "extra", "changed"]
        .map(|count| report.total(count));
    assert_eq!(counts, [4, 5, 1, 2, 2]);

    let outcome = link.run("verify");
    outcome.assert_status(Status::Differences);
    for word in ["items", "7001", "7002", "item 3", "edited"] {
        assert!(outcome.stdout.contains(word), "expected {word:?} in the listing, but {outcome}");
    }
}

fn needs_no_earlier_sync(link: Link) {
    create_items(link.source, 3);
    create_items(link.target, 3);

    let report = link.leaving_target_unchanged(|| link.run("verify --json")).report(Status::Done);
    assert_eq!(report.json["differences"], json!([]));
    assert_eq!(report.table("items")["target_rows"], 3);
}

fn sees_case_and_trailing_spaces(link: Link) {
    create_items(link.source, 3);
    create_items(link.target, 1);
    link.target.execute("INSERT INTO items VALUES (2, 'ITEM 2'), (3, 'item 3 ')");

    assert_eq!(link.run("verify --json").report(Status::Differences).total("changed"), 2);
}

fn looks_only_at_chosen_tables(link: Link) {
    link.source.execute("CREATE TABLE drafts (id INTEGER PRIMARY KEY)");
    load_items(link, 1);
    link.source.execute("INSERT INTO drafts VALUES (1)");

    link.run("verify").assert_status(Status::Differences);
    link.run("verify --table items").assert_status(Status::Done);
    link.run("verify --exclude-table drafts").assert_status(Status::Done);
}
