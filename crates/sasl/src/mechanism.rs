//! The mechanisms by name.

use kasen_wire::access::ScramMechanism;

use crate::jaas::Module;
use crate::{SetupError, oauth, plain};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mechanism {
    Plain,
    Scram(ScramMechanism),
    OAuthBearer,
    Gssapi,
}

impl Mechanism {
    const ALL: [Mechanism; 5] = [
        Mechanism::Plain,
        Mechanism::Scram(ScramMechanism::Sha256),
        Mechanism::Scram(ScramMechanism::Sha512),
        Mechanism::OAuthBearer,
        Mechanism::Gssapi,
    ];

    /// `key` is the setting that gave the name.
    pub fn parse(key: &str, name: &str) -> Result<Mechanism, SetupError> {
        Mechanism::ALL.into_iter().find(|known| known.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = Mechanism::ALL.map(Mechanism::name).join(", ");
            SetupError::new(key, format!("{name:?} is not a SASL mechanism of Kasen; choose from {known}"))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Mechanism::Plain => plain::NAME,
            Mechanism::Scram(mechanism) => mechanism.name(),
            Mechanism::OAuthBearer => oauth::NAME,
            Mechanism::Gssapi => "GSSAPI",
        }
    }

    /// For a client whose login is refused.
    pub fn remedy(self) -> &'static str {
        match self {
            Mechanism::Plain => "check the user name and password",
            Mechanism::Scram(_) => "check the user name, and that its password was set for this mechanism",
            Mechanism::OAuthBearer => "check the token's expiry, issuer, audience and key",
            Mechanism::Gssapi => "check the principal and the service name; the broker's log has the reason",
        }
    }

    pub fn module(self) -> Module {
        match self {
            Mechanism::Plain => Module::Plain,
            Mechanism::Scram(_) => Module::Scram,
            Mechanism::OAuthBearer => Module::OAuthBearer,
            Mechanism::Gssapi => Module::Kerberos,
        }
    }
}
