//! Keys and certificates in each form that they are kept in.

use kasen_env::Env;
use kasen_tls::Acceptor;
use kasen_wire::access::Properties;
use p12_keystore::EncryptionAlgorithm::{self, PbeWithHmacSha256AndAes256, PbeWithShaAnd3KeyTripleDesCbc};
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use proptest::prelude::*;
use rcgen::KeyPair;
use tempfile::{NamedTempFile, TempDir};

use crate::certificates::{Cert, authority, named, pem, split_value};
use crate::{Settings, assert_verdict, properties, seeded, setup_error, verdict};

const PASSWORD: &str = "sésame-secret";
const KEYSTORE: &str = "ssl.keystore.location";

fn file(folder: &TempDir, contents: impl AsRef<[u8]>) -> String {
    let path = NamedTempFile::new_in(folder).unwrap().into_temp_path().keep().unwrap();
    std::fs::write(&path, contents).unwrap();
    path.display().to_string()
}

fn pkcs12(chain: &[&Cert], algorithm: EncryptionAlgorithm) -> Vec<u8> {
    let key = PrivateKey::from_der(&chain[0].key.serialize_der()).unwrap();
    let certificates = chain.iter().map(|it| Certificate::from_der(&it.der).unwrap());
    let mut store = KeyStore::new();
    store.add_entry("own", KeyStoreEntry::PrivateKeyChain(PrivateKeyChain::new("id", key, certificates)));
    store
        .writer(PASSWORD)
        .encryption_algorithm(algorithm)
        .encryption_iterations(8)
        .mac_iterations(8)
        .write()
        .unwrap()
}

/// An archive holds its key as encrypted PKCS#8, after the identifier of that kind of bag.
fn encrypted_key(own: &Cert, algorithm: EncryptionAlgorithm) -> String {
    let (archive, end_of_identifier) = (pkcs12(&[own], algorithm), b"\xf7\x0d\x01\x0c\x0a\x01\x02");
    let start = archive.windows(7).position(|bytes| bytes == end_of_identifier).unwrap() + 7;
    pem("ENCRYPTED PRIVATE KEY", split_value(&archive[start..]).0)
}

fn only(settings: Settings) -> Properties {
    settings.iter().copied().collect()
}

#[test]
fn a_key_store_of_any_form_presents_its_whole_chain() {
    let (folder, root) = (TempDir::new().unwrap(), Cert::self_signed(authority("root")));
    let middle = root.issue(authority("middle"));
    let own = middle.issue(named("host", &["host"]));
    let (key, chain) = (own.key.serialize_pem(), own.pem() + &middle.pem());
    let edited = format!("\u{feff}Bag Attributes\n{}subject=x\n{}{key}", middle.pem(), own.pem())
        .replace('\n', " \r\n");
    let (inline_key, inline_chain) = ("ssl.keystore.key", "ssl.keystore.certificate.chain");
    let (store_password, key_password) =
        (("ssl.keystore.password", PASSWORD), ("ssl.key.password", PASSWORD));
    let cases: &[Settings] = &[
        &[(KEYSTORE, &file(&folder, key.clone() + &chain)), ("ssl.keystore.type", "PEM")],
        &[(KEYSTORE, &file(&folder, edited))],
        &[(inline_key, &key.replace('\n', "")), (inline_chain, &chain.replace('\n', " "))],
        &[(inline_key, &key.replace('\n', r"\n")), (inline_chain, &chain)],
        &[
            (inline_key, &encrypted_key(&own, PbeWithHmacSha256AndAes256)),
            (inline_chain, &chain),
            key_password,
        ],
        &[
            (inline_key, &encrypted_key(&own, PbeWithShaAnd3KeyTripleDesCbc)),
            (inline_chain, &chain),
            key_password,
        ],
        &[(KEYSTORE, &file(&folder, pkcs12(&[&own, &middle], PbeWithHmacSha256AndAes256))), store_password],
        &[
            (KEYSTORE, &file(&folder, pkcs12(&[&own, &middle], PbeWithShaAnd3KeyTripleDesCbc))),
            store_password,
        ],
        &[("ssl.key.location", &file(&folder, &key)), ("ssl.certificate.location", &file(&folder, &chain))],
    ];
    let client = only(&[("ssl.ca.location", &file(&folder, root.pem()))]);
    for (index, settings) in cases.iter().enumerate() {
        assert_verdict(&index.to_string(), verdict(&only(settings), &client, "host"), Ok("ANONYMOUS"));
    }
}

#[test]
fn keys_of_each_algorithm_work_in_both_versions() {
    for algorithm in [&rcgen::PKCS_RSA_SHA256, &rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519] {
        let own = Cert::with_key(named("host", &[]), KeyPair::generate_for(algorithm).unwrap());
        for version in ["TLSv1.2", "TLSv1.3"] {
            let both = properties(
                Some(&own),
                &[&own],
                &[("ssl.enabled.protocols", version), ("ssl.client.auth", "required")],
            );
            assert_verdict(
                &format!("{algorithm:?}, {version}"),
                verdict(&both, &both, "host"),
                Ok("CN=host"),
            );
        }
    }
}

#[test]
fn a_key_store_that_serves_as_trust_store_vouches_only_for_its_own_certificate() {
    let (folder, root) = (TempDir::new().unwrap(), Cert::self_signed(authority("root")));
    let (own, sibling) = (root.issue(named("host", &[])), root.issue(named("host", &[])));
    let store = file(&folder, pkcs12(&[&own, &root], PbeWithHmacSha256AndAes256));
    let client = only(&[("ssl.truststore.location", &store), ("ssl.truststore.password", PASSWORD)]);
    for (server, expected) in [(&own, Ok("ANONYMOUS")), (&sibling, Err("is not trusted"))] {
        assert_verdict("", verdict(&properties(Some(server), &[], &[]), &client, "host"), expected);
    }
}

#[test]
fn a_bad_store_names_the_remedy_and_no_secret() {
    let (folder, own) = (TempDir::new().unwrap(), Cert::self_signed(named("host", &[])));
    let (key, other_key) = (own.key.serialize_pem(), KeyPair::generate().unwrap().serialize_pem());
    let (whole, archive) = (key.clone() + &own.pem(), pkcs12(&[&own], PbeWithHmacSha256AndAes256));
    let encrypted = file(&folder, encrypted_key(&own, PbeWithHmacSha256AndAes256) + &own.pem());
    let legacy = "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n-----END RSA PRIVATE KEY-----";
    let cases: &[(Settings, &str)] = &[
        (&[], "set ssl.keystore.location"),
        (&[(KEYSTORE, &format!("{}/missing", folder.path().display()))], "cannot be read"),
        (&[(KEYSTORE, &folder.path().display().to_string())], "cannot be read"),
        (&[(KEYSTORE, &whole)], "path of a file"),
        (&[(KEYSTORE, &file(&folder, ""))], "is empty"),
        (&[(KEYSTORE, &file(&folder, b"\xfe\xed\xfe\xed\0\0\0\x02"))], "keytool -importkeystore"),
        (&[(KEYSTORE, &file(&folder, &key))], "no certificate for its private key"),
        (&[(KEYSTORE, &file(&folder, other_key + &own.pem()))], "no certificate for its private key"),
        (&[(KEYSTORE, &file(&folder, own.pem()))], "no private key"),
        (&[(KEYSTORE, &file(&folder, &whole[..whole.len() - 9]))], "END line"),
        (&[(KEYSTORE, &file(&folder, legacy))], "openssl pkcs8"),
        (&[(KEYSTORE, &file(&folder, pem("PRIVATE KEY", b"other") + &own.pem()))], "not supported"),
        (&[(KEYSTORE, &encrypted)], "set ssl.key.password"),
        (&[(KEYSTORE, &encrypted), ("ssl.key.password", "wrong-secret")], "does not open"),
        (&[(KEYSTORE, &file(&folder, &archive)), ("ssl.keystore.password", "wrong-secret")], "does not open"),
        (&[(KEYSTORE, &file(&folder, &archive[..99]))], "file is whole"),
        (&[(KEYSTORE, &file(&folder, &whole)), ("ssl.keystore.key", &key)], "remove one"),
        (&[("ssl.keystore.key", "bare-secret")], "BEGIN and END"),
        (
            &[(KEYSTORE, &file(&folder, &whole)), ("ssl.truststore.certificates", &key)],
            "holds no certificate",
        ),
    ];
    for &(settings, remedy) in cases {
        let error = setup_error(&only(settings));
        assert!(error.contains(remedy), "expected {remedy:?} in: {error}");
        assert!(!error.contains("-secret") && !error.contains(key.lines().nth(1).unwrap()), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_store_that_is_cut_short_is_refused(is_pem: bool, end: prop::sample::Index) {
        let (folder, own) = (TempDir::new().unwrap(), Cert::self_signed(named("host", &[])));
        let text = own.key.serialize_pem() + own.pem().trim_end();
        let whole = if is_pem { text.into_bytes() } else { pkcs12(&[&own], PbeWithHmacSha256AndAes256) };
        let opens = |bytes: &[u8]| {
            let settings = only(&[(KEYSTORE, &file(&folder, bytes)), ("ssl.keystore.password", PASSWORD)]);
            Acceptor::new(&settings, &Env::os()).is_ok()
        };
        prop_assert!(opens(&whole) && !opens(&whole[..end.index(whole.len())]));
    }
}
