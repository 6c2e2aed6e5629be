//! A TCP proxy on loopback that delays its traffic as a network would, and counts it.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// Listens until it is dropped.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    bytes: AtomicUsize,
    is_closed: AtomicBool,
}

impl Proxy {
    /// Each direction takes half of `round_trip`, and opening a connection all of it.
    pub fn start(server: u16, round_trip: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let proxy = Self { address: listener.local_addr()?, shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            let clients = listener.incoming().flatten();
            for client in clients.take_while(|_| !shared.is_closed.load(Relaxed)) {
                let shared = shared.clone();
                thread::spawn(move || -> io::Result<()> {
                    thread::sleep(round_trip);
                    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, server))?;
                    carry(
                        client.try_clone()?,
                        server.try_clone()?,
                        round_trip / 2,
                        shared.clone(),
                    )?;
                    carry(server, client, round_trip / 2, shared)
                });
            }
        });
        Ok(proxy)
    }

    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// In both directions.
    pub fn bytes(&self) -> usize {
        self.shared.bytes.load(Relaxed)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Relaxed);
        // This wakes the listener.
        let _ = TcpStream::connect(self.address);
    }
}

/// Reading goes on while earlier bytes are on their way, so the delay does not limit the rate.
fn carry(
    mut from: TcpStream,
    mut to: TcpStream,
    delay: Duration,
    shared: Arc<Shared>,
) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, on_the_way) = mpsc::sync_channel::<(Instant, Vec<u8>)>(256);
    thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            shared.bytes.fetch_add(length, Relaxed);
            if sender.send((Instant::now() + delay, buffer[..length].into())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        let _ = on_the_way.iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_arrive_late_and_are_counted_both_ways() {
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let round_trip = Duration::from_millis(20);
        let proxy = Proxy::start(server.local_addr().unwrap().port(), round_trip).unwrap();
        let (began, mut client) = (Instant::now(), TcpStream::connect(proxy.address).unwrap());
        client.write_all(b"ask").unwrap();
        let (mut served, mut answer) = (server.accept().unwrap().0, String::new());
        served.read_exact(&mut [0; 3]).unwrap();
        served.write_all(b"answer").unwrap();
        drop(served);
        client.read_to_string(&mut answer).unwrap();
        assert_eq!((&*answer, proxy.bytes()), ("answer", 9));
        assert!(began.elapsed() >= 2 * round_trip);
    }
}
