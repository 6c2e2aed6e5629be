//! The start of a connection: PRELOGIN, TLS if the client wants it, and LOGIN7.

use std::io;
use std::sync::Arc;

use rustls::ServerConfig;

use super::packet::{Fields, LOGIN, PRELOGIN, REPLY, Wire, malformed, utf16};
use super::tls;

const ENCRYPTION_OPTION: u8 = 1;
const ENCRYPT_LOGIN_ONLY: u8 = 0;
const ENCRYPT_ALL: u8 = 1;
const ENCRYPT_NOTHING: u8 = 2;

/// Who the client says it is, and what it asks for.
pub struct Login {
    pub user: String,
    pub password: String,
    pub program: String,
    pub database: String,
}

pub fn greet(wire: &mut Wire, config: &Arc<ServerConfig>) -> io::Result<Login> {
    let encryption = match wanted_encryption(&wire.expect(PRELOGIN)?).ok_or_else(malformed)? {
        wanted @ (ENCRYPT_LOGIN_ONLY | ENCRYPT_NOTHING) => wanted,
        _ => ENCRYPT_ALL,
    };
    // Where to find the version and the encryption, the end of that list, and then the two.
    let options = [0, 0, 11, 0, 6, ENCRYPTION_OPTION, 0, 17, 0, 1, 0xff];
    wire.send(REPLY, &[&options[..], &[16, 0, 0, 0, 0, 0, encryption]].concat(), true)?;
    if encryption != ENCRYPT_NOTHING {
        tls::shake_hands(wire, config)?;
    }
    let message = wire.expect(LOGIN)?;
    if encryption == ENCRYPT_LOGIN_ONLY {
        wire.tls = None;
    }

    let field = |at: usize| {
        let mut place = Fields(message.get(at..).ok_or_else(malformed)?);
        let (start, length) = (place.number(2)?, place.number(2)?);
        message.get(start..start + length * 2).ok_or_else(malformed)
    };
    let password: Vec<_> = field(44)?.iter().map(|byte| (byte ^ 0xa5).rotate_left(4)).collect();
    Ok(Login {
        user: utf16(field(40)?),
        password: utf16(&password),
        program: utf16(field(48)?),
        database: utf16(field(68)?),
    })
}

fn wanted_encryption(prelogin: &[u8]) -> Option<u8> {
    let mut options = prelogin.chunks_exact(5).take_while(|option| option[0] != 0xff);
    let option = options.find(|option| option[0] == ENCRYPTION_OPTION)?;
    prelogin.get(usize::from(u16::from_be_bytes([option[1], option[2]]))).copied()
}
