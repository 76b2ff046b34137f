//! What stands between a client and the relay in a deployment: TLS, a JWT, or a key in Postgres.

use std::convert::Infallible;
use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::Options;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrontKind {
    Plain,
    TlsHttp2,
    Jwt,
    Postgres,
}

/// A [`FrontKind`], with what has been made for it.
pub enum Front {
    Plain,
    TlsHttp2 {
        certificate: PathBuf,
        key: PathBuf,
        connector: TlsConnector,
    },
    Jwt {
        issuer: String,
        token: String,
    },
    /// An API key and the audit trail, both in the database at `url`.
    Postgres {
        url: String,
        token: String,
    },
}

/// The store's key. It guards nothing, and is fixed so that one database serves many runs.
const STORE_KEY: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

impl Front {
    pub async fn prepare(kind: FrontKind, dir: &Path, options: &Options) -> Result<Self> {
        match kind {
            FrontKind::Plain => Ok(Self::Plain),
            FrontKind::TlsHttp2 => Self::with_certificate(dir),
            FrontKind::Jwt => Self::with_issuer().await,
            FrontKind::Postgres => Self::with_key(dir, options),
        }
    }

    fn with_certificate(dir: &Path) -> Result<Self> {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
        let (certificate, key) = (dir.join("certificate.pem"), dir.join("key.pem"));
        std::fs::write(&certificate, made.cert.pem())?;
        std::fs::write(&key, made.signing_key.serialize_pem())?;
        let mut roots = RootCertStore::empty();
        roots.add(made.cert.der().clone())?;
        let mut config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self::TlsHttp2 { certificate, key, connector: Arc::new(config).into() })
    }

    /// Signs a token, and serves the key that verifies it until the benchmark ends.
    async fn with_issuer() -> Result<Self> {
        let (pair, listener) =
            (Ed25519KeyPair::generate()?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?);
        let issuer = format!("http://{}", listener.local_addr()?);
        let keys = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": BASE64.encode(pair.public_key())}]});
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let answer = service_fn(async |_| {
                    Ok::<_, Infallible>(http::Response::new(keys.to_string()))
                });
                let _ = http1::Builder::new()
                    .keep_alive(false)
                    .serve_connection(TokioIo::new(socket), answer)
                    .await;
            }
        });
        let groups = Vec::from_iter((0..20).map(|number| format!("group-{number}")));
        let claims = json!({"iss": issuer, "aud": "bench", "sub": "bench", "exp": u32::MAX, "groups": groups});
        let message =
            [json!({"alg": "EdDSA"}), claims].map(|it| BASE64.encode(it.to_string())).join(".");
        let token = format!("{message}.{}", BASE64.encode(pair.sign(message.as_bytes())));
        Ok(Self::Jwt { issuer, token })
    }

    fn with_key(dir: &Path, options: &Options) -> Result<Self> {
        let url = options.postgres.clone().context("name an empty database with --postgres")?;
        let environment = Self::Postgres { url: url.clone(), token: String::new() }.environment();
        let mut command = Command::new(&options.mcpool);
        command.args(["keys", "create", "--user", "bench", "--json"]);
        let output = command.envs(environment).env("MCPOOL_HOME", dir).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let key: Value = serde_json::from_slice(&output.stdout)?;
        Ok(Self::Postgres { url, token: key["token"].as_str().context("no token")?.to_owned() })
    }

    /// The bearer token that clients send.
    pub fn token(&self) -> Option<&str> {
        match self {
            Self::Jwt { token, .. } | Self::Postgres { token, .. } => Some(token),
            _ => None,
        }
    }

    /// mcpool's config, without its servers.
    pub fn settings(&self) -> Value {
        match self {
            Self::Jwt { issuer, .. } => {
                json!({"auth": {"jwt": {"issuer": issuer, "jwks_url": issuer, "audience": "bench"}}})
            }
            Self::Postgres { .. } => json!({"audit": true}),
            _ => json!({}),
        }
    }

    /// The flags of `mcpool serve`.
    pub fn flags(&self) -> Vec<OsString> {
        let Self::TlsHttp2 { certificate, key, .. } = self else { return Vec::new() };
        vec!["--tls-cert".into(), certificate.into(), "--tls-key".into(), key.into()]
    }

    /// mcpool's environment variables.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let Self::Postgres { url, .. } = self else { return Vec::new() };
        vec![("MCPOOL_STORE", url.clone()), ("MCPOOL_SECRET_KEY", STORE_KEY.to_owned())]
    }

    /// What follows the address in nginx's `listen`.
    pub fn nginx_tls(&self) -> String {
        let Self::TlsHttp2 { certificate, key, .. } = self else { return String::new() };
        format!(
            " ssl http2; ssl_certificate {}; ssl_certificate_key {}",
            certificate.display(),
            key.display()
        )
    }
}
