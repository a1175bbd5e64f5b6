//! Certificates in the shapes that operators have.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair, SigningKey,
};

pub struct Cert {
    pub der: Vec<u8>,
    pub key: KeyPair,
    /// In PEM.
    pub intermediates: String,
    params: CertificateParams,
}

pub fn named(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let mut params = CertificateParams::new(Vec::from_iter(hosts.iter().map(|it| it.to_string()))).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

pub fn authority(common_name: &str) -> CertificateParams {
    changed(named(common_name, &[]), |it| it.is_ca = IsCa::Ca(BasicConstraints::Unconstrained))
}

pub fn changed(
    mut params: CertificateParams,
    change: impl FnOnce(&mut CertificateParams),
) -> CertificateParams {
    change(&mut params);
    params
}

pub fn pem(label: &str, der: &[u8]) -> String {
    let text = BASE64_STANDARD.encode(der);
    let lines = Vec::from_iter(text.as_bytes().chunks(64).map(String::from_utf8_lossy));
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

/// The content of the DER value that starts `der`, and what follows it.
pub fn split_value(der: &[u8]) -> (&[u8], &[u8]) {
    match *der {
        [_, 0x82, high, low, ref rest @ ..] => rest.split_at(u16::from_be_bytes([high, low]).into()),
        [_, 0x81, length, ref rest @ ..] | [_, length, ref rest @ ..] => rest.split_at(length.into()),
        _ => panic!("not DER"),
    }
}

fn value(tag: u8, content: &[u8]) -> Vec<u8> {
    match (content.len() as u16).to_be_bytes() {
        [0, length @ ..0x80] => [&[tag, length], content].concat(),
        [0, length] => [&[tag, 0x81, length], content].concat(),
        [high, low] => [&[tag, 0x82, high, low], content].concat(),
    }
}

impl Cert {
    pub fn self_signed(params: CertificateParams) -> Cert {
        Cert::with_key(params, KeyPair::generate().unwrap())
    }

    pub fn with_key(params: CertificateParams, key: KeyPair) -> Cert {
        Cert {
            der: params.self_signed(&key).unwrap().der().to_vec(),
            key,
            intermediates: String::new(),
            params,
        }
    }

    pub fn issue(&self, params: CertificateParams) -> Cert {
        let key = KeyPair::generate().unwrap();
        let der =
            params.signed_by(&key, &Issuer::from_params(&self.params, &self.key)).unwrap().der().to_vec();
        Cert { der, key, intermediates: self.pem() + &self.intermediates, params }
    }

    /// What `openssl x509 -req` writes when it is given no extensions.
    pub fn issue_version_1(&self, common_name: &str) -> Cert {
        let modern = self.issue(named(common_name, &[]));
        let (fields, after) = split_value(split_value(&modern.der).0);
        let algorithm = value(0x30, split_value(after).0);
        let signed = value(0x30, split_value(fields).1);
        let signature = value(0x03, &[&[0], &self.key.sign(&signed).unwrap()[..]].concat());
        Cert { der: value(0x30, &[signed, algorithm, signature].concat()), ..modern }
    }

    pub fn pem(&self) -> String {
        pem("CERTIFICATE", &self.der)
    }
}
