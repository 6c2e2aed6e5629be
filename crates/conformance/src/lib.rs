//! The behaviour that rowtide relies on in a driver, as tests that need nothing but the driver.
//!
//! Run each of [`behaviours`] against a database of its own that has no tables. A behaviour that
//! the driver lacks panics with what it expected. A driver that brings its own cursor also runs
//! [`cursors::check`].
//!
//! ```no_run
//! # async fn test(driver: &dyn rowtide_core::driver::Driver, fresh: impl Fn() -> rowtide_core::Location) {
//! for behaviour in rowtide_conformance::behaviours() {
//!     behaviour.run(driver, &fresh()).await;
//! }
//! # }
//! ```

pub mod cursors;

mod bench;
mod changes;
mod reading;
mod schemas;
mod values;
mod writing;

use futures::future::BoxFuture;
use rowtide_core::Location;
use rowtide_core::driver::Driver;

use crate::bench::Bench;

/// One thing that every driver must do.
#[derive(Clone, Copy)]
pub struct Behaviour {
    /// A sentence in snake case.
    pub name: &'static str,
    test: fn(Bench) -> BoxFuture<'static, ()>,
}

impl Behaviour {
    /// Panics if the driver does not behave so on the empty database at `location`.
    pub async fn run(&self, driver: &dyn Driver, location: &Location) {
        (self.test)(Bench::open(driver, location).await).await;
    }
}

macro_rules! behaviours {
    ($($module:ident :: $name:ident),* $(,)?) => {
        vec![$(Behaviour { name: stringify!($name), test: |bench| Box::pin($module::$name(bench)) }),*]
    };
}

/// The whole suite.
pub fn behaviours() -> Vec<Behaviour> {
    behaviours![
        schemas::a_created_table_is_described_as_designed,
        schemas::names_stay_names,
        schemas::a_table_can_be_altered_and_dropped,
        values::values_come_back_from_a_load,
        values::values_come_back_as_answers,
        values::values_come_back_from_updates,
        values::values_find_their_rows_as_keys,
        reading::keys_find_just_their_rows,
        reading::conditions_hide_rows,
        reading::an_ambiguous_key_is_found,
        reading::pieces_cover_a_table_once,
        reading::a_snapshot_shows_one_instant,
        changes::digests_agree_with_the_core,
        changes::digests_of_text_agree_with_the_core,
        changes::a_cursor_reads_what_changed,
        changes::checksums_follow_the_rows_of_their_second,
        writing::only_a_commit_shows,
        writing::an_update_counts_the_rows_that_it_finds,
        writing::broken_keys_are_constraint_errors,
        writing::copies_are_deleted_by_their_exact_values,
        writing::identities_stay_ahead,
        writing::a_lock_has_one_holder,
    ]
}
