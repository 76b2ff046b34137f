//! Encrypts cached listings, since a server may repeat a credential in a description or a URI.
//!
//! The key is derived from the server's settings, so whoever can decrypt a listing already has the
//! secrets in those settings.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac::{HMAC_SHA256, Key, sign};

/// The key for one server's cached listing.
pub(super) struct CacheCipher(Key);

impl CacheCipher {
    /// `identity` is the digest of the server's settings.
    pub fn new(identity: &[u8; 32]) -> Self {
        Self(Key::new(HMAC_SHA256, identity))
    }

    /// Returns the ciphertext, followed by its tag and its nonce.
    pub fn encrypt(&self, listing: &[u8]) -> Option<Vec<u8>> {
        let mut listing = listing.to_vec();
        // The nonce is derived from the plaintext, so it repeats only if the plaintext does.
        let nonce: [u8; NONCE_LEN] = *sign(&self.0, &listing).as_ref().first_chunk()?;
        let unique = Nonce::assume_unique_for_key(nonce);
        self.cipher()?.seal_in_place_append_tag(unique, Aad::empty(), &mut listing).ok()?;
        listing.extend(nonce);
        Some(listing)
    }

    /// Returns `None` if the value is damaged, or was encrypted with another key.
    pub fn decrypt(&self, mut encrypted: Vec<u8>) -> Option<Vec<u8>> {
        let (text, nonce) = encrypted.split_last_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let length = self.cipher()?.open_in_place(nonce, Aad::empty(), text).ok()?.len();
        encrypted.truncate(length);
        Some(encrypted)
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&AES_256_GCM, sign(&self.0, b"cipher").as_ref()).ok().map(LessSafeKey::new)
    }
}
