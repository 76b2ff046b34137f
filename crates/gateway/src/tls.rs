//! The TLS certificate of a listener, reloaded when its files change.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::error::Error;

/// The size and modification time of the certificate's file and of the key's.
type FileVersions = [Option<(u64, SystemTime)>; 2];

/// A certificate and its key, for [`Gateway::serve_tls`](crate::Gateway::serve_tls).
///
/// The files are read again when they change, so a renewal needs no restart.
pub struct Tls {
    certificate: PathBuf,
    key: PathBuf,
    loaded: Mutex<(FileVersions, Arc<ServerConfig>)>,
}

impl Tls {
    /// Reads a PEM chain that begins with the gateway's own certificate, and a PEM private key.
    pub fn from_pem_files(
        certificate: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Result<Self, Error> {
        let (certificate, key) = (certificate.into(), key.into());
        let loaded = Mutex::new((file_versions(&certificate, &key), load(&certificate, &key)?));
        Ok(Self { certificate, key, loaded })
    }

    /// The acceptor for a new connection. If changed files cannot be loaded, the earlier
    /// certificate stays in use.
    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        let current = file_versions(&self.certificate, &self.key);
        let mut loaded = self.loaded.lock();
        if std::mem::replace(&mut loaded.0, current) != current {
            match load(&self.certificate, &self.key) {
                Ok(config) => loaded.1 = config,
                Err(error) => tracing::warn!("the earlier certificate stays: {error}"),
            }
        }
        loaded.1.clone().into()
    }
}

fn file_versions(certificate: &Path, key: &Path) -> FileVersions {
    [certificate, key].map(|path| {
        let file = path.metadata().ok()?;
        Some((file.len(), file.modified().ok()?))
    })
}

fn load(certificate: &Path, key: &Path) -> Result<Arc<ServerConfig>, Error> {
    let fault = |path: &Path, reason: &dyn Display| Error::Tls {
        path: path.to_owned(),
        reason: reason.to_string(),
    };
    let read = |path| std::fs::read(path).map_err(|error| fault(path, &error));
    let chain = CertificateDer::pem_slice_iter(&read(certificate)?).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| fault(certificate, &"it holds no PEM certificate"))?;
    let secret = PrivateKeyDer::from_pem_slice(&read(key)?)
        .map_err(|_| fault(key, &"it holds no unencrypted PEM private key"))?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|error| {
            fault(key, &format_args!("it does not go with the certificate ({error})"))
        })?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}
