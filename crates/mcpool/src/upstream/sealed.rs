//! Encrypts cached listings, since a server may repeat a credential in a description or a URI.
//!
//! The key comes from the server's settings, so whoever can open a listing has those already.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac::{HMAC_SHA256, Key, sign};

use crate::config::ServerConfig;

pub(super) struct CacheSeal(Key);

impl CacheSeal {
    pub fn of(config: &ServerConfig) -> Self {
        Self(Key::new(HMAC_SHA256, &config.identity()))
    }

    pub fn seal(&self, mut listing: Vec<u8>) -> Option<Vec<u8>> {
        // A nonce made from the text repeats only with the text.
        let nonce: [u8; NONCE_LEN] = *sign(&self.0, &listing).as_ref().first_chunk()?;
        let unique = Nonce::assume_unique_for_key(nonce);
        self.cipher()?.seal_in_place_append_tag(unique, Aad::empty(), &mut listing).ok()?;
        listing.extend(nonce);
        Some(listing)
    }

    /// `None` for what is damaged, or was not sealed with this key.
    pub fn open(&self, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (text, nonce) = sealed.split_last_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let length = self.cipher()?.open_in_place(nonce, Aad::empty(), text).ok()?.len();
        sealed.truncate(length);
        Some(sealed)
    }

    fn cipher(&self) -> Option<LessSafeKey> {
        UnboundKey::new(&AES_256_GCM, sign(&self.0, b"cipher").as_ref()).ok().map(LessSafeKey::new)
    }
}
