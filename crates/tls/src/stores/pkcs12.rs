//! PKCS#12, as keytool and openssl write it.

use p12_keystore::error::Error;
use p12_keystore::{Pkcs12Archive, PrivateKeyBag};
use rustls::pki_types::PrivateKeyDer;

use super::Contents;
use crate::der::{self, EXPLICIT_0, OCTET_STRING, SEQUENCE};

pub(super) fn read(
    bytes: &[u8],
    password: &str,
    password_key: &str,
    wants_keys: bool,
) -> Result<Contents, String> {
    let archive = Pkcs12Archive::from_pkcs12(bytes, password).map_err(|cause| match cause {
        Error::MacError(_) => format!("does not open with {password_key}; set that to the store's password"),
        _ => format!(
            "cannot be read as PEM or PKCS#12 ({cause}); check that the file is whole, and that {password_key} \
             opens both the store and its key"
        ),
    })?;
    // Of a key's chain, Java trusts only the key's own certificate.
    let takes_all = wants_keys || archive.keys.is_empty();
    let bags = archive.certs.iter().filter(|bag| takes_all || bag.trusted || bag.local_key_id.is_some());
    Ok(Contents {
        certificates: bags.map(|bag| bag.cert.as_der().to_vec().into()).collect(),
        keys: archive.keys.iter().map(key_of).collect(),
    })
}

/// Decrypts PKCS#8 by way of an archive that holds nothing else. Only the archive reader also knows
/// PBE-SHA1-3DES, which is the scheme that Kafka's users are told to use.
pub(super) fn decrypt_key(encrypted: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, String> {
    const VERSION_3: &[u8] = b"\x02\x01\x03";
    const DATA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
    const SHROUDED_KEY_BAG: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";
    let typed =
        |oid: &[u8], content: &[u8]| der::value(SEQUENCE, &[oid, &der::value(EXPLICIT_0, &[content])]);
    let list_of = |item: &[u8]| typed(DATA, &der::value(OCTET_STRING, &[&der::value(SEQUENCE, &[item])]));
    let archive = der::value(SEQUENCE, &[VERSION_3, &list_of(&list_of(&typed(SHROUDED_KEY_BAG, encrypted)))]);
    let key = Pkcs12Archive::from_pkcs12(&archive, password).ok().and_then(|it| it.keys.first().map(key_of));
    key.ok_or_else(|| {
        "has a key that ssl.key.password does not open; correct that, or if it is right, encrypt the key anew \
         with `openssl pkcs8 -topk8 -v2 aes256 -in OLD.pem -out NEW.pem`"
            .into()
    })
}

fn key_of(bag: &PrivateKeyBag) -> PrivateKeyDer<'static> {
    PrivateKeyDer::Pkcs8(bag.key.as_der().to_vec().into())
}
