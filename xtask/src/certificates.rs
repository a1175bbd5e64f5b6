//! An authority of our own, and the certificates that it signs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};

pub struct Authority {
    /// Its own certificate, as a PEM file.
    pub file: PathBuf,
    issuer: CertifiedIssuer<'static, KeyPair>,
}

impl Authority {
    /// Its files go into `folder`.
    pub fn new(folder: &Path) -> Result<Self> {
        let mut params = params("Kasen's tests", &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let file = folder.join("ca.pem");
        fs::write(&file, issuer.pem())?;
        Ok(Self { file, issuer })
    }

    /// Writes a key and a certificate for `CN=name` on `hosts` into one file, which is a key store of type PEM.
    pub fn certify(&self, name: &str, hosts: &[String]) -> Result<PathBuf> {
        let key = KeyPair::generate()?;
        let mut params = params(name, hosts)?;
        // Python's strict checks ask for it.
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &self.issuer)?;
        let file = self.file.with_file_name(format!("{name}.pem"));
        fs::write(&file, key.serialize_pem() + &certificate.pem())?;
        Ok(file)
    }
}

fn params(name: &str, hosts: &[String]) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}
