//! Database servers on loopback, for tests and benchmarks.
//!
//! An [`engine::Engine`] says what is particular to one kind of server. It runs [`native`]ly from
//! packages, or else in [`docker`], as part of the [`standing`] set or of a [`temporary`] one.
//! SQL Server has no packages, so a set holds its [`stand_in`].

mod account;
mod daemon;
mod docker;
pub mod engine;
pub mod native;
pub mod restart;
pub mod stand_in;
pub mod standing;
pub mod temporary;
pub mod tls;

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use anyhow::{Context, Result, bail};
use fs_err as fs;

use self::engine::Engine;
use self::native::Instance;
use crate::home::Home;
use crate::packages::{Packages, Programs};

/// How a server departs from its default settings.
#[derive(Clone, Copy, Default)]
pub struct Settings<'a> {
    /// Give up surviving a power cut, for speed.
    pub skip_fsync: bool,
    /// Offer TLS with this certificate.
    pub tls: Option<&'a tls::Certificates>,
}

/// Where a server listens on 127.0.0.1, and its superuser's password.
pub struct Login {
    pub port: u16,
    pub password: String,
}

impl Login {
    /// A port that is free now, and a new password that needs no quoting in a URL or in SQL.
    fn pick() -> Result<Self> {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)?;
        Ok(Self { port, password: format!("{:032x}", u128::from_le_bytes(bytes)) })
    }
}

/// Where this machine gets a server from.
#[derive(Clone, Copy)]
pub enum Origin {
    Packages(Packages),
    Docker,
}

impl Origin {
    /// The first of the engine's origins that this machine can use.
    pub fn choose(engine: &dyn Engine) -> Result<Self> {
        if let Some(origin) = engine.origins().iter().find(|origin| origin.usable()) {
            return Ok(*origin);
        }
        let requirements: Vec<_> = engine.origins().iter().map(|o| o.requirement()).collect();
        bail!(
            "this machine has no way to install {}\n  hint: it needs {}\n  \
             note: `cargo xtask test` can also use a server of yours, named in {}",
            engine.name(),
            requirements.join(", or "),
            engine.variable()
        )
    }

    fn usable(self) -> bool {
        match self {
            Self::Packages(packages) => packages.installable(),
            Self::Docker => docker::available(),
        }
    }

    fn requirement(self) -> &'static str {
        match self {
            Self::Packages(packages) => packages.requirement(),
            Self::Docker => "a running Docker engine with `docker compose`",
        }
    }
}

/// A server that accepts logins.
pub struct Server {
    pub engine: &'static dyn Engine,
    pub login: Login,
    /// The installation that it runs from; a server in Docker has none.
    pub programs: Option<Programs>,
    /// Whether it offers the certificate of its [`Settings`].
    pub has_certificate: bool,
}

impl Server {
    /// The superuser's URL.
    pub fn url(&self) -> String {
        self.engine.url(&self.login, None)
    }
}

/// Whether the environment names a server in this variable.
pub fn is_named(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|url| !url.is_empty())
}

/// Starts a server of each engine, side by side, each in its own directory under `set`.
///
/// After a failure, the caller must [`remove`] the directories.
fn start(
    home: &Home,
    set: &Path,
    engines: &[&'static dyn Engine],
    settings: Settings,
) -> Result<Vec<Server>> {
    // A missing tool is reported before any time goes into downloads.
    let origins: Vec<_> = engines.iter().map(|e| Origin::choose(*e)).collect::<Result<_>>()?;
    let installations: Vec<_> = std::iter::zip(engines, origins)
        .map(|(engine, origin)| match origin {
            Origin::Packages(packages) => packages.install(home, engine.name()).map(Some),
            Origin::Docker => Ok(None),
        })
        .collect::<Result<_>>()?;

    std::thread::scope(|scope| {
        let starts: Vec<_> = std::iter::zip(engines, installations)
            .map(|(&engine, programs)| {
                scope.spawn(move || {
                    start_one(engine, &set.join(engine.name()), programs, settings)
                        .with_context(|| format!("cannot start {}", engine.name()))
                })
            })
            .collect();
        starts.into_iter().map(|start| start.join().expect("a start does not panic")).collect()
    })
}

fn start_one(
    engine: &'static dyn Engine,
    directory: &Path,
    programs: Option<Programs>,
    settings: Settings,
) -> Result<Server> {
    fs::create_dir(directory)?;
    let login = Login::pick()?;
    eprintln!("Starting {} on port {}", engine.name(), login.port);
    match &programs {
        Some(programs) => Instance::create(directory, programs, &login, settings)?.start(engine)?,
        None => docker::start(engine, directory, &login)?,
    }
    let has_certificate = programs.is_some() && settings.tls.is_some();
    Ok(Server { engine, login, programs, has_certificate })
}

/// Whether the server that was started in this directory still runs.
fn is_running(directory: &Path) -> Result<bool> {
    Ok(daemon::is_running(directory)? || docker::is_running(directory)?)
}

/// Stops the engine's server in `set`, if it has one, and deletes its data.
fn remove(set: &Path, engine: &dyn Engine) -> Result<()> {
    let directory = set.join(engine.name());
    if directory.exists() {
        daemon::stop(&directory, engine.stop_signal())?;
        docker::stop(&directory)?;
        fs::remove_dir_all(directory)?;
    }
    Ok(())
}

/// Stops every server of a set and deletes it. One server's failure does not spare the others.
fn remove_set(set: &Path) -> Result<()> {
    let mut outcomes = vec![stand_in::remove(set)];
    outcomes.extend(engine::ALL.iter().map(|engine| remove(set, *engine)));
    outcomes.into_iter().collect::<Result<()>>()?;
    Ok(fs::remove_dir_all(set)?)
}
