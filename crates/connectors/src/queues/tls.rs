//! TLS towards a broker. One that misses a client's certificate may hang up without a reason, so its request is noted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kasen_connect::plugin::{Error, Explain, Result, Settings};
use rustls::client::ResolvesClientCert;
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, SignatureScheme};

use crate::tls::{KEYS, client};

pub struct Tls {
    /// `None` for a plain connection.
    pub config: Option<Arc<ClientConfig>>,
    missing: Arc<NoCertificate>,
}

#[derive(Debug, Default)]
struct NoCertificate {
    was_asked_for: AtomicBool,
}

impl ResolvesClientCert for NoCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked_for.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        false
    }
}

impl Tls {
    pub fn new(settings: &Settings, uses_tls: bool) -> Result<Tls> {
        let (mut config, missing) = (client(settings, uses_tls)?, Arc::new(NoCertificate::default()));
        if let (Some(config), None) = (&mut config, settings.optional(KEYS[1])) {
            config.client_auth_cert_resolver = missing.clone();
        }
        Ok(Tls { config: config.map(Arc::new), missing })
    }

    /// Blames a failure to connect on the setting `address`. A broker may ask for a certificate and not need one, so
    /// that is only a hint.
    pub fn blame<T>(&self, connected: std::result::Result<T, impl Into<Error>>, address: &str) -> Result<T> {
        match connected.map_err(Into::into) {
            Err(cause) if self.missing.was_asked_for.load(Ordering::Relaxed) => Err(Error::setting(
                address,
                format_args!(
                    "{cause}; the broker asked for a client certificate, and {} is not set",
                    KEYS[1]
                ),
            )),
            other => other.of_setting(address),
        }
    }
}
