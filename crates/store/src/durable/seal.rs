//! Secrets at rest: `<key id>:<base64 of nonce, ciphertext and tag>`, by AES-256-GCM.

use std::io;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::StoreError;

pub(super) struct Sealer {
    /// Says which key sealed a value, and nothing about that key.
    id: String,
    key: RandomizedNonceKey,
}

impl Sealer {
    pub fn new(secret: &[u8; 32]) -> Result<Self, StoreError> {
        // The secret has other uses, so each takes a key of its own from it.
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret);
        let key = hmac::sign(&secret, b"mcpool store key");
        Ok(Self {
            id: hex::encode(&hmac::sign(&secret, b"mcpool store key id").as_ref()[..4]),
            key: RandomizedNonceKey::new(&AES_256_GCM, key.as_ref()).map_err(io::Error::other)?,
        })
    }

    pub fn seal(&self, place: &str, plain: &str) -> Result<String, StoreError> {
        let mut text = plain.as_bytes().to_vec();
        let nonce = self.key.seal_in_place_append_tag(Aad::from(place), &mut text);
        let nonce = nonce.map_err(io::Error::other)?;
        Ok(format!("{}:{}", self.id, STANDARD_NO_PAD.encode([nonce.as_ref(), &text[..]].concat())))
    }

    pub fn unseal(&self, place: &str, sealed: &str) -> Result<String, StoreError> {
        let damaged = || StoreError::Damaged(format!("the secrets of {place:?} were altered"));
        let (id, text) = sealed.split_once(':').ok_or_else(damaged)?;
        if id != self.id {
            return Err(StoreError::OtherKey { found: id.to_owned(), given: self.id.clone() });
        }
        let mut text = STANDARD_NO_PAD.decode(text).map_err(|_| damaged())?;
        let (nonce, text) = text.split_first_chunk_mut::<NONCE_LEN>().ok_or_else(damaged)?;
        let plain = self.key.open_in_place(Nonce::from(&*nonce), Aad::from(place), text);
        String::from_utf8(plain.map_err(|_| damaged())?.to_vec()).map_err(|_| damaged())
    }
}
