//! A secured cluster: TLS and a login on every listener, and clients that have only what their ACLs give them.

mod access;
mod users;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tempfile::TempDir;

pub use self::access::Access;
pub use self::users::User;
use crate::broker::Broker;
use crate::certificates::Authority;
use crate::cluster::Cluster;
use crate::workspace;

const MODULES: &str = "org.apache.kafka.common.security";

/// The certificates of a cluster, and its clients' files.
pub struct Security {
    pub authority: PathBuf,
    /// The key and the certificate of [`User::Operator`], for the listener between brokers.
    pub operator_certificate: PathBuf,
    pub tls: Arc<ClientConfig>,
    node_certificate: PathBuf,
    folder: TempDir,
}

impl Security {
    fn new(hosts: impl Iterator<Item = IpAddr>) -> Result<Self> {
        let folder = workspace::scratch()?;
        let authority = Authority::new(folder.path())?;
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(&authority.file)?)?;
        let tls = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?;
        let security = Self {
            node_certificate: authority
                .certify(User::Node.name(), &Vec::from_iter(hosts.map(|ip| ip.to_string())))?,
            operator_certificate: authority.certify(User::Operator.name(), &[])?,
            tls: Arc::new(tls.with_root_certificates(roots).with_no_client_auth()),
            authority: authority.file,
            folder,
        };
        security.write_client_files()?;
        Ok(security)
    }

    /// Clients log in by a password, brokers by their certificate, and the quorum's members by a password.
    fn node_settings(&self) -> Vec<(&'static str, String)> {
        let users = User::ALL.map(|user| format!("user_{}=\"{}\"", user.name(), user.password())).join(" ");
        let plain =
            format!("{MODULES}.plain.PlainLoginModule required {} {users};", User::Node.jaas_options());
        let protocols = "CLIENTS:SASL_SSL,BROKERS:SSL,CONTROLLER:SASL_SSL,BARE:SASL_PLAINTEXT";
        vec![
            ("listener.security.protocol.map", protocols.into()),
            ("inter.broker.listener.name", "BROKERS".into()),
            ("ssl.keystore.type", "PEM".into()),
            ("ssl.keystore.location", self.node_certificate.display().to_string()),
            ("ssl.truststore.type", "PEM".into()),
            ("ssl.truststore.location", self.authority.display().to_string()),
            ("ssl.client.auth", "required".into()),
            ("ssl.principal.mapping.rules", "RULE:^CN=(.*)$/$1/".into()),
            ("sasl.enabled.mechanisms", "PLAIN".into()),
            ("sasl.mechanism.controller.protocol", "PLAIN".into()),
            ("listener.name.clients.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-512".into()),
            ("listener.name.clients.plain.sasl.jaas.config", plain.clone()),
            ("listener.name.clients.scram-sha-512.sasl.jaas.config", scram_module("")),
            ("listener.name.controller.plain.sasl.jaas.config", plain),
            ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer".into()),
            ("super.users", format!("User:{}", User::Node.name())),
            // The audit log would bury what a failure quotes from a node's log.
            ("audit.log.file", "audit.log".into()),
        ]
    }
}

fn scram_module(options: &str) -> String {
    format!("{MODULES}.scram.ScramLoginModule required {options};")
}

impl Cluster {
    /// Secures nodes that have not started yet. [`Cluster::admit_users`] follows the start.
    pub fn secure(&mut self) -> Result<()> {
        let security = Arc::new(Security::new(self.nodes.iter().map(|node| node.address.ip()))?);
        for node in &mut self.nodes {
            node.add_settings(&security.node_settings())?;
            node.add_settings(&[("http.listeners", format!("https://{}", node.http))])?;
            node.listen(&[])?;
            node.security = Some(security.clone());
        }
        Ok(())
    }

    /// Adds a listener without TLS on each node's spare port, for SCRAM and for tokens that nobody signed.
    pub fn add_bare_listener(&mut self) -> Result<()> {
        let tokens = format!(
            "{MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"node\";"
        );
        let validator =
            format!("{MODULES}.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler");
        self.nodes.iter().try_for_each(|node| {
            node.listen(&[("BARE", node.host.spare)])?;
            node.add_settings(&[
                ("listener.name.bare.sasl.enabled.mechanisms", "SCRAM-SHA-512,OAUTHBEARER".into()),
                ("listener.name.bare.scram-sha-512.sasl.jaas.config", scram_module("")),
                ("listener.name.bare.oauthbearer.sasl.jaas.config", tokens.clone()),
                ("listener.name.bare.oauthbearer.sasl.server.callback.handler.class", validator.clone()),
            ])
        })
    }

    pub fn security(&self) -> Option<&Arc<Security>> {
        self.nodes[0].security.as_ref()
    }
}

impl Broker {
    fn listen(&self, more: &[(&str, SocketAddr)]) -> Result<()> {
        let usual = [("CLIENTS", self.address), ("BROKERS", self.host.brokers)];
        let named = usual.iter().chain(more).map(|(name, address)| format!("{name}://{address}"));
        let advertised = Vec::from_iter(named).join(",");
        let controller = if self.is_listed_as_voter {
            format!(",CONTROLLER://{}", self.host.controller)
        } else {
            String::new()
        };
        self.add_settings(&[
            ("listeners", advertised.clone() + &controller),
            ("advertised.listeners", advertised),
        ])
    }
}
