//! `rowtide forget`.

use rowtide_tests::{Directions, Link, Status, Suite, rowtide};

use crate::fixtures::create_items;

pub fn register(suite: &mut Suite) {
    suite.story("state_goes_and_rows_stay", Directions::each_target(), state_goes_and_rows_stay);
}

fn state_goes_and_rows_stay(link: Link) {
    create_items(link.source, 2);
    link.source.execute("CREATE TABLE log (id INTEGER PRIMARY KEY); INSERT INTO log VALUES (1)");
    link.sync_with("--bad-rows skip");
    let target = link.target.url();
    let forget = |more: &[&str]| rowtide(&[&["forget", &target], more].concat());
    link.leaving_target_unchanged(|| forget(&["--table", "itmes"]))
        .assert_error(Status::Usage, &["items"]);

    forget(&["--table", "items"]).assert_status(Status::Done);
    link.assert_stops(Status::Failed, &["items: ", "--adopt"]);
    link.sync_with("--table log").assert_changed(0, 0);

    assert_eq!(
        forget(&["--json"]).report(Status::Done).json["tables"],
        serde_json::json!([{ "name": "log" }])
    );
    assert_eq!(link.target.contents().into_keys().collect::<Vec<_>>(), ["items", "log"]);
    link.target.assert_equals(link.source);
    forget(&[]).assert_status(Status::Done);
}
