//! Whether a listener asks for TLS, a login, both or neither.

use std::fmt;

use crate::SettingsError;
use crate::layers::{Layers, Values};

pub(crate) const PROTOCOL_NAMES: &[&str] = &["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"];
pub(crate) const MAP: &str = "listener.security.protocol.map";

/// Numbered as in Kafka's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Plaintext = 0,
    Ssl = 1,
    SaslPlaintext = 2,
    SaslSsl = 3,
}

impl Protocol {
    pub fn has_tls(self) -> bool {
        matches!(self, Protocol::Ssl | Protocol::SaslSsl)
    }

    pub fn has_sasl(self) -> bool {
        matches!(self, Protocol::SaslPlaintext | Protocol::SaslSsl)
    }

    pub fn code(self) -> i16 {
        self as i16
    }

    pub fn name(self) -> &'static str {
        PROTOCOL_NAMES[self as usize]
    }

    pub(crate) fn named(name: &str) -> Option<Protocol> {
        let all = [Protocol::Plaintext, Protocol::Ssl, Protocol::SaslPlaintext, Protocol::SaslSsl];
        all.into_iter().find(|protocol| protocol.name() == name)
    }

    /// What the map, or else its own name, says of a listener.
    pub(crate) fn of(layers: &Layers, listener: &str) -> Result<Option<Protocol>, SettingsError> {
        let mut mapped = None;
        for item in layers.list(MAP) {
            let item = item.to_uppercase();
            let (name, protocol) = item.split_once(':').unwrap_or_default();
            let protocol = Protocol::named(protocol.trim()).ok_or_else(|| {
                let names = PROTOCOL_NAMES.join(", ");
                layers.invalid(MAP, format_args!("expected NAME:PROTOCOL, with one of {names}"))
            })?;
            if name.trim() == listener && mapped.replace(protocol).is_some_and(|earlier| earlier != protocol)
            {
                return Err(layers.invalid(MAP, format_args!("{listener} has two protocols; remove one")));
            }
        }
        Ok(mapped.or(Protocol::named(listener)))
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
