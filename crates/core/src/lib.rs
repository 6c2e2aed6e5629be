//! The sync engine of rowtide: values, schemas, cursors, the driver traits and the algorithms
//! above them. Nothing here holds SQL or knows an engine.
//!
//! To read the algorithm, start at `sync/pass.rs`.

pub mod cursor;
pub mod digest;
pub mod driver;
pub mod options;
pub mod question;
pub mod schema;
pub mod template;
pub mod track;
pub mod two_way;
pub mod value;

mod companion;
mod diff;
mod error;
mod forget;
mod link;
mod location;
mod lossy;
mod mapping;
mod names;
mod plan;
mod report;
mod spool;
mod state;
mod sync;
mod verify;

pub use error::{Error, ErrorKind, Result};
pub use forget::forget;
pub use link::{Drivers, Link};
pub use location::{Location, ServerUrl, keywords};
pub use options::{BadRows, Deletes, Every, Loss, Options};
pub use report::{
    Check, ColumnDifference, ColumnPlan, Difference, DifferenceKind, Progress, SyncPlan,
    SyncReport, TablePlan, TableReport, TableSurvey, TableVerdict, VerifyReport,
};
pub use state::{Entry, Register};
