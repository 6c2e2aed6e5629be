//! What rowtide's SQL drivers share.
//!
//! A driver gives a [`Connection`] over its client library, a [`Dialect`] for the SQL that engines
//! spell differently, and an [`Engine`] for its catalog, types and cursors. [`Database`] turns those
//! into a source and a target.

pub mod catalog;
pub mod ddl;
pub mod login;
pub mod tracking;

mod database;
mod dialect;
mod engine;
mod lock;
mod measure;
mod pool;
mod questions;
mod read;
mod rehearsal;
mod session;
mod statement;
mod sums;
mod watch;
mod write;

pub use database::Database;
pub use dialect::{Deferral, Dialect, Quoted, Reseed, isolation_level};
pub use engine::{Connection, Engine, Query, Results, fetch_all, missing_result, unreadable};
pub use lock::{LOCK_LEASE, lock_number, session_lock};
pub use measure::measure;
pub use pool::Pool;
pub use statement::Statement;
pub use watch::{Watch, Watched};
