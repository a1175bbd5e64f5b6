//! A case's credentials as the settings of Java and of librdkafka.

use std::path::PathBuf;

use anyhow::Result;

use super::cases::{Case, Origin, Proof};
use super::issuer::Flaw;
use super::kdc::{Kdc, REALM};
use super::node::{KERBEROS_MODULE, Node, SECURITY, Settings, keytab_line, owned};
use super::{KEYTAB_PRINCIPAL, TICKET_PRINCIPAL, stores};

impl Case {
    /// The KDC that the client believes in.
    pub fn kdc<'a>(&self, node: &'a Node) -> &'a Kdc {
        match self.proof {
            Proof::Tickets(Origin::Impostor) => &node.authorities.impostor,
            _ => &node.authorities.kdc,
        }
    }

    /// The client's ticket cache, which is empty if it has a keytab.
    pub fn tickets(&self, node: &Node) -> Result<PathBuf> {
        match self.proof {
            Proof::Tickets(Origin::Expired) => node.authorities.expired_tickets(),
            Proof::Tickets(_) => self.kdc(node).tickets(TICKET_PRINCIPAL),
            _ => Ok(node.broker.folder().join("client.tickets")),
        }
    }

    fn for_both(&self, node: &Node) -> Settings {
        let mut settings = owned(&[("security.protocol", self.listener.protocol())]);
        settings.extend(self.mechanism().map(|name| ("sasl.mechanism".into(), name.into())));
        settings.extend(match self.proof {
            Proof::Tickets(Origin::OtherService) => owned(&[("sasl.kerberos.service.name", "other")]),
            Proof::Keytab | Proof::Tickets(_) => owned(&[("sasl.kerberos.service.name", "kafka")]),
            _ => Vec::new(),
        });
        settings.push(("bootstrap.servers".into(), node.address(self.listener)));
        settings
    }

    pub fn for_java(&self, node: &Node) -> Result<Settings> {
        let stores = &node.authorities.stores;
        let jaas = |line: String| owned(&[("sasl.jaas.config", &line)]);
        let proof = match self.proof {
            Proof::Certificate(store) => {
                store.into_iter().flat_map(|store| stores.settings("keystore", store)).collect()
            }
            Proof::Password(mechanism, user, password) => {
                let module =
                    if mechanism == "PLAIN" { "plain.PlainLoginModule" } else { "scram.ScramLoginModule" };
                jaas(format!(r#"{SECURITY}.{module} required username="{user}" password="{password}";"#))
            }
            Proof::Token(flaw) => owned(&[
                ("sasl.jaas.config", &format!("{SECURITY}.oauthbearer.OAuthBearerLoginModule required;")),
                (
                    "sasl.login.callback.handler.class",
                    &format!("{SECURITY}.oauthbearer.OAuthBearerLoginCallbackHandler"),
                ),
                ("sasl.oauthbearer.token.endpoint.url", &node.authorities.issuer.token_url()),
                ("sasl.oauthbearer.client.credentials.client.id", &flaw.client_id()),
                ("sasl.oauthbearer.client.credentials.client.secret", "client-secret"),
            ]),
            Proof::Keytab => jaas(keytab_line(self.kdc(node), KEYTAB_PRINCIPAL)),
            Proof::Tickets(_) => {
                let options =
                    format!(r#"useTicketCache=true ticketCache="{}""#, self.tickets(node)?.display());
                jaas(format!("{KERBEROS_MODULE} required refreshKrb5Config=true {options};"))
            }
        };
        let trust =
            if self.proof == Proof::Certificate(Some("client.jks")) { "trust.jks" } else { "trust.p12" };
        Ok([self.for_both(node), stores.settings("truststore", trust).into(), proof].concat())
    }

    pub fn for_librdkafka(&self, node: &Node) -> Settings {
        let stores = &node.authorities.stores;
        let proof = match self.proof {
            Proof::Certificate(Some(store)) => owned(&[
                ("ssl.keystore.location", &stores.path(store)),
                ("ssl.keystore.password", stores::PASSWORD),
            ]),
            Proof::Password(_, user, password) => {
                owned(&[("sasl.username", user), ("sasl.password", password)])
            }
            // It would not show an expired token that it had fetched itself, so that one is handed to it.
            Proof::Certificate(None) | Proof::Token(Flaw::Expired) => Vec::new(),
            Proof::Token(flaw) => owned(&[
                ("sasl.oauthbearer.method", "oidc"),
                ("sasl.oauthbearer.token.endpoint.url", &node.authorities.issuer.token_url()),
                ("sasl.oauthbearer.client.id", &flaw.client_id()),
                ("sasl.oauthbearer.client.secret", "client-secret"),
            ]),
            Proof::Keytab => owned(&[
                ("sasl.kerberos.keytab", &self.kdc(node).keytab(KEYTAB_PRINCIPAL).to_string_lossy()),
                ("sasl.kerberos.principal", &format!("{KEYTAB_PRINCIPAL}@{REALM}")),
            ]),
            Proof::Tickets(_) => owned(&[("sasl.kerberos.min.time.before.relogin", "0")]),
        };
        [self.for_both(node), owned(&[("ssl.ca.location", &stores.path("ca.pem"))]), proof].concat()
    }
}
