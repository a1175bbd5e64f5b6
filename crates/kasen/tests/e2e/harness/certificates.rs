//! A certificate authority, and the files that it issues. They last as long as it does.

use std::path::Path;
use std::sync::Arc;

use kasen_env::Env;
use kasen_tls::Connector;
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use rustls::ClientConfig;
use tempfile::{NamedTempFile, TempDir};

/// What a client trusts, and its own certificate if it has one.
pub type Tls = Arc<ClientConfig>;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// The path of its certificate, in PEM.
    pub truststore: String,
    folder: TempDir,
}

pub struct Issued {
    /// The path of one PEM file with the key and the certificate.
    pub keystore: String,
    pub key_pem: String,
    pub certificate_pem: String,
    pub certificate_der: Vec<u8>,
}

impl Authority {
    /// Each has a name of its own, and trusts no other.
    pub fn new() -> Authority {
        let folder = TempDir::new().unwrap();
        let mut params =
            certificate_for(&format!("CN=Authority {}", folder.path().file_name().unwrap().display()));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        Authority { truststore: new_file(folder.path(), issuer.pem()), issuer, folder }
    }

    /// Good for a client, and for a server on loopback.
    pub fn issue(&self, subject: &str) -> Issued {
        self.sign(&certificate_for(subject))
    }

    pub fn issue_expired(&self, subject: &str) -> Issued {
        let mut params = certificate_for(subject);
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        self.sign(&params)
    }

    pub fn sign(&self, params: &CertificateParams) -> Issued {
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        let (key_pem, certificate_pem) = (key.serialize_pem(), certificate.pem());
        let keystore = self.file(format!("{key_pem}{certificate_pem}"));
        Issued { keystore, key_pem, certificate_pem, certificate_der: certificate.der().to_vec() }
    }

    /// The path of a new file beside the others.
    pub fn file(&self, contents: impl AsRef<[u8]>) -> String {
        new_file(self.folder.path(), contents)
    }

    /// For a node or a client that trusts this authority.
    pub fn settings<'a>(&'a self, own: Option<&'a Issued>) -> Vec<(&'a str, &'a str)> {
        let mut settings =
            vec![("ssl.truststore.type", "PEM"), ("ssl.truststore.location", &self.truststore)];
        if let Some(own) = own {
            settings.extend([("ssl.keystore.type", "PEM"), ("ssl.keystore.location", &own.keystore)]);
        }
        settings
    }

    pub fn client(&self, own: Option<&Issued>) -> Tls {
        tls_client(&self.settings(own))
    }

    /// The contents of a trust store.
    pub fn pkcs12(&self, password: &str) -> Vec<u8> {
        pkcs12(KeyStoreEntry::Certificate(Certificate::from_der(self.issuer.der()).unwrap()), password)
    }
}

impl Issued {
    /// The contents of a key store.
    pub fn pkcs12(&self, password: &str) -> Vec<u8> {
        let key = PrivateKey::from_der(&KeyPair::from_pem(&self.key_pem).unwrap().serialize_der()).unwrap();
        let chain = [Certificate::from_der(&self.certificate_der).unwrap()];
        pkcs12(KeyStoreEntry::PrivateKeyChain(PrivateKeyChain::new("id", key, chain)), password)
    }
}

fn pkcs12(entry: KeyStoreEntry, password: &str) -> Vec<u8> {
    let mut store = KeyStore::new();
    store.add_entry("entry", entry);
    store.writer(password).encryption_iterations(8).mac_iterations(8).write().unwrap()
}

/// From Kafka's client settings.
pub fn tls_client(settings: &[(&str, &str)]) -> Tls {
    Arc::new(Connector::new(&settings.iter().copied().collect(), &Env::os()).unwrap().config())
}

/// For `localhost` and 127.0.0.1. The subject is written as in a principal: `CN=alice,OU=Sales,O=Example`.
pub fn certificate_for(subject: &str) -> CertificateParams {
    let mut params = CertificateParams::new(["localhost".to_owned(), "127.0.0.1".to_owned()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    for (keyword, value) in subject.rsplit(',').map(|part| part.split_once('=').unwrap()) {
        let kind = match keyword {
            "CN" => DnType::CommonName,
            "OU" => DnType::OrganizationalUnitName,
            "O" => DnType::OrganizationName,
            _ => panic!("the harness knows CN, OU and O"),
        };
        params.distinguished_name.push(kind, value);
    }
    params
}

fn new_file(folder: &Path, contents: impl AsRef<[u8]>) -> String {
    let path = NamedTempFile::new_in(folder).unwrap().into_temp_path().keep().unwrap();
    std::fs::write(&path, contents).unwrap();
    path.display().to_string()
}
