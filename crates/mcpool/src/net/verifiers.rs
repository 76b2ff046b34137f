//! The checks of a server's certificate that `ssl_verify` selects.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::base::error::BoxError;

/// The verifier of a server whose `ssl_verify` is a file or `false`.
#[derive(Debug)]
pub(super) struct ConfiguredVerifier {
    provider: Arc<CryptoProvider>,
    /// `None` accepts any certificate.
    bundle: Option<Bundle>,
}

/// The certificates in the file that `ssl_verify` names.
#[derive(Debug)]
struct Bundle {
    certificates: Vec<CertificateDer<'static>>,
    /// Takes those certificates as authorities.
    chains: Arc<WebPkiServerVerifier>,
    /// Asked about a certificate that the bundle refuses.
    fallback: Option<Arc<dyn ServerCertVerifier>>,
}

impl ConfiguredVerifier {
    pub fn accepting_any(provider: Arc<CryptoProvider>) -> Self {
        Self { provider, bundle: None }
    }

    /// Trusts these certificates, what they have signed, and what `fallback` trusts.
    pub fn trusting(
        certificates: Vec<CertificateDer<'static>>,
        fallback: Option<Arc<dyn ServerCertVerifier>>,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, BoxError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        let chains =
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
        Ok(Self { provider, bundle: Some(Bundle { certificates, chains, fallback }) })
    }
}

impl ServerCertVerifier for ConfiguredVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext, Other, UnknownIssuer};
        let Some(bundle) = &self.bundle else { return Ok(ServerCertVerified::assertion()) };
        match (bundle.chains.verify_server_cert(leaf, chain, name, ocsp, now), &bundle.fallback) {
            // The server's own certificate needs no chain. `openssl req -x509` marks it as an
            // authority's, which webpki refuses for a server. These errors come after that of dates.
            (
                Err(Error::InvalidCertificate(
                    Other(_) | UnknownIssuer | NotValidForName | NotValidForNameContext { .. },
                )),
                _,
            ) if bundle.certificates.contains(leaf) => check_name(leaf, name),
            (Err(_), Some(fallback)) => fallback.verify_server_cert(leaf, chain, name, ocsp, now),
            (outcome, _) => outcome,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// Checks that a certificate is for `name`. As in curl and Python, the common name counts if there
/// is no alternative name.
fn check_name(
    leaf: &CertificateDer<'_>,
    name: &ServerName<'_>,
) -> Result<ServerCertVerified, Error> {
    match verify_server_name(&ParsedCertificate::try_from(leaf)?, name) {
        Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
            presented,
            ..
        })) if presented.is_empty() && has_common_name(leaf, &name.to_str()) => {}
        outcome => outcome?,
    }
    Ok(ServerCertVerified::assertion())
}

fn has_common_name(leaf: &CertificateDer<'_>, name: &str) -> bool {
    /// The attribute's identifier, 2.5.4.3, in DER. A tag, a length and the text follow it.
    const COMMON_NAME: &[u8] = &[6, 3, 0x55, 4, 3];
    let mut parsed = RootCertStore::empty();
    parsed.add_parsable_certificates([leaf.clone()]);
    let Some(subject) = parsed.roots.first().map(|root| &*root.subject) else { return false };
    memchr::memmem::find_iter(subject, COMMON_NAME).any(|at| {
        let [_, length, text @ ..] = &subject[at + COMMON_NAME.len()..] else { return false };
        text.get(..usize::from(*length)).is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
    })
}
