//! A set of servers that lasts for one command.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;

use super::engine::Engine;
use super::{Server, Settings};
use crate::home::Home;

/// The file that a set's owner keeps locked for as long as it lives.
const OWNER: &str = "owner.lock";

/// Servers that are stopped, and their data deleted, when this is dropped.
pub struct TemporarySet {
    servers: Vec<Server>,
    directory: PathBuf,
    _owner: fs::File,
}

impl TemporarySet {
    /// Starts a server of each engine.
    pub fn start(home: &Home, engines: &[&'static dyn Engine], settings: Settings) -> Result<Self> {
        let mut set = Self::create(home)?;
        set.servers = super::start(home, &set.directory, engines, settings)?;
        Ok(set)
    }

    /// The servers, in the order of their engines.
    pub fn servers(&self) -> &[Server] {
        &self.servers
    }

    /// A place for other files that should go when the servers do.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    fn create(home: &Home) -> Result<Self> {
        // Without this, another xtask could take our directory for abandoned before we lock it.
        let _lock = home.lock("temporary")?;
        let sets = home.directory("temporary")?;
        remove_abandoned(&sets)?;

        let directory = tempfile::Builder::new().prefix("set-").tempdir_in(sets)?.keep();
        let owner = fs::File::create(directory.join(OWNER))?;
        owner.file().lock()?;
        Ok(Self { servers: Vec::new(), directory, _owner: owner })
    }
}

impl Drop for TemporarySet {
    fn drop(&mut self) {
        if let Err(error) = super::remove_set(&self.directory) {
            eprintln!("warning: cannot remove {}: {error:#}", self.directory.display());
        }
    }
}

/// Removes the sets whose owners were killed before they could.
fn remove_abandoned(sets: &Path) -> Result<()> {
    for set in fs::read_dir(sets)? {
        let set = set?.path();
        if fs::File::open(set.join(OWNER)).is_ok_and(|owner| owner.file().try_lock().is_ok()) {
            eprintln!("Removing the abandoned servers in {}", set.display());
            super::remove_set(&set)?;
        }
    }
    Ok(())
}
