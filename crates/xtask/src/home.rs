//! The per-user directory that holds installed programs and the servers' data.
//!
//! It is outside both the checkout and `$HOME`, because root runs servers as an unprivileged user
//! who may be unable to read either.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fs_err as fs;
use nix::sys::stat::{Mode, umask};
use nix::unistd::geteuid;

/// The environment variable that moves the directory.
pub const VARIABLE: &str = "ROWTIDE_XTASK_HOME";

/// A directory that nobody but the current user can change.
pub struct Home(PathBuf);

impl Home {
    /// Opens the current user's directory, creating it on first use.
    pub fn open() -> Result<Self> {
        // The servers' user must be able to read what we install, and nobody to change it.
        umask(Mode::S_IWGRP | Mode::S_IWOTH);
        match env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
            Some(path) => Self::at(Path::new(&path)),
            None => Self::at(Path::new(&format!("/var/tmp/rowtide-{}", geteuid()))),
        }
    }

    fn at(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)?;
        // Anyone can create a name in /var/tmp before we do, and we run programs from this one.
        let found = fs::symlink_metadata(path)?;
        ensure!(
            found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0,
            "{} must be a directory that you own and that only you can write to\n  \
             hint: remove it, or name another in {VARIABLE}",
            path.display()
        );
        Ok(Self(fs::canonicalize(path)?))
    }

    /// A directory inside this one, created if it is missing.
    pub fn directory(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        fs::create_dir_all(&path)?;
        Ok(path)
    }

    /// Waits until no other xtask holds the named lock, and holds it until the file is dropped.
    pub fn lock(&self, name: &str) -> Result<fs::File> {
        let file = fs::File::create(self.directory("locks")?.join(name))?;
        file.file().lock()?;
        Ok(file)
    }

    /// The directory of an installation, which `install` fills unless it already follows `recipe`.
    pub fn install(
        &self,
        name: &str,
        recipe: &str,
        install: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let _lock = self.lock(name)?;
        let path = self.directory("programs")?.join(name);
        // Written last, so that an installation which was cut short is done again.
        let receipt = path.join(".recipe");
        if fs::read_to_string(&receipt).ok().as_deref() != Some(recipe) {
            eprintln!("Installing {name} in {}", path.display());
            if path.exists() {
                fs::remove_dir_all(&path)?;
            }
            install(&path)?;
            fs::write(receipt, recipe)?;
        }
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use anyhow::bail;

    use super::*;

    fn directory_with_mode(mode: u32) -> tempfile::TempDir {
        let directory = tempfile::tempdir().unwrap();
        fs::set_permissions(directory.path(), Permissions::from_mode(mode)).unwrap();
        directory
    }

    #[test]
    fn a_directory_that_others_can_write_to_is_refused() {
        assert!(Home::at(directory_with_mode(0o777).path()).is_err());
    }

    #[test]
    fn a_link_to_a_directory_is_refused() {
        let directory = directory_with_mode(0o755);
        let link = directory.path().join("link");
        symlink(directory.path(), &link).unwrap();
        assert!(Home::at(&link).is_err());
    }

    #[test]
    fn an_installation_is_repeated_only_after_a_failure_or_a_new_recipe() {
        let directory = directory_with_mode(0o755);
        let home = Home::at(directory.path()).unwrap();
        let installs = |recipe| {
            let mut ran = false;
            let install = |path: &Path| {
                ran = true;
                Ok(fs::create_dir(path)?)
            };
            home.install("tool", recipe, install).unwrap();
            ran
        };
        let cut_short = |path: &Path| {
            fs::create_dir(path)?;
            bail!("cut short")
        };

        assert!(home.install("tool", "1", cut_short).is_err());
        assert!(installs("1"));
        assert!(!installs("1"));
        assert!(installs("2"));
    }
}
