//! Key stores and trust stores. What a file holds decides how it is read, since Kafka's default type,
//! JKS, opens PKCS#12 too.

mod pem;
mod pkcs12;
mod sources;

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
pub use sources::Sources;

use crate::{TlsError, names};

/// Kafka's keys, then librdkafka's.
const KEY_PLACES: &[&str] = &[
    "ssl.keystore.location",
    "ssl.keystore.key",
    "ssl.keystore.certificate.chain",
    "ssl.key.location",
    "ssl.key.pem",
    "ssl.certificate.location",
    "ssl.certificate.pem",
];
const TRUST_PLACES: &[&str] =
    &["ssl.truststore.location", "ssl.truststore.certificates", "ssl.ca.location", "ssl.ca.pem"];

#[derive(Default)]
struct Contents {
    keys: Vec<PrivateKeyDer<'static>>,
    certificates: Vec<CertificateDer<'static>>,
}

/// The first key that has a certificate, with its chain. None without a key store.
pub(crate) fn own_certificate(sources: &Sources) -> Result<Option<Arc<CertifiedKey>>, TlsError> {
    let Some((contents, origin)) = gather(sources, "keystore", KEY_PLACES)? else { return Ok(None) };
    let parsed = contents.certificates.iter().map(|der| Ok((der, names::parse(der)?)));
    let mut candidates = parsed.collect::<Result<Vec<_>, TlsError>>()?;
    let mut fault = "holds no private key; add the key of the certificate";
    for key in &contents.keys {
        let Ok(key) = any_supported_type(key) else {
            fault = "holds a key of a kind that is not supported; use RSA with 2048 to 8192 bits, ECDSA with \
                     P-256, P-384 or P-521, or Ed25519";
            continue;
        };
        let public_key = key.public_key();
        let mut next =
            candidates.iter().position(|(_, it)| public_key.as_deref() == Some(it.public_key().raw));
        let mut chain = Vec::new();
        while let Some((der, certificate)) = next.map(|index| candidates.remove(index)) {
            chain.push(der.clone());
            next = candidates.iter().position(|(_, it)| it.subject() == certificate.issuer());
            next = next.filter(|_| certificate.subject() != certificate.issuer());
        }
        if !chain.is_empty() {
            return Ok(Some(Arc::new(CertifiedKey::new(chain, key))));
        }
        fault = "holds no certificate for its private key; add the certificate that was issued for that key";
    }
    Err(TlsError::new(format!("{origin} {fault}")))
}

/// None without a trust store.
pub(crate) fn trusted_certificates(
    sources: &Sources,
) -> Result<Option<Vec<CertificateDer<'static>>>, TlsError> {
    match gather(sources, "truststore", TRUST_PLACES)? {
        Some((contents, origin)) if contents.certificates.is_empty() => {
            Err(TlsError::new(format!("{origin} holds no certificate; add that of the authority to trust")))
        }
        found => Ok(found.map(|(contents, _)| contents.certificates)),
    }
}

/// All that `places` hold, and how a message refers to them.
fn gather(sources: &Sources, store: &str, places: &[&str]) -> Result<Option<(Contents, String)>, TlsError> {
    let kind = sources.properties.filled(&format!("ssl.{store}.type")).unwrap_or("JKS");
    if !["JKS", "PKCS12", "PEM"].iter().any(|known| known.eq_ignore_ascii_case(kind)) {
        return Err(TlsError::new(format!("ssl.{store}.type={kind:?} is not supported; use PKCS12 or PEM")));
    }
    let (mut all, mut origins) = (Contents::default(), Vec::new());
    for &key in places {
        let Some((bytes, origin)) = sources.get(key) else { continue };
        if key != places[0] && sources.get(places[0]).is_some() {
            return Err(TlsError::new(format!("both {} and {key} are set; remove one", places[0])));
        }
        let contents =
            read(sources, store, key, bytes).map_err(|fault| TlsError::new(format!("{origin} {fault}")))?;
        if contents.certificates.iter().any(|der| names::parse(der).is_err()) {
            return Err(TlsError::new(format!(
                "{origin} holds a malformed certificate; copy it again, whole"
            )));
        }
        all.keys.extend(contents.keys);
        all.certificates.extend(contents.certificates);
        origins.push(origin);
    }
    Ok((!origins.is_empty()).then(|| (all, origins.join(" with "))))
}

fn read(sources: &Sources, store: &str, key: &str, bytes: &[u8]) -> Result<Contents, String> {
    let (properties, wants_keys) = (&sources.properties, store == "keystore");
    let text = String::from_utf8_lossy(bytes);
    match bytes {
        [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..] => {
            let path = properties.get(key).unwrap_or_default();
            let [old, new] = [path, &format!("{path}.p12")].map(|path| path.replace('\'', r"'\''"));
            Err(format!(
                "is in Java's own format, which Kasen does not read; convert it with `keytool -importkeystore \
                 -srckeystore '{old}' -destkeystore '{new}' -deststoretype PKCS12` and name the new file"
            ))
        }
        _ if text.contains(pem::BEGIN) => pem::read(&text, properties.filled("ssl.key.password"), wants_keys),
        _ if !key.ends_with(".location") => Err("is not PEM; include the BEGIN and END lines".into()),
        [] => Err("is empty; write the store to it".into()),
        _ => {
            let password_key = format!("ssl.{store}.password");
            pkcs12::read(bytes, properties.get(&password_key).unwrap_or_default(), &password_key, wants_keys)
        }
    }
}
