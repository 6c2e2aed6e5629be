//! What is particular to SQL Server. Its types are with those of the other engines.

mod companions;
mod connection_strings;
mod cursors;
mod definitions;
mod locking;
mod targets;

use rowtide_tests::{Directions, Engine, Suite};

pub fn register(suite: &mut Suite) {
    cursors::register(suite);
    locking::register(suite);
    companions::register(suite);
    definitions::register(suite);
    targets::register(suite);
    connection_strings::register(suite);
}

/// For a story in which the target's engine plays no part.
fn to_mysql() -> Directions {
    Directions::only(Engine::Mssql, Engine::Mysql)
}
