//! Messages cut into packets, on a socket with or without TLS.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use rustls::{ServerConnection, Stream};

pub const BATCH: u8 = 1;
pub const RPC: u8 = 3;
pub const REPLY: u8 = 4;
pub const BULK: u8 = 7;
pub const LOGIN: u8 = 16;
pub const PRELOGIN: u8 = 18;

const HEADER: usize = 8;
/// What fits in a packet of the default size.
pub const PAYLOAD: usize = 4096 - HEADER;

pub struct Wire {
    pub socket: TcpStream,
    pub tls: Option<ServerConnection>,
}

impl Wire {
    /// The kind and the bytes of the next message.
    pub fn receive(&mut self) -> io::Result<(u8, Vec<u8>)> {
        let mut message = Vec::new();
        loop {
            let mut header = [0; HEADER];
            self.read(&mut header)?;
            let length = usize::from(u16::from_be_bytes([header[2], header[3]]));
            let start = message.len();
            message.resize(start + length.checked_sub(HEADER).ok_or_else(malformed)?, 0);
            self.read(&mut message[start..])?;
            if header[1] & 1 == 1 {
                return Ok((header[0], message));
            }
        }
    }

    /// The next message, which must be of this kind.
    pub fn expect(&mut self, kind: u8) -> io::Result<Vec<u8>> {
        let (found, message) = self.receive()?;
        if found == kind { Ok(message) } else { Err(malformed()) }
    }

    /// Sends a part of a message.
    pub fn send(&mut self, kind: u8, bytes: &[u8], is_last: bool) -> io::Result<()> {
        let mut packets = Vec::with_capacity(bytes.len() + HEADER);
        let mut payloads = bytes.chunks(PAYLOAD).peekable();
        while let Some(payload) = payloads.next() {
            let [low, high, ..] = (payload.len() + HEADER).to_le_bytes();
            let ends = is_last && payloads.peek().is_none();
            packets.extend_from_slice(&[kind, ends.into(), high, low, 0, 0, 1, 0]);
            packets.extend_from_slice(payload);
        }
        match &mut self.tls {
            Some(tls) => {
                let mut stream = Stream::new(tls, &mut self.socket);
                stream.write_all(&packets).and_then(|()| stream.flush())
            }
            None => self.socket.write_all(&packets),
        }
    }

    fn read(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        match &mut self.tls {
            Some(tls) => Stream::new(tls, &mut self.socket).read_exact(bytes),
            None => self.socket.read_exact(bytes),
        }
    }
}

pub fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the client sent a malformed message")
}

/// The unread part of a message.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn take(&mut self, length: usize) -> io::Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(malformed)
    }

    pub fn byte(&mut self) -> io::Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// An unsigned little-endian number of `width` bytes.
    pub fn number(&mut self, width: usize) -> io::Result<usize> {
        Ok(self.take(width)?.iter().rev().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }

    /// Text after its length, which has `width` bytes.
    pub fn text(&mut self, width: usize) -> io::Result<String> {
        let length = self.number(width)?;
        Ok(utf16(self.take(length * 2)?))
    }
}

pub fn utf16(bytes: &[u8]) -> String {
    encoding_rs::UTF_16LE.decode_without_bom_handling(bytes).0.into_owned()
}

/// Appends the fields of a message.
pub trait Put {
    /// The low `width` bytes of a number, little-endian.
    fn number(&mut self, width: usize, number: impl TryInto<i128>);

    /// Text after its length, which has `width` bytes.
    fn text(&mut self, width: usize, text: &str);
}

impl Put for Vec<u8> {
    fn number(&mut self, width: usize, number: impl TryInto<i128>) {
        self.extend_from_slice(&number.try_into().unwrap_or(i128::MAX).to_le_bytes()[..width]);
    }

    fn text(&mut self, width: usize, text: &str) {
        self.number(width, text.encode_utf16().count());
        self.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
    }
}
