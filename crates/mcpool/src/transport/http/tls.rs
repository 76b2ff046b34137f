//! Whom to trust over TLS.

use std::collections::HashMap;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::config::Verify;
use crate::transport::Cause;

/// Whom a connection trusts.
#[derive(Clone)]
pub(crate) struct TlsSettings {
    pub verify: Verify,
}

impl Default for TlsSettings {
    fn default() -> Self {
        Self { verify: Verify::Platform }
    }
}

/// Reading the platform's roots is slow and they are large, so a pool does it once.
#[derive(Default)]
pub(crate) struct TlsCache(tokio::sync::Mutex<HashMap<Verify, Arc<ClientConfig>>>);

impl TlsCache {
    pub(super) async fn get(&self, settings: &TlsSettings) -> Result<Arc<ClientConfig>, Cause> {
        let verify = &settings.verify;
        let mut built = self.0.lock().await;
        if let Some(config) = built.get(verify) {
            return Ok(config.clone());
        }
        let wanted = verify.clone();
        let config =
            tokio::task::spawn_blocking(move || build(&wanted)).await.map_err(|_| Cause::Closed)?;
        let config = Arc::new(
            config.map_err(|error| Cause::Misconfigured(format!("cannot set up TLS: {error}")))?,
        );
        // A bundle is read again on each connect, so that replacing the file takes effect.
        if !matches!(verify, Verify::Bundle(_)) {
            built.insert(verify.clone(), config.clone());
        }
        Ok(config)
    }
}

fn build(verify: &Verify) -> Result<ClientConfig, Box<dyn std::error::Error + Send + Sync>> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let builder = match verify {
        Verify::Platform => builder.with_platform_verifier()?,
        Verify::Off => {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate(provider)))
        }
        Verify::Bundle(path) => {
            let unusable = |reason: &dyn std::fmt::Display| {
                format!("ssl_verify names {}: {reason}", path.display())
            };
            let mut roots = RootCertStore::empty();
            let certificates =
                CertificateDer::pem_file_iter(path).map_err(|error| unusable(&error))?;
            if roots.add_parsable_certificates(certificates.flatten()).0 == 0 {
                return Err(unusable(&"it holds no PEM certificate").into());
            }
            builder.with_root_certificates(roots)
        }
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// What `ssl_verify: false` asks for.
#[derive(Debug)]
struct AnyCertificate(Arc<CryptoProvider>);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.0.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.0.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
