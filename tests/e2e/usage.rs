//! Wrong usage, which exits with 2 before anything is changed.

use rowtide_tests::{Directions, Link, Status, Suite, rowtide};

use crate::fixtures::create_items;

pub fn register(suite: &mut Suite) {
    for (name, directions, options, words) in [
        ("unknown_table", Directions::ring(), "--table itmes", &["itmes", "items"][..]),
        (
            "glob_that_matches_nothing",
            Directions::sqlite(),
            "--table items --table log_*",
            &["log_*"],
        ),
        ("unknown_excluded_table", Directions::sqlite(), "--exclude-table drafts", &["drafts"]),
        (
            "unknown_cursor_column",
            Directions::ring(),
            "--cursor items:updated",
            &["items", "updated"],
        ),
        ("cursor_that_no_table_has", Directions::sqlite(), "--cursor updated", &["updated"]),
        ("cursor_of_an_unknown_table", Directions::sqlite(), "--cursor drafts:name", &["drafts"]),
        (
            "cursor_that_is_no_timestamp",
            Directions::each_source(),
            "--cursor items:id",
            &["items", "id"],
        ),
        (
            "unknown_excluded_column",
            Directions::sqlite(),
            "--exclude-column nmae",
            &["nmae", "name"],
        ),
        ("unknown_listed_column", Directions::sqlite(), "--columns items:id,title", &["title"]),
        ("unknown_key_column", Directions::sqlite(), "--key items:code", &["--key", "code"]),
        ("unknown_type", Directions::sqlite(), "--type money=text", &["money"]),
        ("filter_without_a_table", Directions::sqlite(), "--where id=1", &["--where"]),
        (
            "wrong_filter",
            Directions::each_source(),
            "--where 'items:size > 1'",
            &["--where", "size"],
        ),
        (
            "two_names_for_a_table",
            Directions::sqlite(),
            "--table items=a --table items=b",
            &["--table"],
        ),
        ("lookback_under_a_second", Directions::sqlite(), "--lookback 500ms", &["--lookback"]),
        ("adopt_without_deletes", Directions::sqlite(), "--adopt", &["--deletes"]),
    ] {
        suite.story(name, directions, move |link| {
            create_items(link.source, 1);
            link.with(options).assert_stops(Status::Usage, words);
        });
    }
    suite.story("malformed_options", Directions::sqlite(), malformed_options);
    suite.story("malformed_urls", Directions::sqlite(), malformed_urls);
    suite.trial("help_lists_every_option", &[], help_lists_every_option);
}

fn malformed_options(link: Link) {
    create_items(link.source, 1);
    for options in [
        "--deletes maybe",
        "--audit-every soon",
        "--max-deletes many",
        "--jobs 0",
        "--no-such-option",
    ] {
        let outcome = link.leaving_target_unchanged(|| link.with(options).run("sync"));
        outcome.assert_status(Status::Usage);
        assert!(options.split(' ').any(|word| outcome.stderr.contains(word)), "{outcome}");
    }
}

/// None of these gets as far as a connection.
fn malformed_urls(link: Link) {
    create_items(link.source, 1);
    let (source, target) = (link.source.reader_url(), link.target.url());
    for (url, words) in [
        ("oracle://app:Zq7x@127.0.0.1/shop", &["oracle"][..]),
        ("postgres://app:Zq7x@127.0.0.1:port/shop", &[]),
        ("mysql://app:Zq7x/d#e%fKx9w@127.0.0.1:port/shop", &[]),
        ("mssql://app:Zq7x@127.0.0.1:port/shop", &[]),
        ("no URL at all", &[]),
        ("env:ROWTIDE_TEST_UNSET", &["ROWTIDE_TEST_UNSET"]),
    ] {
        link.leaving_target_unchanged(|| rowtide(&["sync", url, &target]))
            .assert_error(Status::Usage, words);
        rowtide(&["sync", &source, url]).assert_error(Status::Usage, words);
    }
}

fn help_lists_every_option() {
    let help = rowtide(&["sync", "--help"]);
    help.assert_status(Status::Done);
    let options = "table exclude-table cursor lookback deletes audit-every compare-every full \
                   adopt replace-source max-deletes jobs dry-run json columns exclude-column set names \
                   target-schema type key where lossy bad-rows config";
    for option in options.split(' ') {
        assert!(help.stdout.contains(&format!("--{option}")), "no --{option} in the help: {help}");
    }
}
