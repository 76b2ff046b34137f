//! One JSON Web Key, and the verification of a signature with it.

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;

/// A public key, as RFC 7517 writes it. `jsonwebtoken`'s own type refuses a key for `ES512`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Jwk {
    kid: Option<String>,
    alg: Option<String>,
    r#use: Option<String>,
    kty: String,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
}

impl Jwk {
    /// Whether a token with this key id may have been signed by this key.
    pub(super) fn matches_kid(&self, kid: Option<&str>) -> bool {
        kid.is_none() || self.kid.is_none() || self.kid.as_deref() == kid
    }

    /// Verifies a signature. The algorithm must suit the key, and no symmetric algorithm is
    /// accepted, so a token cannot choose a weak one.
    pub(super) fn verify(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> Option<()> {
        if self.alg.as_deref().is_some_and(|only| only != algorithm)
            || self.r#use.as_deref().is_some_and(|purpose| purpose != "sig")
        {
            return None;
        }
        let key = self.decoding_key()?;
        let algorithm = match (algorithm, &*self.kty, &*self.crv) {
            ("RS256" | "RS384" | "RS512" | "PS256" | "PS384" | "PS512", "RSA", _)
            | ("ES256", "EC", "P-256")
            | ("ES384", "EC", "P-384") => algorithm.parse().ok()?,
            ("EdDSA" | "Ed25519", "OKP", "Ed25519") => Algorithm::EdDSA,
            // `jsonwebtoken` has no ES512, so the library beneath it checks that signature.
            ("ES512", "EC", "P-521") => {
                let point = key.try_get_as_bytes().ok()?;
                let key = UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, point);
                return key.verify(message, signature).ok();
            }
            _ => return None,
        };
        // The provider is named here and not installed, since that choice is the host program's.
        let verifier = (DEFAULT_PROVIDER.verifier_factory)(&algorithm, &key).ok()?;
        verifier.verify(message, &signature.to_vec()).ok()
    }

    fn decoding_key(&self) -> Option<DecodingKey> {
        // Some issuers write RSA's numbers with a leading zero byte, which the verifier refuses.
        let unsigned = |text| -> Option<Vec<u8>> {
            Some(decode_base64url(text)?.into_iter().skip_while(|byte| *byte == 0).collect())
        };
        let (x, y) = (self.x.trim_end_matches('='), self.y.trim_end_matches('='));
        match &*self.kty {
            "RSA" => {
                Some(DecodingKey::from_rsa_raw_components(&unsigned(&self.n)?, &unsigned(&self.e)?))
            }
            "EC" => DecodingKey::from_ec_components(x, y).ok(),
            "OKP" => DecodingKey::from_ed_components(x).ok(),
            _ => None,
        }
    }
}

/// Decodes base64url, with or without padding.
pub(super) fn decode_base64url(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}
