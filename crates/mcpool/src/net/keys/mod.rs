//! Reading a private key from a PEM file, which may be encrypted.

#[cfg(feature = "encrypted-keys")]
mod encrypted;
#[cfg(all(test, feature = "encrypted-keys"))]
mod tests;

use std::path::Path;

use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

#[cfg(feature = "encrypted-keys")]
use self::encrypted::decrypt;

const ENCRYPTED_HEADER: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
const UNSUPPORTED: &str = "is encrypted in a way that mcpool cannot read; convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`";

/// Reads the private key in a PEM file. The error is a clause that names the file.
pub(crate) fn read_key(
    path: &Path,
    passphrase: Option<&str>,
) -> Result<PrivateKeyDer<'static>, String> {
    let text = read_pem(path)?;
    let key = match text.split_once(ENCRYPTED_HEADER) {
        _ if text.contains("Proc-Type: 4,ENCRYPTED") => Err(UNSUPPORTED),
        Some((_, body)) => decrypt(body, passphrase),
        None => {
            PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|_| "holds no PEM private key")
        }
    };
    key.map_err(|reason| format!("{} {reason}", path.display()))
}

#[cfg(not(feature = "encrypted-keys"))]
fn decrypt(_: &str, _: Option<&str>) -> Result<PrivateKeyDer<'static>, &'static str> {
    Err("is encrypted, and mcpool was built without the Cargo feature `encrypted-keys`")
}

/// Reads a PEM file as text, in any encoding that a config file may have.
pub(super) fn read_pem(path: &Path) -> Result<String, String> {
    let source = crate::config::SourceText::read(path).map_err(|fault| fault.summary())?;
    Ok(source.text().to_owned())
}
