//! Decrypting a PKCS #8 key under PBES2 (RFC 8018) with PBKDF2 and AES-CBC, as OpenSSL writes it.
//!
//! The `pkcs8` crate reads the ASN.1, and aws-lc does the cryptography. That crate's own
//! `EncryptedPrivateKeyInfo` is not used, because it refuses a salt of more than 32 bytes.

use std::num::NonZeroU32;

use aws_lc_rs::cipher::{self, DecryptionContext, PaddedBlockDecryptingKey, UnboundCipherKey};
use aws_lc_rs::pbkdf2;
use base64::Engine;
use pkcs8::AlgorithmIdentifierRef;
use pkcs8::der::asn1::{AnyRef, OctetStringRef};
use pkcs8::der::{self, Decode, Reader};
use pkcs8::pkcs5::pbes2::{EncryptionScheme, PBES2_OID, PBKDF2_OID, Pbkdf2Prf};
use rustls::pki_types::PrivateKeyDer;

use super::UNSUPPORTED;

/// The most PBKDF2 iterations: ten times what is advised today, and a few seconds of work.
const MAX_ITERATIONS: u32 = 10_000_000;

/// Decrypts the key whose Base64 starts at `body`. The error is a clause about the key's file.
pub(super) fn decrypt(
    body: &str,
    passphrase: Option<&str>,
) -> Result<PrivateKeyDer<'static>, &'static str> {
    let passphrase = passphrase.ok_or("is encrypted, and no passphrase is given")?;
    let encoded: String = body.split('-').next().unwrap_or_default().split_whitespace().collect();
    let der = base64::engine::general_purpose::STANDARD.decode(encoded).unwrap_or_default();
    let key = EncryptedKey::parse(&der).ok_or(UNSUPPORTED)?;
    key.decrypt(passphrase).ok_or("does not open with the passphrase")
}

/// An encrypted key, with the parameters for decrypting it.
struct EncryptedKey<'a> {
    salt: &'a [u8],
    iterations: NonZeroU32,
    hash: pbkdf2::Algorithm,
    cipher: &'static cipher::Algorithm,
    key_bytes: usize,
    iv: [u8; 16],
    ciphertext: &'a [u8],
}

impl<'a> EncryptedKey<'a> {
    /// `None` if the key is malformed, or uses another scheme.
    fn parse(der: &'a [u8]) -> Option<Self> {
        let (scheme, ciphertext): (AlgorithmIdentifierRef, &OctetStringRef) =
            pair(AnyRef::from_der_partial(der).ok()?.0)?;
        let (kdf, encryption): (AlgorithmIdentifierRef, EncryptionScheme) =
            pair(scheme.parameters.filter(|_| scheme.oid == PBES2_OID)?)?;
        let parameters = kdf.parameters.filter(|_| kdf.oid == PBKDF2_OID)?;
        let (salt, iterations, _key_length, prf): (
            &OctetStringRef,
            u32,
            Option<u32>,
            Option<AlgorithmIdentifierRef>,
        ) = parameters
            .sequence(|it| {
                der::Result::Ok((it.decode()?, it.decode()?, it.decode()?, it.decode()?))
            })
            .ok()?;
        let prf = prf.map_or(Pbkdf2Prf::HmacWithSha1.oid(), |prf| prf.oid);
        let hashes = [
            (Pbkdf2Prf::HmacWithSha1, pbkdf2::PBKDF2_HMAC_SHA1),
            (Pbkdf2Prf::HmacWithSha256, pbkdf2::PBKDF2_HMAC_SHA256),
            (Pbkdf2Prf::HmacWithSha384, pbkdf2::PBKDF2_HMAC_SHA384),
            (Pbkdf2Prf::HmacWithSha512, pbkdf2::PBKDF2_HMAC_SHA512),
        ];
        let (cipher, iv) = match encryption {
            EncryptionScheme::Aes128Cbc { iv } => (&cipher::AES_128, iv),
            EncryptionScheme::Aes192Cbc { iv } => (&cipher::AES_192, iv),
            EncryptionScheme::Aes256Cbc { iv } => (&cipher::AES_256, iv),
            _ => return None,
        };
        Some(Self {
            salt: salt.as_bytes(),
            iterations: NonZeroU32::new(iterations).filter(|it| it.get() <= MAX_ITERATIONS)?,
            hash: hashes.into_iter().find(|(known, _)| known.oid() == prf)?.1,
            cipher,
            key_bytes: encryption.key_size(),
            iv,
            ciphertext: ciphertext.as_bytes(),
        })
    }

    /// `None` if the passphrase is wrong.
    fn decrypt(&self, passphrase: &str) -> Option<PrivateKeyDer<'static>> {
        let mut key = vec![0; self.key_bytes];
        pbkdf2::derive(self.hash, self.iterations, self.salt, passphrase.as_bytes(), &mut key);
        let key = UnboundCipherKey::new(self.cipher, &key).ok()?;
        let key = PaddedBlockDecryptingKey::cbc_pkcs7(key).ok()?;
        let mut data = self.ciphertext.to_vec();
        let plain = key.decrypt(&mut data, DecryptionContext::Iv128(self.iv.into())).ok()?;
        PrivateKeyDer::try_from(plain.to_vec()).ok()
    }
}

/// Decodes a SEQUENCE of two values.
fn pair<'a, A, B>(sequence: AnyRef<'a>) -> Option<(A, B)>
where
    A: Decode<'a, Error = der::Error>,
    B: Decode<'a, Error = der::Error>,
{
    sequence.sequence(|it| der::Result::Ok((it.decode()?, it.decode()?))).ok()
}
