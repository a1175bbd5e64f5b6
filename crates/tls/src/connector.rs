//! The client's end.

use std::fmt;
use std::sync::Arc;

use kasen_env::{Env, Socket};
use kasen_wire::access::Properties;
use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection};

use crate::options::{self, WallClock, choice};
use crate::renewal::{End, Renewable};
use crate::socket::TlsSocket;
use crate::trust::{Role, Trust};
use crate::verifier::ServerVerifier;
use crate::{Renewal, Sources, TlsError, stores};

/// TLS for outgoing connections.
pub struct Connector(Renewable<Client>);

struct Client {
    config: Arc<ClientConfig>,
    /// What its own trust store says of its own certificate, as a server's and as a client's.
    self_trust: [Result<(), TlsError>; 2],
}

impl Connector {
    /// Waits for the disk.
    pub fn new(properties: &Properties, env: &Env) -> Result<Connector, TlsError> {
        Renewable::new(properties, env).map(Connector)
    }

    /// `host` is the name or address that the server's certificate must have. The caller limits the time.
    pub async fn connect(&self, host: &str, socket: Box<dyn Socket>) -> Result<Box<dyn Socket>, TlsError> {
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(|_| {
            TlsError::new(format!("{host:?} is neither a host name nor an IP address; correct it"))
        })?;
        let session = ClientConnection::new(self.0.current().end.config.clone(), name)?;
        Ok(Box::new(TlsSocket::shake_hands(session.into(), socket).await?))
    }

    /// For HTTPS libraries. Later reloads do not reach the copy.
    pub fn config(&self) -> ClientConfig {
        ClientConfig::clone(&self.0.current().end.config)
    }

    /// Reads the files again, and returns whether anything changed. After an error nothing has.
    pub fn reload(&self, properties: &Properties) -> Result<bool, TlsError> {
        self.0.reload(properties)
    }

    /// Checks a change without making it. None if `sources` are in use already.
    pub fn prepare(&self, sources: &Sources) -> Result<Option<Renewal<'_>>, TlsError> {
        self.0.prepare(sources)
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").finish_non_exhaustive()
    }
}

impl End for Client {
    fn build(
        sources: &Sources,
        own: Option<Arc<CertifiedKey>>,
        clock: WallClock,
    ) -> Result<Client, TlsError> {
        let properties = &sources.properties;
        let modes = [("https", true), ("", false), ("none", false)];
        let checks_name = choice(properties, "ssl.endpoint.identification.algorithm", &modes)?;
        let provider = options::provider(properties, Role::Client)?;
        let trust =
            Trust::new(stores::trusted_certificates(sources)?, provider.signature_verification_algorithms);
        let is_asked_for = options::client_auth(properties)?.is_some();
        let self_trust = [Role::Server, Role::Client].map(|role| {
            let mut shown = own.iter().filter(|_| role == Role::Server || is_asked_for);
            shown.try_for_each(|own| trust.verify(&own.cert[0], &own.cert[1..], role, clock.now()))
        });
        let builder = ClientConfig::builder_with_details(provider, Arc::new(clock))
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(ServerVerifier { trust, checks_name }));
        let mut config = match own {
            Some(own) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own))),
            None => builder.with_no_client_auth(),
        };
        config.resumption = Resumption::disabled();
        Ok(Client { config: Arc::new(config), self_trust })
    }

    /// Nodes have like trust stores, so one that stops trusting itself would be cut off from the others.
    fn check_successor(&self, successor: &Client) -> Result<(), TlsError> {
        let verdicts = self.self_trust.iter().zip(&successor.self_trust);
        verdicts.filter(|(old, _)| old.is_ok()).try_for_each(|(_, new)| new.clone())
    }
}
