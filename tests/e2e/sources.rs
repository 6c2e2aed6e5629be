//! Sources that offer little: no snapshots, no right to write, or no file at all.

use std::fs;

use rowtide_tests::{Directions, Family, Link, Status, Suite};

use crate::fixtures::{ITEMS, create_items};

pub fn register(suite: &mut Suite) {
    suite.story(
        "myisam",
        Directions::each_source().sources(|source| source.family() == Family::Mysql),
        myisam,
    );
    suite.story("read_only_file", Directions::sqlite(), read_only_file);
    suite.story("missing_file", Directions::each_target(), missing_file);
    suite.story("file_that_is_no_database", Directions::sqlite(), file_that_is_no_database);
}

fn myisam(link: Link) {
    link.source.execute(
        "CREATE TABLE items (id INTEGER PRIMARY KEY, name VARCHAR(20), stamp {kept_stamp})
             ENGINE = MyISAM;
         INSERT INTO items VALUES (1, 'goes', '2020-01-01'), (2, 'changes', '2020-01-01')",
    );
    assert_eq!(link.sync().table("items")["method"], "overlap");
    link.source.execute(
        "DELETE FROM items WHERE id = 1; UPDATE items SET name = 'changed';
         INSERT INTO items (id) VALUES (3)",
    );

    link.sync().assert_changed(2, 1);
    link.target.assert_rows(ITEMS, &["2 | changed", "3 | <null>"]);
    link.assert_settled();
}

/// Permissions do not bind root, so the file's bytes and its neighbours are checked as well.
fn read_only_file(link: Link) {
    create_items(link.source, 2);
    let file = link.source.file();
    let mut permissions = fs::metadata(&file).expect("the source's file").permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&file, permissions).expect("a read-only file");
    let bytes = fs::read(&file).expect("the source's bytes");

    link.sync();
    link.target.assert_rows(ITEMS, &["1 | item 1", "2 | item 2"]);
    link.assert_settled();
    assert!(fs::read(&file).expect("the source's bytes") == bytes, "the source's file changed");
    assert_eq!(file.with_file_name("").read_dir().expect("the source's directory").count(), 1);
}

fn missing_file(link: Link) {
    fs::remove_file(link.source.file()).expect("the source's file");

    link.assert_stops(Status::Failed, &["story.db"]);
    assert!(!link.source.file().exists());
}

fn file_that_is_no_database(link: Link) {
    fs::write(link.source.file(), "id,name\n1,item 1\n".repeat(20)).expect("a text file");

    link.assert_stops(Status::Failed, &["story.db"]);
}
