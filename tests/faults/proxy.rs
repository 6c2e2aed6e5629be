//! A TCP proxy on loopback, which halts its traffic on a cue and can then cut or stall it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

/// What each driver's request for its lock on the target contains.
const LOCK_REQUESTS: [&str; 3] = ["pg_try_advisory_lock", "GET_LOCK", "sp_getapplock"];

/// The most packets that it takes to log in and set a session up.
const LOGIN_PACKETS: u32 = 40;

/// Where the traffic halts. A packet is whatever one read from a socket returns.
#[derive(Clone, Copy, Debug)]
pub enum Cue {
    /// After this many packets, in either direction. An odd count lets half of the next one pass.
    Packet(u32),
    /// When the server has answered a request with this text, and the client does not know yet.
    /// That many earlier ones are let through. The traffic must not be encrypted.
    Reply(&'static str, u32),
}

/// Listens until it is dropped, which closes all its connections.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    resumed: Condvar,
}

#[derive(Default)]
struct State {
    lines: Vec<Line>,
    cue: Option<Cue>,
    packets: u32,
    /// The line on which the cue came.
    caught: Option<usize>,
    /// The line that last asked for the lock.
    lock_holder: Option<usize>,
    is_halted: bool,
    /// Whether every line is stalled, those to come included.
    is_dark: bool,
    is_closed: bool,
}

/// A connection from the client, and the one to the server that goes with it.
struct Line {
    client: TcpStream,
    server: TcpStream,
    flow: Flow,
    is_cued: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Open,
    /// Nothing passes until either end closes.
    Stalled,
    /// The client's half is closed, and the server does not know.
    Stranded,
}

impl Proxy {
    pub fn start(server: Vec<SocketAddr>, cue: Option<Cue>) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a port on loopback");
        let address = listener.local_addr().expect("the proxy's address");
        let shared = Arc::new(Shared::default());
        shared.state().cue = cue;
        let proxy = Self { address, shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.state().is_closed) {
                // While the server is down, the client's connection just closes.
                let _ = TcpStream::connect(&*server).and_then(|server| shared.join(client, server));
            }
        });
        proxy
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    pub fn packets(&self) -> u32 {
        self.shared.state().packets
    }

    /// Whether the cue has come. Nothing passes from then until [`Self::resume`].
    pub fn has_caught(&self) -> bool {
        self.shared.state().caught.is_some()
    }

    /// Whether the traffic is halted while the first connection may still be being set up.
    pub fn has_caught_the_first_login(&self) -> bool {
        let state = self.shared.state();
        state.lines.len() == 1 && state.packets <= LOGIN_PACKETS
    }

    pub fn resume(&self) {
        self.shared.state().is_halted = false;
        self.shared.resumed.notify_all();
    }

    /// Closes the connection on which the cue came.
    pub fn cut(&self) {
        self.shared.state().caught_line().close();
    }

    pub fn cut_all(&self) {
        self.shared.state().lines.iter().for_each(Line::close);
    }

    /// Closes the connection that asked for the lock, and returns whether there is one.
    pub fn cut_lock_holder(&self) -> bool {
        let state = self.shared.state();
        state.lock_holder.map(|at| state.lines[at].close()).is_some()
    }

    /// Closes the client's half of the connection on which the cue came, until [`Self::cut`].
    pub fn strand(&self) {
        let mut state = self.shared.state();
        let line = state.caught_line();
        line.flow = Flow::Stranded;
        let _ = line.client.shutdown(Shutdown::Both);
    }

    /// Swallows the traffic of the connection on which the cue came.
    pub fn stall(&self) {
        self.shared.state().caught_line().flow = Flow::Stalled;
    }

    /// Swallows all traffic, that of new connections too.
    pub fn stall_all(&self) {
        self.shared.state().is_dark = true;
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.state().is_closed = true;
        self.cut_all();
        self.resume();
        // This wakes the listener, which then sees that it is closed.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no thread of the proxy panics")
    }

    fn join(self: &Arc<Self>, client: TcpStream, server: TcpStream) -> std::io::Result<()> {
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let up = (client.try_clone()?, server.try_clone()?, true);
        let down = (server.try_clone()?, client.try_clone()?, false);
        let mut state = self.state();
        if !state.is_closed {
            let at = state.lines.len();
            state.lines.push(Line { client, server, flow: Flow::Open, is_cued: false });
            for (from, to, is_request) in [up, down] {
                let shared = self.clone();
                thread::spawn(move || shared.pump(at, from, to, is_request));
            }
        }
        Ok(())
    }

    /// Carries one direction of a line to its end.
    fn pump(&self, at: usize, mut from: TcpStream, mut to: TcpStream, is_request: bool) {
        let mut buffer = vec![0; 16 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let packet = &buffer[..length];
            let (early, rest) = packet.split_at(self.state().note(at, packet, is_request));
            if to.write_all(early).is_err() || (self.admits(at) && to.write_all(rest).is_err()) {
                break;
            }
        }
        let line = &self.state().lines[at];
        if line.flow != Flow::Stranded {
            line.close();
        }
    }

    /// Waits out a halt, and returns whether the line still carries anything.
    fn admits(&self, at: usize) -> bool {
        let state = self.resumed.wait_while(self.state(), |state| state.is_halted);
        state.is_ok_and(|state| !state.is_dark && state.lines[at].flow == Flow::Open)
    }
}

impl State {
    /// Counts a packet and halts if it is the cue. Returns how many of its bytes pass beforehand.
    fn note(&mut self, at: usize, packet: &[u8], is_request: bool) -> usize {
        let earlier = self.packets;
        self.packets += 1;
        if is_request && LOCK_REQUESTS.iter().any(|request| mentions(packet, request)) {
            self.lock_holder = Some(at);
        }
        let early = match &mut self.cue {
            Some(Cue::Packet(count)) if *count == earlier => {
                if earlier.is_multiple_of(2) {
                    0
                } else {
                    packet.len() / 2
                }
            }
            Some(Cue::Reply(..)) if !is_request && self.lines[at].is_cued => 0,
            Some(Cue::Reply(text, skipped)) if is_request && mentions(packet, text) => {
                self.lines[at].is_cued = *skipped == 0;
                *skipped = skipped.saturating_sub(1);
                return 0;
            }
            _ => return 0,
        };
        (self.cue, self.caught, self.is_halted) = (None, Some(at), !self.is_closed);
        early
    }

    fn caught_line(&mut self) -> &mut Line {
        &mut self.lines[self.caught.expect("the cue has come")]
    }
}

impl Line {
    fn close(&self) {
        // Either half may be closed already.
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }
}

/// Whether a packet holds some ASCII text, as such or in SQL Server's UTF-16.
fn mentions(packet: &[u8], text: &str) -> bool {
    let packet = String::from_utf8_lossy(packet);
    packet.contains(text)
        || packet.contains(&text.chars().flat_map(|c| [c, '\0']).collect::<String>())
}
