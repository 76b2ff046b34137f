//! Whom to trust over TLS, and the certificate to show.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::Verifier;
use tokio::sync::OnceCell;

use super::keys::{read_key, read_pem};
use crate::config::{ClientCertificate, RemoteEndpoint, ServerConfig, TlsVerification};
use crate::net::Cause;

/// Whom a connection trusts, and what it shows.
#[derive(Clone)]
pub(crate) struct TlsSettings {
    verify: TlsVerification,
    /// Whether the platform's roots count beside a bundle.
    is_also_public: bool,
    certificate: Option<ClientCertificate>,
}

impl Default for TlsSettings {
    fn default() -> Self {
        Self { verify: TlsVerification::Platform, is_also_public: false, certificate: None }
    }
}

impl TlsSettings {
    pub fn of(config: &ServerConfig, remote: &RemoteEndpoint) -> Self {
        let certificate = config.credentials.certificate.clone();
        Self { verify: remote.verify.clone(), is_also_public: false, certificate }
    }

    /// For the hosts that a server names, which need not share its private CA.
    pub fn also_public(self) -> Self {
        Self { is_also_public: true, ..self }
    }

    pub fn anonymous(self) -> Self {
        Self { certificate: None, ..self }
    }
}

/// Reading the platform's roots is slow and they are large, so a pool does it once.
#[derive(Default)]
pub(super) struct TlsCache {
    platform: Arc<Mutex<Option<Arc<Verifier>>>>,
    /// The usual settings share one config, and with it their TLS sessions.
    usual: OnceCell<Arc<ClientConfig>>,
}

type Unusable = Box<dyn std::error::Error + Send + Sync>;

impl TlsCache {
    /// Files are read again on each connect, so that replacing one takes effect.
    pub async fn get(&self, settings: &TlsSettings) -> Result<Arc<ClientConfig>, Cause> {
        let built = async {
            let (settings, platform) = (settings.clone(), self.platform.clone());
            let built = tokio::task::spawn_blocking(move || build(&settings, &platform)).await;
            let built = built.map_err(|_| Cause::Closed)?.map(Arc::new);
            built.map_err(|error| Cause::Misconfigured(format!("cannot set up TLS: {error}")))
        };
        match settings {
            TlsSettings { verify: TlsVerification::Platform, certificate: None, .. } => {
                self.usual.get_or_try_init(|| built).await.cloned()
            }
            _ => built.await,
        }
    }
}

fn build(
    settings: &TlsSettings,
    platform: &Mutex<Option<Arc<Verifier>>>,
) -> Result<ClientConfig, Unusable> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier: Arc<dyn ServerCertVerifier> = match &settings.verify {
        TlsVerification::Platform => match &mut *platform.lock() {
            Some(known) => known.clone(),
            unknown => unknown.insert(Arc::new(Verifier::new(provider.clone())?)).clone(),
        },
        TlsVerification::Off => Arc::new(AnyCertificate(provider.clone())),
        TlsVerification::Bundle(path) if settings.is_also_public => Arc::new(
            Verifier::new_with_extra_roots(certificates("ssl_verify", path)?, provider.clone())?,
        ),
        TlsVerification::Bundle(path) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates("ssl_verify", path)?);
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
        }
    };
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut config = match &settings.certificate {
        None => builder.with_no_client_auth(),
        Some(ClientCertificate { chain, key, passphrase }) => {
            let chain = certificates("client_cert", chain)?;
            let key = read_key(key, passphrase.as_deref())
                .map_err(|reason| format!("client_cert: {reason}"))?;
            builder.with_client_auth_cert(chain, key).map_err(|error| {
                format!("client_cert: the key does not go with the certificate ({error})")
            })?
        }
    };
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

fn certificates(setting: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, Unusable> {
    let text = read_pem(path).map_err(|reason| format!("{setting}: {reason}"))?;
    let found: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect();
    if found.is_empty() {
        return Err(format!("{setting}: {} holds no PEM certificate", path.display()).into());
    }
    Ok(found)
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
