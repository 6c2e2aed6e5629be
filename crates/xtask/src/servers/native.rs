//! Runs a server from installed packages, as an unprivileged process.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fs_err as fs;
use fs_err::os::unix::fs::OpenOptionsExt;

use super::account::Account;
use super::engine::Engine;
use super::{Login, Settings, daemon, restart};
use crate::command::Run;
use crate::packages::Programs;
use crate::{home, interrupt};

const PATIENCE: Duration = Duration::from_secs(120);

/// What an engine needs to know in order to set one server up.
pub struct Instance<'a> {
    pub programs: &'a Programs,
    pub login: &'a Login,
    pub skip_fsync: bool,
    pub tls: Option<TlsFiles>,
    directory: &'a Path,
    /// The only part of the directory that the server can write to, and closed to other users.
    private: PathBuf,
    account: Account,
}

/// PEM files that the server can read.
pub struct TlsFiles {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl<'a> Instance<'a> {
    /// Prepares an empty directory for a server.
    pub(super) fn create(
        directory: &'a Path,
        programs: &'a Programs,
        login: &'a Login,
        settings: Settings,
    ) -> Result<Self> {
        let account = Account::for_servers()?;
        let private = directory.join("private");
        std::fs::DirBuilder::new().mode(0o700).create(&private)?;
        account.give(&private)?;

        let skip_fsync = settings.skip_fsync;
        let mut instance =
            Self { programs, login, skip_fsync, tls: None, directory, private, account };
        instance.check_access()?;
        if let Some(tls) = settings.tls {
            instance.tls = Some(TlsFiles {
                authority: instance.write("ca.pem", &tls.authority)?,
                certificate: instance.write("certificate.pem", &tls.certificate)?,
                key: instance.write("key.pem", &tls.key)?,
            });
        }
        Ok(instance)
    }

    /// Creates the server's data, starts it, and waits until the superuser can log in.
    pub(super) fn start(&self, engine: &dyn Engine) -> Result<()> {
        engine.initialize(self)?;
        let server = engine.server(self)?;
        let probe = engine.client(self.programs, self.login, None, "SELECT 1")?;
        restart::record(self.directory, [&server, &probe])?;
        launch(self.directory, server, probe)
    }

    /// The data directory, which the engine creates.
    pub fn data(&self) -> PathBuf {
        self.private.join("data")
    }

    /// Writes a file that only the server can read.
    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.private.join(name);
        let mut file =
            fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
        file.write_all(text.as_bytes())?;
        self.account.give(&path)?;
        Ok(path)
    }

    /// One of the server's programs, to be run as its user.
    pub fn command(&self, program: &str) -> Result<Command> {
        let mut command = self.programs.command(program)?;
        command.current_dir(&self.private).env("HOME", &self.private).env("TMPDIR", &self.private);
        // The same on every machine, and the same as in the Docker images.
        command.env("TZ", "UTC");
        self.account.assume(&mut command);
        Ok(command)
    }

    /// Explains up front what would otherwise be a bare "permission denied".
    fn check_access(&self) -> Result<()> {
        let mut probe = Command::new("/bin/sh");
        self.account.assume(probe.args(["-c", ":"]).current_dir(&self.private));
        probe.capture().map(drop).with_context(|| {
            format!(
                "the servers' user cannot enter {}; name a directory that it can reach in {}",
                self.private.display(),
                home::VARIABLE
            )
        })
    }
}

/// Starts a server, and waits until `probe` succeeds.
pub(super) fn launch(directory: &Path, server: Command, mut probe: Command) -> Result<()> {
    daemon::spawn(directory, server)?;
    let deadline = Instant::now() + PATIENCE;
    while let Err(refusal) = probe.capture() {
        interrupt::check()?;
        if !daemon::is_running(directory)? || Instant::now() > deadline {
            bail!("{refusal}\nThe server's log:\n{}", daemon::log(directory)?);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}
