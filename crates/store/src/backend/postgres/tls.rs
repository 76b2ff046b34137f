//! The TLS settings of a connection that trusts only the authorities in `sslrootcert`.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

/// The values of `sslrootcert`, `sslcert` and `sslkey`. Each is a PEM file's path, or PEM text.
#[derive(Clone)]
pub(super) struct TlsSettings {
    pub roots: String,
    /// The client's certificate and its key.
    pub identity: Option<(String, String)>,
    /// Whether the certificate must name the host, as under `verify-full`.
    pub checks_name: bool,
}

impl TlsSettings {
    /// Reads the files, which blocks, and builds the config.
    pub fn load(&self) -> io::Result<ClientConfig> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let listed = certificates("sslrootcert", &self.roots)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { roots, listed, checks_name: self.checks_name, algorithms };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((chain, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(&read("sslkey", key)?)
            .map_err(|_| io::Error::other("`sslkey` holds no unencrypted PEM key"))?;
        builder
            .with_client_auth_cert(certificates("sslcert", chain)?, key)
            .map_err(|error| io::Error::other(format!("`sslkey` does not fit `sslcert`: {error}")))
    }
}

/// The PEM text that a parameter gives or names. No error repeats the value, which may be a key.
fn read(parameter: &str, value: &str) -> io::Result<Vec<u8>> {
    if value.trim_start().starts_with("-----BEGIN") {
        return Ok(value.into());
    }
    std::fs::read(value).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot read the file in `{parameter}`: {error}"))
    })
}

fn certificates(parameter: &str, value: &str) -> io::Result<Vec<CertificateDer<'static>>> {
    let text = read(parameter, value)?;
    let found: Result<Vec<_>, pem::Error> = CertificateDer::pem_slice_iter(&text).collect();
    let malformed = || io::Error::other(format!("`{parameter}` must hold PEM certificates"));
    found.ok().filter(|found| !found.is_empty()).ok_or_else(malformed)
}

/// Accepts the certificates that lead to `sslrootcert`, and no others.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    /// The certificates of `roots`, whole.
    listed: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (parsed, all) = (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            all,
        ) {
            // A self-signed certificate usually calls itself an authority. rustls refuses that of a
            // server, after it has checked the dates; libpq accepts it if it is in the file.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.listed.iter().any(|listed| listed == certificate) => {}
            outcome => outcome?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
