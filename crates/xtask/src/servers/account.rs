//! The operating-system user that servers run as, which is never root.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use nix::unistd::{User, chown, geteuid};

/// The current user, or `nobody` in place of root.
pub struct Account {
    stand_in: Option<User>,
}

impl Account {
    /// The account for servers that this process starts.
    pub fn for_servers() -> Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self { stand_in: None });
        }
        let nobody = User::from_name("nobody")?
            .context("servers must not run as root, and there is no user named nobody")?;
        Ok(Self { stand_in: Some(nobody) })
    }

    /// Makes it the owner of a file or directory.
    pub fn give(&self, path: &Path) -> Result<()> {
        if let Some(user) = &self.stand_in {
            chown(path, Some(user.uid), Some(user.gid))
                .with_context(|| format!("cannot give {} to {}", path.display(), user.name))?;
        }
        Ok(())
    }

    /// Makes a command run as this account.
    pub fn assume(&self, command: &mut Command) {
        if let Some(user) = &self.stand_in {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
    }
}
