//! What `sync` prints: the summary, `--json`, and the plan of `--dry-run`.

use std::fs;

use rowtide_tests::{Directions, Link, Status, Suite};
use serde_json::{Value, json};

use crate::fixtures::{create_items, load_items};

pub fn register(suite: &mut Suite) {
    suite.story("summary", Directions::sqlite(), summary);
    suite.story("json", Directions::ring(), json);
    suite.story("dry_run_before_the_first_load", Directions::ring(), dry_run_before_the_first_load);
    suite.story(
        "dry_run_with_changes_waiting",
        Directions::each_target(),
        dry_run_with_changes_waiting,
    );
    suite.story("looking_creates_no_file", Directions::sqlite(), looking_creates_no_file);
}

fn is_text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.is_empty())
}

fn summary(link: Link) {
    create_items(link.source, 37);

    let outcome = link.run("sync");
    outcome.assert_status(Status::Done);
    let is_the_row = |line: &str| ["items", "compare", "37"].iter().all(|word| line.contains(word));
    assert!(outcome.stdout.lines().any(is_the_row), "{outcome}");
    assert!(
        !outcome.to_string().contains(['\x1b', '\r']),
        "a file was drawn on like a terminal: {outcome}"
    );
}

fn json(link: Link) {
    create_items(link.source, 3);

    let report = link.sync();
    let items = report.table("items");
    assert_eq!(
        json!([items["check"], items["read"], items["written"], items["deleted"]]),
        json!(["load", 3, 3, 0])
    );
    assert!(
        is_text(&items["method"]) && is_text(&items["guarantee"]) && items["notes"].is_array(),
        "{items:#}"
    );
    assert_eq!(items.get("error"), None);
    assert!(report.json["seconds"].is_number(), "{:#}", report.json);
}

fn dry_run_before_the_first_load(link: Link) {
    create_items(link.source, 3);

    let plan = link.leaving_target_unchanged(|| link.sync_with("--dry-run"));
    let items = plan.table("items");
    assert!(is_text(&items["guarantee"]) && items["notes"].is_array(), "{items:#}");
    assert!(items["columns"].to_string().contains("name"), "{items:#}");
    assert!(items["ddl"].to_string().contains("CREATE TABLE"), "{items:#}");

    let outcome = link.leaving_target_unchanged(|| link.run("sync --dry-run"));
    outcome.assert_status(Status::Done);
    assert!(outcome.stdout.contains("CREATE TABLE"), "{outcome}");
    assert_eq!(link.sync().table("items")["method"], items["method"]);
}

fn dry_run_with_changes_waiting(link: Link) {
    load_items(link, 2);
    link.source.execute("DELETE FROM items WHERE id = 1; UPDATE items SET name = 'changed'");

    link.leaving_target_unchanged(|| link.sync_with("--dry-run"));
    link.sync().assert_changed(1, 1);
}

fn looking_creates_no_file(link: Link) {
    create_items(link.source, 1);
    fs::remove_file(link.target.file()).expect("the target's file");

    link.sync_with("--dry-run");
    assert!(!link.run("verify").has_status(Status::Done));
    assert!(!link.target.file().exists());

    link.sync().assert_changed(1, 0);
    link.target.assert_equals(link.source);
}
