//! Reading a private key from a PEM file, which may be encrypted.

use std::num::NonZeroU32;
use std::path::Path;

use aws_lc_rs::cipher::{self, DecryptionContext, PaddedBlockDecryptingKey, UnboundCipherKey};
use aws_lc_rs::pbkdf2;
use base64::Engine;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

const ENCRYPTED: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
/// Ten times what is advised today, and a few seconds of work.
const MAX_ROUNDS: u32 = 10_000_000;

// Object identifiers from RFC 8018. The last two lack the byte that names the size.
const PBES2: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0d";
const PBKDF2: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0c";
const HMAC: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x02";
const AES: &[u8] = b"\x60\x86\x48\x01\x65\x03\x04\x01";

/// The error is a clause that names the file.
pub(crate) fn read_key(
    path: &Path,
    passphrase: Option<&str>,
) -> Result<PrivateKeyDer<'static>, String> {
    let unusable = |reason: &str| format!("{} {reason}", path.display());
    let convert = "is encrypted in a way that mcpool cannot read; convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`";
    let text = read_pem(path)?;
    if text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(unusable(convert));
    }
    let Some((_, rest)) = text.split_once(ENCRYPTED) else {
        return PrivateKeyDer::from_pem_slice(text.as_bytes())
            .map_err(|_| unusable("holds no PEM private key"));
    };
    let passphrase =
        passphrase.ok_or_else(|| unusable("is encrypted, and no passphrase is given"))?;
    let encoded: String = rest.split('-').next().unwrap_or_default().split_whitespace().collect();
    let der = base64::engine::general_purpose::STANDARD.decode(encoded).unwrap_or_default();
    let sealed = Sealed::parse(&der).ok_or_else(|| unusable(convert))?;
    sealed.open(passphrase).ok_or_else(|| unusable("does not open with the passphrase"))
}

pub(super) fn read_pem(path: &Path) -> Result<String, String> {
    let source = crate::config::SourceText::read(path).map_err(|fault| fault.summary())?;
    Ok(source.text().to_owned())
}

/// A PKCS #8 key under PBES2, with PBKDF2 and AES-CBC: what OpenSSL writes.
struct Sealed<'a> {
    salt: &'a [u8],
    rounds: NonZeroU32,
    hash: pbkdf2::Algorithm,
    cipher: &'static cipher::Algorithm,
    key_bytes: usize,
    iv: &'a [u8],
    data: &'a [u8],
}

impl<'a> Sealed<'a> {
    fn parse(der: &'a [u8]) -> Option<Self> {
        let mut info = Der(der).sequence()?;
        let mut scheme = info.sequence()?;
        scheme.next(OID).filter(|oid| *oid == PBES2)?;
        let mut parts = scheme.sequence()?;
        let (mut derivation, mut encryption) = (parts.sequence()?, parts.sequence()?);
        derivation.next(OID).filter(|oid| *oid == PBKDF2)?;
        let mut settings = derivation.sequence()?;
        let (salt, rounds) = (settings.next(OCTETS)?, number(settings.next(INTEGER)?)?);
        let _key_length = settings.next(INTEGER);
        let hash = match settings.sequence() {
            Some(mut hash) => hash.next(OID)?.strip_prefix(HMAC)?,
            None => &[7],
        };
        let hash = match hash {
            [7] => pbkdf2::PBKDF2_HMAC_SHA1,
            [9] => pbkdf2::PBKDF2_HMAC_SHA256,
            [10] => pbkdf2::PBKDF2_HMAC_SHA384,
            [11] => pbkdf2::PBKDF2_HMAC_SHA512,
            _ => return None,
        };
        let (cipher, key_bytes) = match encryption.next(OID)?.strip_prefix(AES)? {
            [2] => (&cipher::AES_128, 16),
            [22] => (&cipher::AES_192, 24),
            [42] => (&cipher::AES_256, 32),
            _ => return None,
        };
        let rounds = NonZeroU32::new(rounds).filter(|rounds| rounds.get() <= MAX_ROUNDS)?;
        let (iv, data) = (encryption.next(OCTETS)?, info.next(OCTETS)?);
        Some(Self { salt, rounds, hash, cipher, key_bytes, iv, data })
    }

    fn open(&self, passphrase: &str) -> Option<PrivateKeyDer<'static>> {
        let mut key = vec![0; self.key_bytes];
        pbkdf2::derive(self.hash, self.rounds, self.salt, passphrase.as_bytes(), &mut key);
        let key =
            PaddedBlockDecryptingKey::cbc_pkcs7(UnboundCipherKey::new(self.cipher, &key).ok()?)
                .ok()?;
        let mut data = self.data.to_vec();
        let plain =
            key.decrypt(&mut data, DecryptionContext::Iv128(self.iv.try_into().ok()?)).ok()?;
        PrivateKeyDer::try_from(plain.to_vec()).ok()
    }
}

const INTEGER: u8 = 0x02;
const OCTETS: u8 = 0x04;
const OID: u8 = 0x06;
const SEQUENCE: u8 = 0x30;

struct Der<'a>(&'a [u8]);

impl<'a> Der<'a> {
    /// The content of the next value, if it has this tag.
    fn next(&mut self, tag: u8) -> Option<&'a [u8]> {
        let (&first, rest) = self.0.strip_prefix(&[tag])?.split_first()?;
        let (length, rest) = match first.checked_sub(0x80) {
            None => (first.into(), rest),
            Some(size) => {
                let (length, rest) = rest.split_at_checked(size.into())?;
                (number(length)?, rest)
            }
        };
        let (content, rest) = rest.split_at_checked(length as usize)?;
        self.0 = rest;
        Some(content)
    }

    fn sequence(&mut self) -> Option<Self> {
        self.next(SEQUENCE).map(Self)
    }
}

fn number(bytes: &[u8]) -> Option<u32> {
    bytes.iter().try_fold(0u32, |sum, byte| sum.checked_mul(256)?.checked_add((*byte).into()))
}
