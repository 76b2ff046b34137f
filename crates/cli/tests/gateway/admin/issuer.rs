//! An issuer of JWTs on loopback.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use base64::Engine;
use hyper::server::conn::http1;

use super::*;

pub const AUDIENCE: &str = "https://mcp.example.com/mcp";

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

type Sign = Box<dyn Fn(&[u8]) -> Vec<u8>>;

/// A key pair that signs tokens.
pub struct Signer {
    /// The JWT header of this key's tokens.
    header: Value,
    pub public: Value,
    sign: Sign,
}

impl Signer {
    pub fn new(algorithm: &str, id: &str) -> Self {
        let (public, sign): (Value, Sign) = match algorithm {
            "ES256" | "ES384" | "ES512" => {
                let (curve, signing) = match algorithm {
                    "ES256" => ("P-256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
                    "ES384" => ("P-384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
                    _ => ("P-521", &signature::ECDSA_P521_SHA512_FIXED_SIGNING),
                };
                let key = EcdsaKeyPair::generate(signing).unwrap();
                let point = &key.public_key().as_ref()[1..];
                let (x, y) = point.split_at(point.len() / 2);
                let public = json!({"kty": "EC", "crv": curve, "x": encode(x), "y": encode(y)});
                (
                    public,
                    Box::new(move |text| {
                        key.sign(&SystemRandom::new(), text).unwrap().as_ref().into()
                    }),
                )
            }
            "EdDSA" | "Ed25519" => {
                let key = Ed25519KeyPair::generate().unwrap();
                let public = json!({"kty": "OKP", "crv": "Ed25519", "x": encode(key.public_key())});
                (public, Box::new(move |text| key.sign(text).as_ref().into()))
            }
            _ => {
                let key = RsaKeyPair::generate(KeySize::Rsa2048).unwrap();
                let n = encode(key.public_key().modulus().big_endian_without_leading_zero());
                let padding = match algorithm {
                    "RS256" => &signature::RSA_PKCS1_SHA256,
                    "RS384" => &signature::RSA_PKCS1_SHA384,
                    "RS512" => &signature::RSA_PKCS1_SHA512,
                    "PS256" => &signature::RSA_PSS_SHA256,
                    "PS384" => &signature::RSA_PSS_SHA384,
                    _ => &signature::RSA_PSS_SHA512,
                };
                let sign = move |text: &[u8]| {
                    let mut signed = vec![0; 256];
                    key.sign(padding, &SystemRandom::new(), text, &mut signed).unwrap();
                    signed
                };
                (json!({"kty": "RSA", "n": n, "e": "AQAB"}), Box::new(sign))
            }
        };
        let header = json!({"alg": algorithm, "kid": id});
        Self { header, public: merged(public, json!({"kid": id})), sign }
    }

    pub fn token(&self, claims: &Value) -> String {
        let message = format!("{}.{}", encode(self.header.to_string()), encode(claims.to_string()));
        format!("{message}.{}", encode((self.sign)(message.as_bytes())))
    }
}

/// An HTTP server that publishes the issuer's metadata and keys.
pub struct Issuer {
    pub url: String,
    /// The published key set, or `None` to simulate an outage.
    keys: Arc<Mutex<Option<Value>>>,
}

impl Issuer {
    pub async fn new(signers: &[&Signer]) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            keys: Arc::default(),
        };
        issuer.publish(signers);
        let metadata = json!({"issuer": issuer.url, "jwks_uri": format!("{}/keys", issuer.url)});
        let keys = issuer.keys.clone();
        let service = hyper::service::service_fn(move |request: hyper::Request<_>| {
            let document = match request.uri().path() {
                "/.well-known/oauth-authorization-server" => Some(metadata.clone()),
                "/keys" => keys.lock().unwrap().clone(),
                _ => None,
            };
            let response =
                hyper::Response::builder().status(if document.is_some() { 200 } else { 404 });
            std::future::ready(response.body(document.unwrap_or_default().to_string()))
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let socket = hyper_util::rt::TokioIo::new(socket);
                tokio::spawn(http1::Builder::new().serve_connection(socket, service.clone()));
            }
        });
        issuer
    }

    pub fn publish(&self, signers: &[&Signer]) {
        let keys: Vec<_> = signers.iter().map(|signer| &signer.public).collect();
        *self.keys.lock().unwrap() = (!keys.is_empty()).then(|| json!({"keys": keys}));
    }

    /// An `auth` section that trusts this issuer.
    pub fn auth(&self, jwt: Value) -> Value {
        json!({"auth": {"jwt": merged(json!({"issuer": self.url, "audience": AUDIENCE}), jwt)}})
    }

    /// Valid claims, with `changes` merged into them.
    pub fn claims(&self, changes: Value) -> Value {
        merged(
            json!({"iss": self.url, "aud": AUDIENCE, "sub": "ann", "exp": now() + NEVER}),
            changes,
        )
    }
}
