//! The server's end.

use std::sync::Arc;

use kasen_env::{Env, Socket};
use kasen_wire::access::{Principal, Properties};
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection};

use crate::options::{self, WallClock};
use crate::renewal::{End, Renewable};
use crate::rules::MappingRules;
use crate::socket::TlsSocket;
use crate::trust::{Role, Trust, refusal};
use crate::verifier::ClientVerifier;
use crate::{Renewal, Sources, TlsError, names, stores};

/// TLS for one listener.
pub struct Acceptor(Renewable<Server>);

struct Server {
    config: Arc<ServerConfig>,
    rules: MappingRules,
}

impl Acceptor {
    /// Waits for the disk.
    pub fn new(properties: &Properties, env: &Env) -> Result<Acceptor, TlsError> {
        Renewable::new(properties, env).map(Acceptor)
    }

    /// The principal is that of the client's certificate, if it sent one. The caller limits the time.
    pub async fn accept(
        &self,
        socket: Box<dyn Socket>,
    ) -> Result<(Box<dyn Socket>, Option<Principal>), TlsError> {
        let server = &self.0.current().end;
        let socket =
            TlsSocket::shake_hands(ServerConnection::new(server.config.clone())?.into(), socket).await?;
        let principal = socket.peer_certificate().map(|der| server.principal_of(der)).transpose()?;
        Ok((Box::new(socket), principal))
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

impl Server {
    fn principal_of(&self, der: &[u8]) -> Result<Principal, TlsError> {
        let certificate = names::parse(der)?;
        let name = self.rules.apply(&names::spell(certificate.subject()));
        let fault =
            "matches none of ssl.principal.mapping.rules; add a rule for it, or end the list with DEFAULT";
        name.map(|name| Principal::user(&name)).ok_or_else(|| refusal(&certificate, fault))
    }
}

impl End for Server {
    fn build(
        sources: &Sources,
        own: Option<Arc<CertifiedKey>>,
        clock: WallClock,
    ) -> Result<Server, TlsError> {
        let properties = &sources.properties;
        let own = own.ok_or_else(|| {
            TlsError::new(
                "TLS needs a certificate; set ssl.keystore.location to a PKCS#12 or PEM file that has one",
            )
        })?;
        let rules =
            MappingRules::parse(properties.filled("ssl.principal.mapping.rules").unwrap_or("DEFAULT"))
                .map_err(|cause| TlsError::new(format!("in ssl.principal.mapping.rules, {cause}")))?;
        let provider = options::provider(properties, Role::Server)?;
        let (store, algorithms) =
            (stores::trusted_certificates(sources)?, provider.signature_verification_algorithms);
        let builder = ServerConfig::builder_with_details(provider, Arc::new(clock))
            .with_safe_default_protocol_versions()?;
        let builder = match options::client_auth(properties)? {
            None => builder.with_no_client_auth(),
            Some(is_required) => {
                if store.is_none() {
                    tracing::warn!(
                        "ssl.client.auth is on without a trust store, so any public authority can issue a \
                         client's certificate; set ssl.truststore.location"
                    );
                }
                let trust = Trust::new(store, algorithms);
                builder.with_client_cert_verifier(Arc::new(ClientVerifier { trust, is_required }))
            }
        };
        let mut config = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(own)));
        // By default AES-GCM comes first, which the processor does itself.
        config.ignore_client_order = true;
        // A resumed session would skip the check of a certificate that has expired since.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Server { config: Arc::new(config), rules })
    }
}
