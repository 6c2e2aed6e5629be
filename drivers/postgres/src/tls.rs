//! TLS with libpq's meaning of `sslmode`, of which tokio-postgres knows only half.

use std::sync::Arc;

use rowtide_core::keywords::keyword;
use rowtide_core::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

/// The URL's `sslmode`, `sslrootcert`, `sslcert` and `sslkey`.
pub(crate) struct Settings {
    pub mode: Option<String>,
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl Settings {
    pub fn build(&self) -> Result<(SslMode, MakeRustlsConnect)> {
        // Whoever names an authority wants it checked.
        let usual = if self.roots.is_some() { "verify-full" } else { "prefer" };
        let mode = self.mode.as_deref().unwrap_or(usual);
        let (negotiation, checks_chain) = match &*keyword(mode) {
            "disable" => (SslMode::Disable, false),
            "allow" | "prefer" => (SslMode::Prefer, false),
            "require" => (SslMode::Require, self.roots.is_some()),
            "verifyca" | "verifyfull" => (SslMode::Require, true),
            _ => {
                return Err(Error::usage(format!("the URL has an unknown sslmode \"{mode}\""))
                    .with_hint("use disable, prefer, require, verify-ca or verify-full"));
            }
        };
        #[allow(deprecated, reason = "sqlx uses ring too, and it builds with a C compiler alone")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = Verifier {
            roots: checks_chain.then(|| self.root_store()).transpose()?,
            checks_name: keyword(mode) == "verifyfull",
            algorithms: provider.signature_verification_algorithms,
        };
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|e| Error::failed(e.to_string()))?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let config = match &self.certificate {
            None => builder.with_no_client_auth(),
            Some(certificate) => {
                let path = self.key.as_ref().unwrap_or(certificate);
                let key = PrivateKeyDer::from_pem_file(path).map_err(|e| bad_file(path, e))?;
                builder
                    .with_client_auth_cert(certificates(certificate)?, key)
                    .map_err(|e| bad_file(path, e))?
            }
        };
        Ok((negotiation, MakeRustlsConnect::new(config)))
    }

    fn root_store(&self) -> Result<RootCertStore> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(match self.roots.as_deref() {
            None | Some("system") => rustls_native_certs::load_native_certs().certs,
            Some(path) => certificates(path)?,
        });
        Ok(store)
    }
}

fn certificates(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|e| bad_file(path, e))
}

fn bad_file(path: &str, cause: impl std::fmt::Display) -> Error {
    Error::usage(format!("cannot use {path}: {cause}"))
        .with_hint("name a certificate or key file in PEM format")
}

#[derive(Debug)]
struct Verifier {
    /// `None` if the connection is only to be encrypted.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
