//! Encrypting connections.

use std::path::Path;

use kasen_wire::access::Properties;

/// Whom to trust, and which certificate to show. It stands for Kafka's `ssl.*` keys.
///
/// A broker's certificate must come from a trusted authority, and name the host that was dialled.
///
/// ```
/// # use kasen_client::{ClientConfig, Tls};
/// let mut config = ClientConfig::new("kafka.example.com:9093");
/// config.tls = Some(Tls::new().trust_pem_file("ca.pem").identity_pem_file("billing.pem"));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Tls {
    values: Properties,
}

impl Tls {
    /// Trusts the operating system's authorities, and shows no certificate.
    pub fn new() -> Tls {
        Tls::default()
    }

    /// Trusts only the certificates in this PEM text.
    pub fn trust_pem(self, certificates: &str) -> Tls {
        self.set("ssl.truststore.type", "PEM").set("ssl.truststore.certificates", certificates)
    }

    /// Trusts only the certificates in this PEM file.
    pub fn trust_pem_file(self, path: impl AsRef<Path>) -> Tls {
        self.store("ssl.truststore", "PEM", path.as_ref())
    }

    /// Shows this chain of certificates to a broker that asks for one. Both texts are PEM.
    pub fn identity_pem(self, chain: &str, private_key: &str) -> Tls {
        self.set("ssl.keystore.type", "PEM")
            .set("ssl.keystore.certificate.chain", chain)
            .set("ssl.keystore.key", private_key)
    }

    /// The same, from one PEM file that holds the key and the chain.
    pub fn identity_pem_file(self, path: impl AsRef<Path>) -> Tls {
        self.store("ssl.keystore", "PEM", path.as_ref())
    }

    /// The same, from a PKCS#12 file.
    pub fn identity_pkcs12_file(self, path: impl AsRef<Path>, password: &str) -> Tls {
        self.store("ssl.keystore", "PKCS12", path.as_ref()).set("ssl.keystore.password", password)
    }

    /// Sets any of Kafka's `ssl.*` keys. [`Client::new`](crate::Client::new) refuses an unknown one.
    pub fn set(mut self, key: &str, value: &str) -> Tls {
        self.values.set(key, value);
        self
    }

    /// For Kasen's own tools.
    #[doc(hidden)]
    pub fn properties(&self) -> &Properties {
        &self.values
    }

    fn store(self, store: &str, format: &str, path: &Path) -> Tls {
        self.set(&format!("{store}.type"), format).set(&format!("{store}.location"), &path.to_string_lossy())
    }
}
