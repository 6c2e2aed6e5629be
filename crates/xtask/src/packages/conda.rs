//! Installs conda-forge packages with whichever conda client is on `PATH`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::Programs;
use crate::command::Run;
use crate::home::Home;

/// The fastest client that this machine has.
pub fn client() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().find_map(|name| which::which(name).ok())
}

/// Gives the packages an environment of their own, since the servers' libraries conflict.
pub fn install(home: &Home, name: &str, specs: &[&str]) -> Result<Programs> {
    let prefix = home.install(&format!("{name}-conda"), &specs.join(" "), |prefix| {
        Command::new(client().context("no conda client is on PATH")?)
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"])
            .arg("--prefix")
            .arg(prefix)
            .args(specs)
            // Files are links into the cache, and the user's own may be closed to the servers.
            .env("CONDA_PKGS_DIRS", home.directory("conda-cache")?)
            .capture()
            .map(drop)
    })?;
    Ok(Programs { path: prefix.join("bin").into(), libraries: None, prefix })
}
