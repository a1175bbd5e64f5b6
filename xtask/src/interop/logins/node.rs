//! One node with a listener for each way to log in. Both products get the same settings.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;

use super::issuer::{AUDIENCE, ISSUER};
use super::kdc::{Kdc, REALM};
use super::{Authorities, BROKER_PRINCIPAL};
use crate::broker::{Broker, Program};
use crate::host::Host;

pub type Settings = Vec<(String, String)>;

pub const AUTHORIZER: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
pub const SECURITY: &str = "org.apache.kafka.common.security";
pub const KERBEROS_MODULE: &str = "com.sun.security.auth.module.Krb5LoginModule";

/// A super user of PLAIN.
pub const ADMIN: &str = "admin";
pub const PLAIN_USER: &str = "plain-user";
pub const PASSWORD: &str = "user-secret";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listener {
    /// Mutual TLS from PKCS#12 stores.
    Pkcs12,
    /// Mutual TLS from JKS stores, which for Kasen are first [converted](super::jks::convert).
    Jks,
    /// Every mechanism, over TLS.
    Sasl,
    /// Every mechanism, without TLS and with sessions of 1.5 s. Kafka allows one new login a second.
    Brief,
}

impl Listener {
    const ALL: [Self; 4] = [Self::Pkcs12, Self::Jks, Self::Sasl, Self::Brief];

    pub fn protocol(self) -> &'static str {
        match self {
            Self::Pkcs12 | Self::Jks => "SSL",
            Self::Sasl => "SASL_SSL",
            Self::Brief => "SASL_PLAINTEXT",
        }
    }

    fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }

    fn settings(self, program: Program, authorities: &Authorities) -> Settings {
        let stores = |extension| {
            let keys = authorities.stores.settings("keystore", &format!("node.{extension}"));
            [keys, authorities.stores.settings("truststore", &format!("trust.{extension}"))].concat()
        };
        let mutual = owned(&[("ssl.client.auth", "required")]);
        let settings = match self {
            Self::Pkcs12 => [stores("p12"), mutual],
            Self::Jks if matches!(program, Program::Kasen { .. }) => [stores("jks.p12"), mutual],
            Self::Jks => [stores("jks"), mutual],
            Self::Sasl => [stores("p12"), mechanisms(authorities)],
            Self::Brief => [owned(&[("connections.max.reauth.ms", "1500")]), mechanisms(authorities)],
        };
        let prefix = format!("listener.name.{}", self.name().to_lowercase());
        settings.concat().into_iter().map(|(key, value)| (format!("{prefix}.{key}"), value)).collect()
    }
}

pub struct Node<'a> {
    pub broker: Broker,
    pub authorities: &'a Authorities,
    addresses: [SocketAddr; 4],
    _ports: [Host; 2],
}

impl<'a> Node<'a> {
    pub fn start(program: Program, authorities: &'a Authorities) -> Result<Self> {
        let (host, ports) = (Host::on_loopback()?, [Host::on_loopback()?, Host::on_loopback()?]);
        let addresses = [ports[0].clients, ports[0].controller, ports[1].clients, ports[1].controller];
        let list = |entry: &dyn Fn(Listener) -> String| Listener::ALL.map(entry).join(",");
        let secured = list(&|listener| format!("{}://{}", listener.name(), addresses[listener as usize]));
        let protocols = list(&|listener| format!("{}:{}", listener.name(), listener.protocol()));
        let advertised = format!("PLAINTEXT://{},{secured}", host.clients);
        let mut settings = owned(&[
            ("listeners", &format!("{advertised},CONTROLLER://{}", host.controller)),
            ("advertised.listeners", &advertised),
            (
                "listener.security.protocol.map",
                &format!("PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,{protocols}"),
            ),
            ("authorizer.class.name", AUTHORIZER),
            // The node calls itself without a login. Every client is also shown to lack a super user's rights.
            ("super.users", &format!("User:ANONYMOUS;User:{ADMIN}")),
            ("ssl.principal.mapping.rules", "RULE:^CN=(.*?),OU=Tests$/$1/,DEFAULT"),
            ("sasl.kerberos.service.name", "kafka"),
            (
                "sasl.kerberos.principal.to.local.rules",
                &format!("RULE:[2:$1@$0](.*@{REALM})s/@.*/-User/L,DEFAULT"),
            ),
            ("sasl.oauthbearer.jwks.endpoint.url", &authorities.issuer.jwks_url()),
            ("sasl.oauthbearer.expected.issuer", ISSUER),
            ("sasl.oauthbearer.expected.audience", AUDIENCE),
            ("offsets.topic.replication.factor", "1"),
            ("offsets.topic.num.partitions", "1"),
        ]);
        settings.extend(Listener::ALL.iter().flat_map(|listener| listener.settings(program, authorities)));

        let voters = [host.controller];
        let mut broker = Broker::prepare(program, 1, host, &voters, &borrowed(&settings))?;
        join_realm(&mut broker, &authorities.kdc);
        let java_options = format!(
            "-Djava.security.krb5.conf={} -Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={}",
            authorities.kdc.config().display(),
            authorities.issuer.jwks_url(),
        );
        broker.with_env("JDK_JAVA_OPTIONS", java_options);
        Ok(Self { broker: broker.start()?, authorities, addresses, _ports: ports })
    }

    pub fn address(&self, listener: Listener) -> String {
        self.addresses[listener as usize].to_string()
    }
}

fn mechanisms(authorities: &Authorities) -> Settings {
    let users = format!(r#"user_{ADMIN}="{PASSWORD}" user_{PLAIN_USER}="{PASSWORD}""#);
    let scram = format!("{SECURITY}.scram.ScramLoginModule required;");
    owned(&[
        ("sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER,GSSAPI"),
        ("plain.sasl.jaas.config", &format!("{SECURITY}.plain.PlainLoginModule required {users};")),
        ("scram-sha-256.sasl.jaas.config", &scram),
        ("scram-sha-512.sasl.jaas.config", &scram),
        ("oauthbearer.sasl.jaas.config", &format!("{SECURITY}.oauthbearer.OAuthBearerLoginModule required;")),
        (
            "oauthbearer.sasl.server.callback.handler.class",
            &format!("{SECURITY}.oauthbearer.OAuthBearerValidatorCallbackHandler"),
        ),
        ("gssapi.sasl.jaas.config", &keytab_line(&authorities.kdc, BROKER_PRINCIPAL)),
    ])
}

pub fn keytab_line(kdc: &Kdc, principal: &str) -> String {
    let keytab = kdc.keytab(principal);
    let options = format!(r#"keyTab="{}" principal="{principal}@{REALM}""#, keytab.display());
    format!("{KERBEROS_MODULE} required useKeyTab=true storeKey=true refreshKrb5Config=true {options};")
}

pub fn join_realm(broker: &mut Broker, kdc: &Kdc) {
    for (key, value) in kdc.environment() {
        broker.with_env(key, value);
    }
}

/// Writes a client's settings into the node's folder, over the last client's.
pub fn client_file(broker: &Broker, settings: &Settings) -> Result<PathBuf> {
    let file = broker.folder().join("client.properties");
    fs::write(&file, settings.iter().map(|(key, value)| format!("{key}={value}\n")).collect::<String>())?;
    Ok(file)
}

pub fn owned(settings: &[(&str, &str)]) -> Settings {
    settings.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn borrowed(settings: &Settings) -> Vec<(&str, &str)> {
    settings.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}
