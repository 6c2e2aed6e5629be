//! One `rowtide sync` of the bank, which reaches each server through a proxy of its own.

use std::fs;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rowtide_tests::{Database, Outcome, Process};
use tempfile::TempDir;
use url::Url;

use crate::bank;
use crate::moment::{Moment, Pace, Side};
use crate::proxy::{Cue, Proxy};

/// How long a run may take before it counts as hung.
const HANG: Duration = Duration::from_secs(180);

/// How a run is started.
#[derive(Clone, Copy)]
pub struct Setup {
    pub moment: Option<Moment>,
    /// Turns TLS off toward the target, so that its proxy can read the requests.
    pub is_readable: bool,
    /// The seconds of the URL's parameters of these names.
    pub connect_timeout: u64,
    pub stall_timeout: u64,
    /// The offset beyond which no file can be written, as if the disk ended there.
    pub disk_bytes: Option<usize>,
    pub options: &'static [&'static str],
}

impl Default for Setup {
    /// No timeout comes to the rescue of a run that hangs, or upsets one on a slow machine.
    fn default() -> Self {
        Self {
            moment: None,
            is_readable: false,
            connect_timeout: 2 * HANG.as_secs(),
            stall_timeout: 4 * HANG.as_secs(),
            disk_bytes: None,
            options: &[],
        }
    }
}

/// A running process, killed if this is dropped.
pub struct Run {
    process: Process,
    /// By [`Side`]. SQLite has none.
    proxies: [Option<Proxy>; 2],
    /// Its `TMPDIR`.
    spool: TempDir,
    moment: Option<Moment>,
    began: Instant,
}

impl Run {
    pub fn start(source: &Database, target: &Database, setup: Setup) -> Self {
        let (source, to_source) = route(source, source.reader_url(), Side::Source, setup);
        let (target, to_target) = route(target, target.url(), Side::Target, setup);
        let arguments =
            [&["sync", &source, &target, "--json"][..], &bank::CURSOR, setup.options].concat();
        // With the signal ignored, a write beyond the limit fails instead of ending the process.
        let script = (setup.disk_bytes)
            .map(|bytes| format!(r#"trap '' XFSZ; ulimit -f {}; exec "$@""#, bytes / 512));
        let wrapper = script.as_deref().map_or(vec![], |script| vec!["sh", "-c", script, "sh"]);
        let spool = TempDir::new().expect("a directory");
        let variables = [("TMPDIR", spool.path().to_str().expect("a path in UTF-8"))];
        Self {
            process: Process::start_under(&wrapper, &arguments, &variables),
            proxies: [to_source, to_target],
            spool,
            moment: setup.moment,
            began: Instant::now(),
        }
    }

    #[track_caller]
    pub fn has_ended(&mut self) -> bool {
        let has_ended = self.process.has_ended();
        assert!(has_ended || self.began.elapsed() < HANG, "rowtide hangs");
        has_ended
    }

    /// Whether the moment of its [`Setup`] has come.
    pub fn is_due(&self) -> bool {
        match self.moment {
            Some(Moment::After(delay)) => self.began.elapsed() >= delay,
            Some(Moment::At(side, _)) => self.proxy(side).has_caught(),
            None => false,
        }
    }

    pub fn proxy(&self, side: Side) -> &Proxy {
        self.proxies[side as usize].as_ref().expect("a server on that side")
    }

    /// The proxy that has halted the run.
    pub fn halted(&self) -> &Proxy {
        self.proxies.iter().flatten().find(|proxy| proxy.has_caught()).expect("a cue that came")
    }

    /// Lets the traffic go on, if it was halted.
    pub fn resume(&self) {
        self.proxies.iter().flatten().for_each(Proxy::resume);
    }

    /// Sends a signal, unless the process has been waited for and its id may be another's.
    pub fn signal(&mut self, signal: Signal) {
        if !self.has_ended() {
            let id = Pid::from_raw(self.process.id().cast_signed());
            kill(id, signal).expect("a signal to a child");
        }
    }

    /// What it has taken so far.
    pub fn pace(&self) -> Pace {
        let packets = self.proxies.each_ref().map(|proxy| proxy.as_ref().map(Proxy::packets));
        Pace { time: self.began.elapsed(), packets }
    }

    /// Waits for the end. However that comes, no temporary file may be left.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        let outcome = self.process.finish();
        let left: Vec<_> = fs::read_dir(&self.spool).expect("the spool's directory").collect();
        assert!(left.is_empty(), "{left:?} was left behind when {outcome}");
        outcome
    }
}

/// Puts a proxy before a server, and returns the URL that leads through it.
fn route(database: &Database, url: String, side: Side, setup: Setup) -> (String, Option<Proxy>) {
    if !database.engine().is_server() {
        return (url, None);
    }
    let mut url: Url = url.parse().expect("a server's URL");
    let cue = match setup.moment {
        Some(Moment::At(cued, cue)) if cued == side => Some(cue),
        _ => None,
    };
    let server = url.socket_addrs(|| None).expect("a server's URL with its port");
    let proxy = Proxy::start(server, cue);
    url.set_host(Some("127.0.0.1")).expect("a URL with a host");
    url.set_port(Some(proxy.port())).expect("a URL with a host");

    let Setup { connect_timeout, stall_timeout, is_readable, .. } = setup;
    let timeouts = format!("connect_timeout={connect_timeout}&stall_timeout={stall_timeout}");
    let is_readable = (is_readable && side == Side::Target) || matches!(cue, Some(Cue::Reply(..)));
    let tls = is_readable.then_some(database.engine().tls().off);
    let query: Vec<_> = url.query().into_iter().chain(tls).chain([&*timeouts]).collect();
    url.set_query(Some(&query.join("&")));
    (url.into(), Some(proxy))
}
