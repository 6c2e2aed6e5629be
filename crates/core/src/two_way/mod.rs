//! Two-way sync of rows that both sides edit.
//!
//! The local side keeps a *baseline*: each row as it was last synced. Its edits are the difference from
//! that. It uploads them to a [`Central`], which merges them column by column, and then downloads
//! whatever central has that the baseline lacks. To read the algorithm, start at `local/mod.rs`.

mod central;
mod consolidated;
mod found;
mod local;
mod merge;
mod message;
mod moves;
mod obstacles;
mod options;
mod publishing;
mod report;
mod sheet;
mod triggers;
mod writing;

use std::sync::Arc;

pub use central::{
    Answer, Ask, Central, Depth, Download, Field, History, Layout, Mark, Marks, Parcel,
    Publication, Receipt, Request, Tally, Upload,
};
pub use consolidated::{
    Article, Cells, Consolidated, Event, KeptConflict, Outcome, Script, Terms, conflicts, dismiss,
    histories, is_built_in, restore,
};
pub(crate) use local::{forget, is_local_side};
pub use merge::{Conflict, Resolution, Resolver};
pub use message::Message;
pub use options::{ONE_WAY_ONLY, OnConflict, TrustOffset, TwoWayOptions};
pub use publishing::{Direction, Leaving, PublishOptions};
pub use report::{TwoWayReport, TwoWayTable};
pub use sheet::Sheet;

pub use crate::spool::{Scratch, Spool};
pub use crate::sync::Total;

use crate::driver::Target;
use crate::link::Listener;
use crate::{Drivers, Location, Options, Progress, Result};

/// A local database and its central.
#[derive(Clone)]
pub struct TwoWay {
    local: Arc<dyn Target>,
    central: Arc<dyn Central>,
    options: Options,
    two_way: TwoWayOptions,
    progress: Arc<Listener>,
}

impl TwoWay {
    /// Connects to both databases, given as URLs. It changes nothing.
    pub async fn open(
        drivers: &Drivers,
        local: &str,
        central: &str,
        options: Options,
        two_way: TwoWayOptions,
    ) -> Result<Self> {
        let open = async {
            let location: Location = local.parse()?;
            drivers.find(&location)?.open_target(&location).await
        };
        let (local, central) =
            futures::join!(open, Consolidated::open(drivers, central, options.clone()));
        let central = Arc::new(central?.on_conflict(two_way.on_conflict.clone()));
        Self::new(local.map_err(|e| e.at("local"))?, central, &options, two_way)
    }

    /// Joins an open database to any central. That decides which tables, columns and rows are synced,
    /// and how conflicts end. Of the options, those count here that name and check the local tables.
    pub fn new(
        local: Arc<dyn Target>,
        central: Arc<dyn Central>,
        options: &Options,
        two_way: TwoWayOptions,
    ) -> Result<Self> {
        two_way.validate()?;
        options::refuse_one_way(options)?;
        let options = options::for_local(options);
        Ok(Self { local, central, options, two_way, progress: Arc::new(|_, _| {}) })
    }

    /// Has `listener` told of the progress of each table, by its name at central.
    #[must_use]
    pub fn on_progress(self, listener: impl Fn(&str, Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(listener), ..self }
    }

    /// Uploads the local edits, and then downloads central's. It creates the tables that the local side
    /// lacks.
    ///
    /// An error means that no row is known to have changed. Any later failure is in the report. Dropping
    /// the future stops the run and loses nothing.
    pub async fn sync(&self) -> Result<TwoWayReport> {
        local::run(self).await
    }
}
