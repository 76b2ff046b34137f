//! TLS settings: which server certificates to trust, and which client certificate to present.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::ClientConfig;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls_platform_verifier::Verifier;
use tokio::sync::OnceCell;

use super::Cause;
use super::keys::{read_key, read_pem};
use super::verifiers::ConfiguredVerifier;
use crate::base::error::BoxError;
use crate::config::{ClientCertificate, RemoteEndpoint, ServerConfig, TlsVerification};

/// The certificates that a connection trusts, and the client certificate that it presents.
#[derive(Clone)]
pub(crate) struct TlsSettings {
    verify: TlsVerification,
    /// Whether the platform's roots are trusted as well as a configured bundle.
    adds_platform_roots: bool,
    certificate: Option<ClientCertificate>,
}

impl Default for TlsSettings {
    fn default() -> Self {
        Self { verify: TlsVerification::Platform, adds_platform_roots: false, certificate: None }
    }
}

impl TlsSettings {
    pub fn for_server(config: &ServerConfig, remote: &RemoteEndpoint) -> Self {
        let certificate = config.credentials.certificate.clone();
        Self { verify: remote.verify.clone(), adds_platform_roots: false, certificate }
    }

    /// Also trusts the platform's roots. The other hosts that a server names need not share its
    /// private CA.
    pub fn with_platform_roots(self) -> Self {
        Self { adds_platform_roots: true, ..self }
    }

    pub fn without_client_certificate(self) -> Self {
        Self { certificate: None, ..self }
    }
}

/// Builds rustls configs. The platform's roots are large and slow to read, so a pool reads them
/// once.
#[derive(Default)]
pub(super) struct TlsCache {
    platform_verifier: Arc<Mutex<Option<Arc<Verifier>>>>,
    /// The config for the default settings. Servers that share the config share TLS sessions.
    default_config: OnceCell<Arc<ClientConfig>>,
}

impl TlsCache {
    /// The config for `settings`. Certificate files are read again on each call, so that a replaced
    /// file takes effect at the next connect.
    pub async fn get(&self, settings: &TlsSettings) -> Result<Arc<ClientConfig>, Cause> {
        let built = async {
            let (settings, platform_verifier) = (settings.clone(), self.platform_verifier.clone());
            let built =
                tokio::task::spawn_blocking(move || build(&settings, &platform_verifier)).await;
            let built = built.map_err(|_| Cause::Closed)?.map(Arc::new);
            built.map_err(|error| Cause::Misconfigured(format!("cannot set up TLS: {error}")))
        };
        match settings {
            TlsSettings { verify: TlsVerification::Platform, certificate: None, .. } => {
                self.default_config.get_or_try_init(|| built).await.cloned()
            }
            _ => built.await,
        }
    }
}

fn build(
    settings: &TlsSettings,
    platform_verifier: &Mutex<Option<Arc<Verifier>>>,
) -> Result<ClientConfig, BoxError> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let platform = || -> Result<Arc<dyn ServerCertVerifier>, BoxError> {
        Ok(match &mut *platform_verifier.lock() {
            Some(known) => known.clone(),
            unknown => unknown.insert(Arc::new(Verifier::new(provider.clone())?)).clone(),
        })
    };
    let verifier: Arc<dyn ServerCertVerifier> = match &settings.verify {
        TlsVerification::Platform => platform()?,
        TlsVerification::Off => Arc::new(ConfiguredVerifier::accepting_any(provider.clone())),
        TlsVerification::Bundle(path) => {
            let certificates = read_certificates("ssl_verify", path)?;
            // A machine without roots of its own still has the bundle.
            let fallback = settings.adds_platform_roots.then(platform).and_then(Result::ok);
            Arc::new(ConfiguredVerifier::trusting(certificates, fallback, provider.clone())?)
        }
    };
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut config = match &settings.certificate {
        None => builder.with_no_client_auth(),
        Some(ClientCertificate { chain, key, passphrase }) => {
            let chain = read_certificates("client_cert", chain)?;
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

/// The certificates in a PEM file. `setting` is the config key that an error names.
pub(crate) fn read_certificates(
    setting: &str,
    path: &Path,
) -> Result<Vec<CertificateDer<'static>>, BoxError> {
    let text = read_pem(path).map_err(|reason| format!("{setting}: {reason}"))?;
    let found: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect();
    if found.is_empty() {
        return Err(format!("{setting}: {} holds no PEM certificate", path.display()).into());
    }
    Ok(found)
}
