//! Secrets at rest: `<key id>:<base64 of nonce, ciphertext and tag>`, by AES-256-GCM.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::StoreError;

const ID_DIGITS: usize = 8;

/// The keys of one process: at least one.
pub(super) struct Keyring {
    sealers: Vec<Sealer>,
    in_use: AtomicUsize,
}

impl Keyring {
    pub fn new(secrets: &[[u8; 32]]) -> Result<Self, StoreError> {
        let sealers = secrets.iter().map(Sealer::new).collect::<Result<_, _>>()?;
        Ok(Self { sealers, in_use: AtomicUsize::new(0) })
    }

    pub fn first(&self) -> &Sealer {
        &self.sealers[0]
    }

    pub fn in_use(&self) -> &Sealer {
        &self.sealers[self.in_use.load(Relaxed)]
    }

    pub fn put_to_use(&self, id: &str) -> Result<(), StoreError> {
        self.position(id).map(|position| self.in_use.store(position, Relaxed))
    }

    pub fn unseal(&self, place: &str, sealed: &str) -> Result<String, StoreError> {
        let altered = || StoreError::Damaged(format!("the secrets of {place:?} were altered"));
        let (id, text) = sealed.split_at_checked(ID_DIGITS).ok_or_else(altered)?;
        let text = text.strip_prefix(':').ok_or_else(altered)?;
        self.sealers[self.position(id)?].open(place, text).ok_or_else(altered)
    }

    pub fn position(&self, id: &str) -> Result<usize, StoreError> {
        self.sealers.iter().position(|sealer| sealer.id == id).ok_or_else(|| StoreError::OtherKey {
            found: id.to_owned(),
            given: self.first().id.clone(),
        })
    }
}

pub(super) struct Sealer {
    /// Says which key sealed a value, and nothing about that key.
    id: String,
    key: RandomizedNonceKey,
}

impl Sealer {
    fn new(secret: &[u8; 32]) -> Result<Self, StoreError> {
        // The secret has other uses, so each takes a key of its own from it.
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

    pub fn seal(&self, place: &str, plain: &str) -> Result<String, StoreError> {
        let mut text = plain.as_bytes().to_vec();
        let nonce = self.key.seal_in_place_append_tag(Aad::from(place), &mut text);
        let nonce = nonce.map_err(io::Error::other)?;
        Ok(format!("{}:{}", self.id, STANDARD_NO_PAD.encode([nonce.as_ref(), &text[..]].concat())))
    }

    fn open(&self, place: &str, text: &str) -> Option<String> {
        let mut text = STANDARD_NO_PAD.decode(text).ok()?;
        let (nonce, text) = text.split_first_chunk_mut::<NONCE_LEN>()?;
        let plain = self.key.open_in_place(Nonce::from(&*nonce), Aad::from(place), text).ok()?;
        String::from_utf8(plain.to_vec()).ok()
    }
}
