//! The signed JWT with which a client that has a private key authenticates (RFC 7523).

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::Issuer;
use super::quirks::KnownProvider;
use crate::config::OAuth;
use crate::credentials::{LoginError, now_ms, random_id};
use crate::net::{read_certificates, read_key};

/// The `client_assertion_type` of such a JWT.
pub(super) const TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const LIFETIME_SECONDS: u64 = 120;

/// Makes an assertion from the issuer's client, signed with the key in `oauth.private_key_file`.
pub(super) async fn sign(settings: &OAuth, issuer: &Issuer) -> Result<String, LoginError> {
    let unusable =
        |reason: &str| LoginError::Settings(format!("`oauth.private_key_file`: {reason}"));
    let path =
        settings.private_key.clone().ok_or_else(|| unusable("it is needed for private_key_jwt"))?;
    let certificate_path = settings.certificate.clone();
    let read = move || {
        // The key's own file may have the certificate too.
        let certificates = match certificate_path {
            Some(path) => read_certificates("`oauth.certificate_file`", &path),
            None => Ok(read_certificates("", &path).unwrap_or_default()),
        };
        (read_key(&path, None), certificates)
    };
    let (key, certificates) =
        tokio::task::spawn_blocking(read).await.map_err(|_| unusable("it was not read"))?;
    let key = key.map_err(|reason| unusable(&reason))?;
    let certificates = certificates.map_err(|error| LoginError::Settings(error.to_string()))?;

    let mut header = json!({"typ": "JWT"});
    if let Some(id) = &settings.key_id {
        header["kid"] = id.as_str().into();
    }
    // Entra finds the key by its certificate's thumbprint, and wants its token endpoint as the audience.
    if let Some(certificate) = certificates.first() {
        for (name, algorithm) in [("x5t", &SHA1_FOR_LEGACY_USE_ONLY), ("x5t#S256", &SHA256)] {
            header[name] = URL_SAFE_NO_PAD.encode(digest(algorithm, certificate)).into();
        }
    }
    let is_for_endpoint = settings.certificate.is_some()
        || KnownProvider::of(&issuer.token_url, &issuer.name, &[]) == Some(KnownProvider::Entra)
        || (settings.token_url.is_some() && settings.issuer.is_none());
    let audience = if is_for_endpoint { &issuer.token_url } else { &issuer.name };
    let (client, now) = (&issuer.client.id, now_ms() / 1000);
    let claims = json!({
        "iss": client, "sub": client, "aud": audience, "jti": random_id()?,
        "iat": now, "nbf": now, "exp": now + LIFETIME_SECONDS,
    });
    jwt(key.secret_der(), &header, &claims.to_string())
        .ok_or_else(|| unusable("the key must be P-256 or RSA"))
}

/// Signs `claims` with ES256 or RS256. `None` if the key is of another kind.
fn jwt(key: &[u8], header: &Value, claims: &str) -> Option<String> {
    let unsigned = |algorithm: &str| {
        let mut header = header.clone();
        header["alg"] = algorithm.into();
        let header = header.to_string();
        format!("{}.{}", URL_SAFE_NO_PAD.encode(header), URL_SAFE_NO_PAD.encode(claims))
    };
    let random = SystemRandom::new();
    if let Ok(pair) =
        EcdsaKeyPair::from_private_key_der(&signature::ECDSA_P256_SHA256_FIXED_SIGNING, key)
    {
        let text = unsigned("ES256");
        let signature = pair.sign(&random, text.as_bytes()).ok()?;
        return Some(format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature)));
    }
    let pair = RsaKeyPair::from_pkcs8(key).or_else(|_| RsaKeyPair::from_der(key)).ok()?;
    let (text, mut signature) = (unsigned("RS256"), vec![0; pair.public_modulus_len()]);
    pair.sign(&signature::RSA_PKCS1_SHA256, &random, text.as_bytes(), &mut signature).ok()?;
    Some(format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature)))
}
