//! The harness of the end-to-end tests: fresh databases, the `rowtide` binary, and a suite of
//! stories.
//!
//! A story is a function of a [`Link`]. It sets up rows with the engine's own client library, runs
//! the binary, and reads the target the same way. The [`Suite`] runs it once per direction.

mod binary;
mod database;
mod direction;
mod engine;
mod link;
mod outcome;
mod process;
mod session;
mod suite;
mod time;

pub use binary::checkout;
pub use database::{Database, PASSWORD};
pub use direction::Directions;
pub use engine::{Engine, Family, Tls};
pub use link::Link;
pub use outcome::{Outcome, Report, Status};
pub use process::{Process, rowtide};
pub use session::Session;
pub use suite::{CA_VARIABLE, Need, STAND_IN_VARIABLE, Suite};
pub use time::{stamp_from_seconds_ago, wait_until};
