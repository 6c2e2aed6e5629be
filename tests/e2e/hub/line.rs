//! The line between a remote and its hub: a proxy for plain HTTP that halts at one point of one call.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// How much of a call passes before the halt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Point {
    Nothing,
    HalfTheRequest,
    /// The hub has answered.
    TheRequest,
    HalfTheResponse,
}

pub struct Line {
    pub url: String,
    calls: Arc<Mutex<Vec<String>>>,
    answered: Arc<AtomicUsize>,
    halts: Receiver<Sender<()>>,
}

/// While it is held, nothing passes. Dropping it cuts the connection.
pub struct Halt(Sender<()>);

impl Halt {
    pub fn go_on(self) {
        self.0.send(()).expect("a waiting line");
    }
}

#[derive(Clone)]
struct Cue {
    call: &'static str,
    /// How many such calls pass first.
    after: usize,
    point: Point,
    calls: Arc<Mutex<Vec<String>>>,
    answered: Arc<AtomicUsize>,
    halts: Sender<Sender<()>>,
}

impl Line {
    pub fn to(hub: &str, call: &'static str, after: usize, point: Point) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port on loopback");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let (hub, (sender, halts)) =
            (hub.trim_start_matches("http://").to_owned(), mpsc::channel());
        let cue = Cue {
            call,
            after,
            point,
            calls: Arc::default(),
            answered: Arc::default(),
            halts: sender,
        };
        let (calls, answered) = (cue.calls.clone(), cue.answered.clone());
        thread::spawn(move || {
            for remote in listener.incoming().flatten() {
                let (cue, hub) = (cue.clone(), hub.clone());
                thread::spawn(move || cue.relay(remote, TcpStream::connect(hub)?));
            }
        });
        Self { url, calls, answered, halts }
    }

    pub fn halt(&self) -> Halt {
        Halt(self.halts.recv_timeout(Duration::from_secs(120)).expect("the call"))
    }

    /// The bytes that the hub has sent since this was last asked.
    pub fn answered(&self) -> usize {
        self.answered.swap(0, Relaxed)
    }

    /// How often the call has been made.
    pub fn count(&self, call: &str) -> usize {
        self.calls.lock().expect("a lock").iter().filter(|it| *it == call).count()
    }
}

impl Cue {
    fn relay(&self, remote: TcpStream, hub: TcpStream) -> io::Result<()> {
        let mut ends = [remote, hub].map(BufReader::new);
        loop {
            let (request, head) = message(&mut ends[0])?;
            let line = String::from_utf8_lossy(&request[..head]);
            let call = line.split([' ', '/']).nth(3).unwrap_or_default().to_owned();
            let is_cued = {
                let mut calls = self.calls.lock().expect("a lock");
                calls.push(call.clone());
                call == self.call
                    && calls.iter().filter(|it| **it == call).count() == self.after + 1
            };
            let points = |points: [Point; 2]| points.map(|it| is_cued && it == self.point);
            self.pass(
                &request,
                head,
                ends[1].get_mut(),
                points([Point::Nothing, Point::HalfTheRequest]),
            )?;
            let (response, head) = message(&mut ends[1])?;
            self.answered.fetch_add(response.len(), Relaxed);
            self.pass(
                &response,
                head,
                ends[0].get_mut(),
                points([Point::TheRequest, Point::HalfTheResponse]),
            )?;
        }
    }

    /// Sends a message, and halts before it or in the middle of its body.
    fn pass(
        &self,
        bytes: &[u8],
        head: usize,
        to: &mut TcpStream,
        halts: [bool; 2],
    ) -> io::Result<()> {
        let parts = bytes.split_at(head.midpoint(bytes.len()));
        for (part, is_halted) in [parts.0, parts.1].into_iter().zip(halts) {
            if is_halted {
                let (sender, word) = mpsc::channel();
                self.halts.send(sender).map_err(io::Error::other)?;
                word.recv().map_err(io::Error::other)?;
            }
            to.set_nodelay(true).and_then(|()| to.write_all(part))?;
        }
        Ok(())
    }
}

/// A request or a response, and the length of its head.
fn message(from: &mut BufReader<TcpStream>) -> io::Result<(Vec<u8>, usize)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if from.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = head.lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
    let mut bytes = head.clone().into_bytes();
    from.take(length.unwrap_or_default()).read_to_end(&mut bytes)?;
    Ok((bytes, head.len()))
}
