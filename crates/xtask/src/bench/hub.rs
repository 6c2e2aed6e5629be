//! Times remotes that hold SQLite, and sync over TLS with a hub in front of the source.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use fs_err as fs;
use tempfile::TempDir;
use wait4::Wait4;

use super::changes::Changes;
use super::measure::{Cost, measure};
use super::rowtide::{Rowtide, summarised};
use super::shape::{COUNTER, KEY, NAME};
use super::trial::{Results, Trial};
use super::workload::Goal;
use crate::command::Run;
use crate::servers::tls::Certificates;

const DOWNLOAD_GOAL: Goal = Goal::TimesAsLong(2.0);
const REMOTES: u32 = 500;
/// They share the server's cores, which real remotes would not.
const AT_ONCE: u32 = 50;
const CHANGES: u32 = 100;

/// A running server, and the folder of its remotes.
struct Hub<'a> {
    rowtide: &'a Rowtide,
    database: String,
    publication: &'static str,
    folder: TempDir,
    /// Until it is stopped.
    server: Option<Child>,
    began: Instant,
    url: String,
}

impl<'a> Hub<'a> {
    fn start(trial: &Trial<'a>, options: &[&str]) -> Result<Self> {
        let rowtide = &trial.bench.rowtide;
        let (database, publication, folder) =
            (trial.source.url(), trial.workload.name, TempDir::new()?);
        let publish = ["hub", "publish", &database, "--publication", publication, "--table", NAME];
        rowtide.with(&publish).args(options).capture()?;
        let Certificates { authority, certificate, key } = Certificates::for_localhost()?;
        fs::write(folder.path().join("ca.pem"), authority)?;
        fs::write(folder.path().join("hub.pem"), certificate + &key)?;

        let mut serve = rowtide.with(&["hub", "serve", &database, "--listen", "127.0.0.1:0"]);
        serve.args(["--tls-cert", "hub.pem", "--tls-key", "hub.pem"]).current_dir(&folder);
        let (mut server, began) = (serve.stderr(Stdio::piped()).spawn()?, Instant::now());
        let mut log = BufReader::new(server.stderr.take().context("no pipe")?).lines();
        let first = log.next().context("the hub said nothing")??;
        let (_, port) = first.split_once("127.0.0.1:").with_context(|| first.clone())?;
        thread::spawn(|| log.map_while(Result::ok).for_each(|line| eprintln!("hub: {line}")));
        let url = format!("https://localhost:{port}");
        Ok(Self { rowtide, database, publication, folder, server: Some(server), began, url })
    }

    fn add(&self, remote: &str, settings: &[String]) -> Result<()> {
        let name = format!("{}-{remote}", self.publication);
        let mut add = self.rowtide.with(&["hub", "add-remote", &self.database, &name]);
        add.args(["--publication", self.publication])
            .args(settings.iter().map(|it| format!("--set={it}")));
        Ok(fs::write(self.folder.path().join(format!("{remote}.token")), add.capture()?)?)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.rowtide.with(arguments);
        command.current_dir(&self.folder);
        command
    }

    fn sync(&self, remote: &str) -> Result<(Cost, Changes)> {
        let (file, token) = (format!("sqlite:{remote}.db"), format!("{remote}.token"));
        summarised(self.command(&[
            "hub",
            "sync",
            &file,
            &self.url,
            "--json",
            "--tls-ca",
            "ca.pem",
            "--token-file",
            &token,
        ]))
    }

    fn stop(mut self) -> Result<Cost> {
        let mut server = self.server.take().context("the hub has stopped")?;
        server.kill()?;
        Ok(Cost::of(self.began, &server.wait4()?))
    }
}

impl Drop for Hub<'_> {
    fn drop(&mut self) {
        if let Some(server) = &mut self.server {
            let _ = server.kill();
        }
    }
}

impl Trial<'_> {
    /// The two ways take turns, so that a slow spell of the machine falls on both.
    pub fn first_downloads(&self) -> Result<Results> {
        let (hub, source) = (Hub::start(self, &[])?, self.source.url());
        let (mut downloads, mut direct) = (Vec::new(), Vec::new());
        for round in 0..self.bench.runs {
            let (remote, copy) = (round.to_string(), format!("sqlite:copy-{round}.db"));
            direct.push(
                self.announce("direct sync", measure(hub.command(&["sync", &source, &copy]))?.0),
            );
            hub.add(&remote, &[])?;
            downloads.push(self.announce("rowtide", hub.sync(&remote)?.0));
            for file in [copy, format!("sqlite:{remote}.db")] {
                hub.command(&["verify", &source, &file]).capture()?;
            }
        }
        Ok(Results {
            rowtide: downloads,
            against: vec![("direct sync", DOWNLOAD_GOAL, direct)],
            server: Some(("server".into(), hub.stop()?)),
            ..Results::default()
        })
    }

    /// Each remote has its own stretch of the table. The line for rowtide is that of the median sync.
    pub fn remotes(&self) -> Result<Results> {
        let share = self.source.shape.rows / REMOTES;
        ensure!(share > CHANGES, "it takes more than {} rows", REMOTES * CHANGES);
        let hub =
            Hub::start(self, &["--where", &format!("{NAME}:{KEY} > :low AND {KEY} <= :high")])?;
        for nth in 0..REMOTES {
            hub.add(
                &nth.to_string(),
                &[format!("low={}", nth * share), format!("high={}", (nth + 1) * share)],
            )?;
            hub.sync(&nth.to_string())?;
        }

        let (mut syncs, mut seconds) = (Vec::new(), 0.0);
        for _ in 0..self.bench.runs {
            let before = self.source.total()?;
            for nth in 0..REMOTES {
                let file = rusqlite::Connection::open(hub.folder.path().join(format!("{nth}.db")))?;
                file.execute_batch(&format!(
                    "UPDATE {NAME} SET {COUNTER} = {COUNTER} + 1 WHERE {KEY} IN (SELECT {KEY} FROM {NAME} LIMIT {CHANGES})"
                ))?;
            }
            self.source.settle()?;
            let (began, hub) = (Instant::now(), &hub);
            let lane = move |first| {
                let remotes = (first..REMOTES).step_by(AT_ONCE as usize);
                remotes.map(|nth| Ok(hub.sync(&nth.to_string())?.0)).collect::<Result<Vec<_>>>()
            };
            thread::scope(|scope| {
                let lanes: Vec<_> =
                    (0..AT_ONCE).map(|first| scope.spawn(move || lane(first))).collect();
                lanes.into_iter().try_for_each(|it| {
                    it.join()
                        .map_err(|_| anyhow!("a thread panicked"))?
                        .map(|costs| syncs.extend(costs))
                })
            })?;
            seconds += began.elapsed().as_secs_f64();
            let arrived = self.source.total()? - before;
            ensure!(arrived == u64::from(REMOTES * CHANGES), "{arrived} changes have arrived");
        }
        syncs.sort_by(|a, b| a.wall_seconds.total_cmp(&b.wall_seconds));
        let (rate, slow) =
            (syncs.len() as f64 / seconds, syncs[syncs.len() * 99 / 100].wall_seconds);
        let label = format!("server: {rate:.1} syncs a second, 99% within {slow:.1} s");
        Ok(Results { rowtide: syncs, server: Some((label, hub.stop()?)), ..Results::default() })
    }
}
