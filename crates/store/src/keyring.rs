//! The encryption of secrets at rest, by AES-256-GCM. An encrypted value is written
//! `<key id>:<base64 of nonce, ciphertext and tag>`.
//!
//! Each value is bound to its associated data (AAD), such as `agent/shop`. A value that is moved to
//! another row therefore fails to decrypt.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::error::{Result, StoreError};

/// The length of a key's id, in hex digits.
const ID_DIGITS: usize = 8;

/// The keys that this process holds: at least one. Any of them decrypts; the active one encrypts.
pub(crate) struct Keyring {
    keys: Vec<EncryptionKey>,
    /// The index of the active key.
    active: AtomicUsize,
}

impl Keyring {
    pub fn new(secrets: &[[u8; 32]]) -> Result<Self> {
        let keys = secrets.iter().map(EncryptionKey::new).collect::<Result<_>>()?;
        Ok(Self { keys, active: AtomicUsize::new(0) })
    }

    /// The key that the operator listed first, which a rotation makes the active one.
    pub fn first(&self) -> &EncryptionKey {
        &self.keys[0]
    }

    pub fn active(&self) -> &EncryptionKey {
        &self.keys[self.active.load(Relaxed)]
    }

    /// Makes the key with this id the active one. Fails if this process does not hold that key.
    pub fn activate(&self, id: &str) -> Result<()> {
        self.index_of(id).map(|index| self.active.store(index, Relaxed))
    }

    /// Decrypts a value with the key that its prefix names.
    pub fn decrypt(&self, aad: &str, encrypted: &str) -> Result<String> {
        let altered = || StoreError::Damaged(format!("the secrets of {aad:?} were altered"));
        let (id, text) = encrypted.split_at_checked(ID_DIGITS).ok_or_else(altered)?;
        let text = text.strip_prefix(':').ok_or_else(altered)?;
        self.keys[self.index_of(id)?].decrypt(aad, text).ok_or_else(altered)
    }

    fn index_of(&self, id: &str) -> Result<usize> {
        self.keys.iter().position(|key| key.id == id).ok_or_else(|| StoreError::OtherKey {
            found: id.to_owned(),
            given: self.first().id.clone(),
        })
    }
}

/// An AES key and its id, both derived from one secret key.
pub(crate) struct EncryptionKey {
    /// Says which key encrypted a value, and reveals nothing about that key.
    id: String,
    key: RandomizedNonceKey,
}

impl EncryptionKey {
    fn new(secret: &[u8; 32]) -> Result<Self> {
        // The secret has several uses, so a separate key is derived for each.
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret);
        let key = hmac::sign(&secret, b"mcpool store key");
        Ok(Self {
            id: hex::encode(&hmac::sign(&secret, b"mcpool store key id").as_ref()[..ID_DIGITS / 2]),
            key: RandomizedNonceKey::new(&AES_256_GCM, key.as_ref()).map_err(io::Error::other)?,
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn encrypt(&self, aad: &str, plain: &str) -> Result<String> {
        let mut text = plain.as_bytes().to_vec();
        let nonce = self.key.seal_in_place_append_tag(Aad::from(aad), &mut text);
        let nonce = nonce.map_err(io::Error::other)?;
        Ok(format!("{}:{}", self.id, STANDARD_NO_PAD.encode([nonce.as_ref(), &text[..]].concat())))
    }

    /// Decrypts the part of a value that follows the key's id.
    fn decrypt(&self, aad: &str, text: &str) -> Option<String> {
        let mut text = STANDARD_NO_PAD.decode(text).ok()?;
        let (nonce, text) = text.split_first_chunk_mut::<NONCE_LEN>()?;
        let plain = self.key.open_in_place(Nonce::from(&*nonce), Aad::from(aad), text).ok()?;
        String::from_utf8(plain.to_vec()).ok()
    }
}
