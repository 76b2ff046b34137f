//! Proxies to put between mcpool and a server: a TLS terminator, or an HTTP forward proxy.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

/// A private CA, with PEM files: `ca`, a client's `cert` and `key`, and `both`, which has the key
/// and the certificate.
pub struct Certificates {
    dir: tempfile::TempDir,
    acceptor: TlsAcceptor,
}

impl Certificates {
    /// Generates the certificates. The server's certificate names 127.0.0.1 and `mcp.localhost`.
    pub fn generate() -> Self {
        let dir = tempfile::tempdir().expect("a folder");
        Self { acceptor: mutual_acceptor(dir.path()).expect("certificates"), dir }
    }

    /// The path of the PEM file with this name.
    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }
}

fn mutual_acceptor(dir: &Path) -> Result<TlsAcceptor, Box<dyn std::error::Error>> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Private authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    let (client_key, server_key) = (KeyPair::generate()?, KeyPair::generate()?);
    let client =
        CertificateParams::new(["client".to_owned()])?.signed_by(&client_key, &authority)?;
    let names = ["127.0.0.1".to_owned(), "mcp.localhost".to_owned()];
    let server = CertificateParams::new(names)?.signed_by(&server_key, &authority)?;
    let (cert, key) = (client.pem(), client_key.serialize_pem());
    for (name, text) in
        [("ca", authority.pem()), ("both", key.clone() + &cert), ("cert", cert), ("key", key)]
    {
        std::fs::write(dir.join(name), text)?;
    }

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(authority.der().clone())?;
    let clients =
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients)
        .with_single_cert(
            vec![server.into()],
            PrivateKeyDer::Pkcs8(server_key.serialize_der().into()),
        )?;
    Ok(Arc::new(config).into())
}

/// A loopback port that forwards every connection to one target.
pub struct Proxy {
    /// The address that the proxy listens on.
    pub address: SocketAddr,
    request_heads: Arc<Mutex<Vec<String>>>,
    _accepting: AbortOnDropHandle<()>,
}

impl Proxy {
    /// Starts a TLS terminator that requires a client certificate from this CA.
    pub async fn mutual_tls(certificates: &Certificates, target: SocketAddr) -> Self {
        Self::start(Some(certificates.acceptor.clone()), target).await
    }

    /// Starts an HTTP forward proxy that resolves every host to `target`.
    pub async fn http(target: SocketAddr) -> Self {
        Self::start(None, target).await
    }

    /// The head of the first request on each connection to an HTTP proxy.
    pub fn request_heads(&self) -> Vec<String> {
        self.request_heads.lock().clone()
    }

    async fn start(tls: Option<TlsAcceptor>, target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let (address, request_heads) = (listener.local_addr().expect("an address"), Arc::default());
        let seen = Arc::clone(&request_heads);
        let accepting = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(forward(socket, tls.clone(), target, Arc::clone(&seen)));
            }
        });
        Self { address, request_heads, _accepting: AbortOnDropHandle::new(accepting) }
    }
}

async fn forward(
    mut client: TcpStream,
    tls: Option<TlsAcceptor>,
    target: SocketAddr,
    request_heads: Arc<Mutex<Vec<String>>>,
) -> io::Result<(u64, u64)> {
    let mut server = TcpStream::connect(target).await?;
    if let Some(tls) = tls {
        return io::copy_bidirectional(&mut tls.accept(client).await?, &mut server).await;
    }
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(client.read_u8().await?);
    }
    request_heads.lock().push(String::from_utf8_lossy(&head).into_owned());
    match head.starts_with(b"CONNECT ") {
        true => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
        false => server.write_all(&head).await?,
    }
    io::copy_bidirectional(&mut client, &mut server).await
}
