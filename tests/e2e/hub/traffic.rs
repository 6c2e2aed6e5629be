//! How much a sync takes from the line.

use rowtide_tests::{Directions, Engine, Suite};

use super::line::{Line, Point};
use super::{Laptop, Office, story};

pub fn register(suite: &mut Suite) {
    let directions = Directions::toward(Engine::Postgres).sources(|it| it != Engine::Mariadb);
    story(suite, "an_unchanged_table_is_not_listed", directions, an_unchanged_table_is_not_listed);
}

fn an_unchanged_table_is_not_listed(office: &Office, laptop: &Laptop) {
    let line = Line::to(&office.url, "none", 0, Point::Nothing);
    let laptop = laptop.through(&line.url);
    let id = |n: u32| 10 + n.wrapping_mul(0x9e37_79b9) / 4;
    office.database.fill("orders", 1..=4000, |n| format!("{}, 17, 'x', 0", id(n)));
    laptop.sync().assert_changed(4000, 0);
    // Until the server's older transactions have ended, the cursor reads those rows again.
    rowtide_tests::wait_until("a sync that lists no key", || {
        line.answered();
        laptop.sync().assert_changed(0, 0);
        line.answered() < 8000
    });

    office.database.execute(&format!("DELETE FROM orders WHERE id = {}", id(5)));
    laptop.sync().assert_changed(0, 1);
    assert!(line.answered() > 12_000, "the keys were not listed");
    office.database.execute(&format!("UPDATE orders SET tech = 18 WHERE id = {}", id(6)));
    laptop.sync().assert_changed(0, 1);
}
