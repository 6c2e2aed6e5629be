//! Tables that stories of several topics start from.

use rowtide_tests::{Database, Directions, Link, Suite};

pub const ITEMS: &str = "SELECT id, name FROM items";

/// Creates `items (id, name)` with the rows `1 | item 1` and so on up to `count`.
pub fn create_items(database: &Database, count: u32) {
    database.execute("CREATE TABLE items (id INTEGER PRIMARY KEY, name VARCHAR(20))");
    database.fill("items", 1..=count, |id| format!("{id}, 'item {id}'"));
}

/// Creates `items` in the source and loads it into the target.
#[track_caller]
pub fn load_items(link: Link, count: u32) {
    create_items(link.source, count);
    link.sync().assert_changed(count.into(), 0);
}

/// Who makes the target's tables, and how strict the columns under test are.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The user made them. Otherwise rowtide does, and may alter them.
    pub existing: bool,
    /// `NULL` or `NOT NULL`.
    pub nullability: &'static str,
}

impl Layout {
    /// Registers a story once for each layout.
    pub fn register(suite: &mut Suite, name: &str, story: fn(Link, Self)) {
        for (tables, existing) in [("created", false), ("existing", true)] {
            for (columns, nullability) in [("nullable", "NULL"), ("not_null", "NOT NULL")] {
                let name = format!("{name}::{tables}_{columns}");
                suite.story(&name, Directions::ring(), move |link| {
                    story(link, Self { existing, nullability })
                });
            }
        }
    }

    /// Makes the tables in the source, and in the target too if they are to exist there.
    pub fn create(self, link: Link, create: fn(&Database, nullability: &str)) {
        create(link.source, self.nullability);
        if self.existing {
            create(link.target, self.nullability);
        }
    }
}
