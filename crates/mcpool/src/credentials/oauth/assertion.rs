//! The signed JWT with which a client that has a private key authenticates (RFC 7523).

use std::path::Path;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use crate::credentials::{LoginError, now_ms, random_id};
use crate::net::read_key;

/// The `client_assertion_type` of such a JWT.
pub(super) const TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const LIFETIME_SECONDS: u64 = 120;

/// Makes an assertion from `client` to `issuer`, signed with the key in the file `key`.
pub(super) async fn sign(
    key: Option<&Path>,
    client: &str,
    issuer: &str,
) -> Result<String, LoginError> {
    let unusable =
        |reason: &str| LoginError::Settings(format!("`oauth.private_key_file`: {reason}"));
    let path = key.ok_or_else(|| unusable("it is needed for private_key_jwt"))?.to_owned();
    let key = tokio::task::spawn_blocking(move || read_key(&path, None)).await;
    let key = key.map_err(|_| unusable("it was not read"))?.map_err(|reason| unusable(&reason))?;
    let now = now_ms() / 1000;
    let claims = json!({
        "iss": client, "sub": client, "aud": issuer, "jti": random_id()?, "iat": now, "exp": now + LIFETIME_SECONDS,
    });
    jwt(key.secret_der(), &claims.to_string())
        .ok_or_else(|| unusable("the key must be P-256 or RSA"))
}

/// Signs `claims` with ES256 or RS256. `None` if the key is of another kind.
fn jwt(key: &[u8], claims: &str) -> Option<String> {
    let unsigned = |algorithm: &str| {
        let header = json!({"alg": algorithm, "typ": "JWT"}).to_string();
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
