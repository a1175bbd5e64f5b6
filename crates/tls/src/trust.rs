//! Whether a certificate is vouched for.
//!
//! webpki follows the web's rules. Clusters also have certificates that only Java's rules allow: ones
//! that are in the trust store themselves, and version 1 or `CA:TRUE` ones straight from a trusted authority.

use std::collections::BTreeSet;

use rustls::DistinguishedName;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, KeyUsage, RawPublicKeyEntity};
use x509_parser::prelude::{ParsedExtension, X509Certificate, X509Version};

use crate::TlsError;
use crate::names::{parse, spell};

/// TLS has room for 64 KiB of hints.
const MAX_HINT_BYTES: usize = 32 * 1024;
const ALGORITHMS_TO_USE: &str = "issue it anew with SHA-256 or better, and RSA keys of 2048 bits or more";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Server,
    Client,
}

#[derive(Debug)]
pub(crate) struct Trust {
    listed: BTreeSet<Vec<u8>>,
    /// Those of them that may issue certificates.
    authorities: Vec<TrustAnchor<'static>>,
    /// Tells a client which of its certificates to send.
    pub(crate) hints: Vec<DistinguishedName>,
    pub(crate) algorithms: WebPkiSupportedAlgorithms,
    is_system: bool,
}

impl Trust {
    /// Without a trust store, the system's authorities.
    pub(crate) fn new(
        store: Option<Vec<CertificateDer<'static>>>,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Trust {
        let is_system = store.is_none();
        let certificates = store.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
        let (mut authorities, mut hints) = (Vec::new(), BTreeSet::new());
        for der in &certificates {
            let Ok(certificate) = parse(der) else { continue };
            // A client whose own certificate is listed must not be able to issue one in another name.
            if certificate.is_ca()
                || (certificate.version() == X509Version::V1 && is_self_issued(&certificate))
            {
                authorities.extend(webpki::anchor_from_trusted_cert(der).map(|anchor| anchor.to_owned()));
                hints.insert(certificate.subject().as_raw().to_vec());
            } else {
                hints.insert(certificate.issuer().as_raw().to_vec());
            }
        }
        if hints.iter().map(Vec::len).sum::<usize>() > MAX_HINT_BYTES {
            hints.clear();
        }
        let listed = certificates.iter().map(|der| der.to_vec()).collect();
        Trust {
            listed,
            authorities,
            hints: hints.into_iter().map(Into::into).collect(),
            algorithms,
            is_system,
        }
    }

    pub(crate) fn verify(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        role: Role,
        now: UnixTime,
    ) -> Result<(), TlsError> {
        let certificate = parse(der)?;
        let outcome =
            check_dates(&certificate, now).and_then(|()| check_purpose(&certificate, role)).and_then(|()| {
                if self.listed.contains(der.as_ref()) {
                    Ok(())
                } else if certificate.version() == X509Version::V1 || certificate.is_ca() {
                    self.check_direct_issue(&certificate)
                } else {
                    self.check_chain(der, intermediates, role, now)
                        .map_err(|cause| self.explain(&certificate, cause))
                }
            });
        outcome.map_err(|fault| refusal(&certificate, &fault))
    }

    /// Whether some authority that may be involved is limited to certain names.
    pub(crate) fn limits_names(&self, intermediates: &[CertificateDer<'_>]) -> bool {
        let is_free =
            |der: &CertificateDer<'_>| parse(der).is_ok_and(|it| matches!(it.name_constraints(), Ok(None)));
        self.authorities.iter().any(|it| it.name_constraints.is_some()) || !intermediates.iter().all(is_free)
    }

    fn check_chain(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        role: Role,
        now: UnixTime,
    ) -> Result<(), webpki::Error> {
        let usage = if role == Role::Server { KeyUsage::server_auth() } else { KeyUsage::client_auth() };
        let leaf = EndEntityCert::try_from(der)?;
        leaf.verify_for_usage(self.algorithms.all, &self.authorities, intermediates, now, usage, None, None)
            .map(drop)
    }

    fn check_direct_issue(&self, certificate: &X509Certificate<'_>) -> Result<(), String> {
        use ParsedExtension::*;
        let is_understood = |extension: &ParsedExtension<'_>| {
            matches!(
                extension,
                BasicConstraints(_) | KeyUsage(_) | ExtendedKeyUsage(_) | SubjectAlternativeName(_)
            )
        };
        if certificate.extensions().iter().any(|it| it.critical && !is_understood(it.parsed_extension())) {
            return Err(self.explain(certificate, webpki::Error::UnsupportedCriticalExtension));
        }
        let is_issuer = |authority: &&TrustAnchor<'_>| {
            authority.name_constraints.is_none()
                && DistinguishedName::in_sequence(&authority.subject).as_ref()
                    == certificate.issuer().as_raw()
        };
        let has_signed = |authority: &TrustAnchor<'_>| {
            let (signed, signature) =
                (certificate.tbs_certificate.as_ref(), &certificate.signature_value.data);
            is_signed_by(&webpki::spki_for_anchor(authority), self.algorithms.all, signed, signature)
        };
        let mut issuers = self.authorities.iter().filter(is_issuer).peekable();
        if issuers.peek().is_none() {
            let unknown = self.explain(certificate, webpki::Error::UnknownIssuer);
            return Err(format!(
                "{unknown}. Being version 1 or CA:TRUE, it cannot go through an intermediate"
            ));
        }
        match issuers.any(has_signed) {
            true => Ok(()),
            false => Err(self.explain(certificate, webpki::Error::InvalidSignatureForPublicKey)),
        }
    }

    fn explain(&self, certificate: &X509Certificate<'_>, cause: webpki::Error) -> String {
        use webpki::Error::*;
        let issuer = spell(certificate.issuer());
        match cause {
            UnknownIssuer if self.is_system => format!(
                "is not trusted: this system does not know its issuer {issuer:?}; set ssl.truststore.location to \
                 a file with that authority's certificate"
            ),
            UnknownIssuer | EndEntityUsedAsCa => format!(
                "is not trusted: its issuer {issuer:?} is not an authority (CA:TRUE) in the trust store; add the \
                 authority there, and any intermediate certificates to the owner's key store"
            ),
            InvalidSignatureForPublicKey => format!(
                "is not trusted: the signature of its issuer {issuer:?} does not hold; if the trust store has the \
                 right authority of that name, {ALGORITHMS_TO_USE}"
            ),
            CertExpired { .. } => "comes from an intermediate authority that has expired; renew that".into(),
            UnsupportedSignatureAlgorithmContext(_) | UnsupportedSignatureAlgorithmForPublicKeyContext(_) => {
                format!("is signed in a way that is not supported; {ALGORITHMS_TO_USE}")
            }
            _ => format!("is not trusted ({cause}); have {issuer:?} issue it anew"),
        }
    }
}

pub(crate) fn refusal(certificate: &X509Certificate<'_>, fault: &str) -> TlsError {
    TlsError::refusal(format!("the certificate of {:?} {fault}", spell(certificate.subject())))
}

pub(crate) fn check_dates(certificate: &X509Certificate<'_>, now: UnixTime) -> Result<(), String> {
    let (validity, now) = (certificate.validity(), now.as_secs().cast_signed());
    if now > validity.not_after.timestamp() {
        Err(format!("expired on {}; renew it", validity.not_after))
    } else if now < validity.not_before.timestamp() {
        Err(format!("is not valid before {}; check the clocks", validity.not_before))
    } else {
        Ok(())
    }
}

fn check_purpose(certificate: &X509Certificate<'_>, role: Role) -> Result<(), String> {
    let malformed = |cause| format!("is malformed ({cause}); issue it anew");
    let Some(usage) = certificate.extended_key_usage().map_err(malformed)? else { return Ok(()) };
    match role {
        Role::Server if !usage.value.server_auth => {
            Err("is not for servers; add serverAuth to its extended key usage")
        }
        Role::Client if !usage.value.client_auth => {
            Err("is not for clients; add clientAuth to its extended key usage")
        }
        _ => Ok(()),
    }
    .map_err(Into::into)
}

fn is_self_issued(certificate: &X509Certificate<'_>) -> bool {
    certificate.subject() == certificate.issuer()
}

/// `public_key` is a SubjectPublicKeyInfo.
pub(crate) fn is_signed_by(
    public_key: &[u8],
    algorithms: &[&dyn SignatureVerificationAlgorithm],
    message: &[u8],
    signature: &[u8],
) -> bool {
    let public_key = public_key.into();
    RawPublicKeyEntity::try_from(&public_key)
        .is_ok_and(|key| algorithms.iter().any(|&it| key.verify_signature(it, message, signature).is_ok()))
}
