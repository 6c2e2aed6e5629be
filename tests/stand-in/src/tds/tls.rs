//! The server's certificate, and the TLS handshake that travels inside PRELOGIN packets.

use std::io;
use std::sync::Arc;

use anyhow::Result;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection};

use super::packet::{PRELOGIN, Wire};

/// Without an `identity` it signs a certificate of its own, as SQL Server does.
pub fn configure(identity: Option<String>) -> Result<Arc<ServerConfig>> {
    let pem = match identity {
        Some(pem) => pem,
        None => {
            let made = rcgen::generate_simple_self_signed(["self-signed.invalid".to_owned()])?;
            made.cert.pem() + &made.signing_key.serialize_pem()
        }
    };
    let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>()?;
    #[allow(deprecated, reason = "ring builds with a C compiler alone")]
    let provider = rustls::crypto::ring::default_provider();
    // TLS 1.3 came with TDS 8.
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS12])?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(pem.as_bytes())?)?;
    Ok(config.into())
}

pub(super) fn shake_hands(wire: &mut Wire, config: &Arc<ServerConfig>) -> io::Result<()> {
    let mut tls = ServerConnection::new(config.clone()).map_err(io::Error::other)?;
    while tls.is_handshaking() {
        let message = wire.expect(PRELOGIN)?;
        let mut unread = message.as_slice();
        while !unread.is_empty() {
            tls.read_tls(&mut unread)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
        let mut answer = Vec::new();
        while tls.wants_write() {
            tls.write_tls(&mut answer)?;
        }
        wire.send(PRELOGIN, &answer, true)?;
    }
    wire.tls = Some(tls);
    Ok(())
}
