//! Installs programs from packages into xtask's own directory, leaving the system as it is.

mod conda;
mod debian;
pub mod python;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::home::Home;

/// Packages that together hold a server and its client.
#[derive(Clone, Copy)]
pub enum Packages {
    /// Match specifications for conda-forge.
    Conda(&'static [&'static str]),
    /// Names in the archive of this machine's Debian or Ubuntu.
    Debian(&'static [&'static str]),
}

impl Packages {
    /// Whether this machine has the tools to install them.
    pub fn installable(self) -> bool {
        match self {
            Self::Conda(_) => conda::client().is_some(),
            Self::Debian(_) => debian::available(),
        }
    }

    /// What a machine needs in order to install them.
    pub fn requirement(self) -> &'static str {
        match self {
            Self::Conda(_) => "micromamba, mamba or conda on PATH",
            Self::Debian(_) => "apt-get and dpkg-deb (Debian or Ubuntu)",
        }
    }

    /// Installs them, unless an earlier run has.
    pub fn install(self, home: &Home, name: &str) -> Result<Programs> {
        match self {
            Self::Conda(specs) => conda::install(home, name, specs),
            Self::Debian(names) => debian::install(home, name, names),
        }
        .with_context(|| format!("cannot install {name}"))
    }
}

/// The programs of one installation.
pub struct Programs {
    /// What `/usr` would be if they were installed for the whole system.
    pub prefix: PathBuf,
    /// Directories to find them in.
    path: OsString,
    /// The `LD_LIBRARY_PATH` that they need, if any.
    libraries: Option<OsString>,
}

impl Programs {
    /// A command that runs one of them, beyond the reach of variables such as `PGSSLMODE`.
    pub fn command(&self, program: &str) -> Result<Command> {
        let found = which::which_in(program, Some(&self.path), &self.prefix)
            .with_context(|| format!("{program} is missing from {}", self.prefix.display()))?;
        let mut command = Command::new(found);
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.envs(self.libraries.iter().map(|path| ("LD_LIBRARY_PATH", path)));
        Ok(command)
    }
}
