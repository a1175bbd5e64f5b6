//! The logins that are tried, and what must come of each.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use self::Proof::*;
use super::issuer::{self, Flaw};
use super::node::Listener::{self, *};
use super::node::{PASSWORD, PLAIN_USER};
use super::{TICKET_PRINCIPAL, stores};
use crate::interop::expect::same;

/// Each user may use only the topic and the group of its own name, so a round trip there proves the principal.
pub const USERS: [&str; 6] =
    [stores::CLIENT, PLAIN_USER, SCRAM_USER, issuer::SUBJECT, KEYTAB_USER, TICKET_PRINCIPAL];
/// A topic that only a super user may use.
pub const FORBIDDEN: &str = "forbidden";

pub const SCRAM_USER: &str = "scram-user";
const KEYTAB_USER: &str = "keytab-user";

pub const SHA_256: &str = "SCRAM-SHA-256";
pub const SHA_512: &str = "SCRAM-SHA-512";

#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    /// From the key store of this name.
    Certificate(Option<&'static str>),
    /// A mechanism, a user and a password.
    Password(&'static str, &'static str, &'static str),
    Token(Flaw),
    Keytab,
    Tickets(Origin),
}

/// Where the tickets in a cache come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Sound,
    OtherService,
    Expired,
    Impostor,
}

pub struct Case {
    pub listener: Listener,
    pub proof: Proof,
    /// What is wrong with the proof.
    fault: Option<&'static str>,
}

pub const fn good(listener: Listener, proof: Proof) -> Case {
    Case { listener, proof, fault: None }
}

pub const fn bad(listener: Listener, proof: Proof, fault: &'static str) -> Case {
    Case { listener, proof, fault: Some(fault) }
}

pub const CASES: &[Case] = &[
    good(Pkcs12, Certificate(Some("client.p12"))),
    good(Jks, Certificate(Some("client.jks"))),
    bad(Pkcs12, Certificate(None), "no certificate"),
    bad(Pkcs12, Certificate(Some("expired.p12")), "an expired certificate"),
    bad(Pkcs12, Certificate(Some("untrusted.p12")), "an untrusted certificate"),
    good(Sasl, Password("PLAIN", PLAIN_USER, PASSWORD)),
    good(Brief, Password("PLAIN", PLAIN_USER, PASSWORD)),
    bad(Sasl, Password("PLAIN", PLAIN_USER, "wrong"), "a wrong password"),
    bad(Sasl, Password("PLAIN", SCRAM_USER, PASSWORD), "an unknown user"),
    good(Sasl, Password(SHA_256, SCRAM_USER, PASSWORD)),
    good(Brief, Password(SHA_256, SCRAM_USER, PASSWORD)),
    bad(Sasl, Password(SHA_256, SCRAM_USER, "wrong"), "a wrong password"),
    bad(Sasl, Password(SHA_256, PLAIN_USER, PASSWORD), "an unknown user"),
    good(Sasl, Password(SHA_512, SCRAM_USER, PASSWORD)),
    good(Brief, Password(SHA_512, SCRAM_USER, PASSWORD)),
    bad(Sasl, Password(SHA_512, SCRAM_USER, "wrong"), "a wrong password"),
    bad(Sasl, Password(SHA_512, PLAIN_USER, PASSWORD), "an unknown user"),
    good(Sasl, Token(Flaw::None)),
    good(Brief, Token(Flaw::None)),
    bad(Sasl, Token(Flaw::Audience), "a token for another audience"),
    bad(Sasl, Token(Flaw::Issuer), "a token from another issuer"),
    bad(Sasl, Token(Flaw::Expired), "an expired token"),
    bad(Sasl, Token(Flaw::Signer), "a token signed by an untrusted key"),
    good(Sasl, Keytab),
    good(Brief, Keytab),
    good(Sasl, Tickets(Origin::Sound)),
    bad(Sasl, Tickets(Origin::OtherService), "a ticket for another service"),
    bad(Sasl, Tickets(Origin::Impostor), "a ticket from an untrusted KDC"),
    bad(Sasl, Tickets(Origin::Expired), "an expired ticket"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    Java,
    Confluent,
    Legacy,
    Kcat,
    Kasen,
}

impl Client {
    pub const ALL: [Self; 5] = [Self::Confluent, Self::Legacy, Self::Java, Self::Kcat, Self::Kasen];

    pub fn name(self) -> &'static str {
        match self {
            Self::Java => "Java",
            Self::Confluent => "confluent-kafka",
            Self::Legacy => "kafka-python 2.0.2",
            Self::Kcat => "kcat",
            Self::Kasen => "kasen",
        }
    }

    pub fn tries(self, case: &Case, product: &str) -> bool {
        let is_kerberos = matches!(case.proof, Keytab | Tickets(_));
        match self {
            Self::Java => true,
            // The wheel has no GSSAPI, and librdkafka reads no JKS.
            Self::Confluent => !is_kerberos && case.listener != Jks,
            // A refusal after SaslHandshake v0 is only a closed connection, which this client retries.
            Self::Legacy => !is_kerberos && case.listener == Sasl && case.fault.is_none(),
            // librdkafka 2.0.2 doubles its SCRAM nonce, which Apache Kafka refuses.
            Self::Kcat if matches!(case.proof, Password(SHA_256 | SHA_512, ..)) && product == "kafka" => {
                false
            }
            // Debian's build fetches no tokens and cannot re-authenticate.
            Self::Kcat => !matches!(case.proof, Token(_)) && matches!(case.listener, Pkcs12 | Sasl),
            // Its other logins need no KDC, so `cargo test` has them.
            Self::Kasen => is_kerberos && case.listener == Sasl,
        }
    }
}

/// What a client reports.
#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum Outcome {
    Served { read: String, denial: String },
    Failed { error: String },
}

impl Case {
    pub fn name(&self) -> String {
        let (mechanism, protocol) = (self.mechanism().unwrap_or("mutual TLS"), self.listener.protocol());
        match (self.fault, self.proof) {
            (Some(fault), _) => format!("is refused with {fault} ({mechanism})"),
            _ if self.listener == Brief => format!("re-authenticates by {mechanism} over {protocol}"),
            (_, Certificate(Some(store))) => format!("logs in by {mechanism} from {store}"),
            (_, Keytab) => format!("logs in by {mechanism} from a keytab"),
            (_, Tickets(_)) => format!("logs in by {mechanism} from a ticket cache"),
            _ => format!("logs in by {mechanism}"),
        }
    }

    pub fn mechanism(&self) -> Option<&'static str> {
        match self.proof {
            Certificate(_) => None,
            Password(mechanism, ..) => Some(mechanism),
            Token(_) => Some("OAUTHBEARER"),
            Keytab | Tickets(_) => Some("GSSAPI"),
        }
    }

    /// Also the name of its topic.
    pub fn user(&self) -> &'static str {
        match self.proof {
            Certificate(_) => stores::CLIENT,
            Password(_, user, _) => user,
            Token(_) => issuer::SUBJECT,
            Keytab => KEYTAB_USER,
            Tickets(_) => TICKET_PRINCIPAL,
        }
    }

    /// What the client writes, which no other client of this topic does.
    pub fn value(&self, client: Client) -> String {
        format!("{} {}", client.name(), self.name())
    }

    /// The words of the server's verdict, so that a client's own failure does not pass for one.
    fn refusal(&self) -> &'static str {
        match self.proof {
            Certificate(_) => "alert",
            Token(_) => "invalid_token",
            _ => "Authentication failed",
        }
    }

    pub fn judge(&self, client: Client, outcome: Outcome) -> Result<()> {
        match (self.fault, outcome) {
            (None, Outcome::Served { read, denial }) => {
                let is_denial = denial.to_lowercase().contains("authoriz");
                ensure!(is_denial, "writing to {FORBIDDEN} was not denied, but gave {denial:?}");
                same(read, self.value(client))
            }
            (Some(_), Outcome::Failed { error }) if error.contains(self.refusal()) => Ok(()),
            (_, outcome) => bail!("{outcome:?}"),
        }
    }
}
