//! Where a broker is, and how to be let in there.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kasen_cli::Target;
use kasen_env::Env;
use kasen_sasl::Credentials;
use kasen_tls::Connector;

#[derive(Clone)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub security: Arc<Security>,
}

pub struct Security {
    pub connector: Option<Connector>,
    pub credentials: Option<Credentials>,
}

impl Address {
    /// Never empty.
    pub fn all_of(target: &Target) -> Result<Vec<Address>> {
        let (config, env) = (target.servers_and_security()?, Env::os());
        ensure!(!config.bootstrap_servers.is_empty(), "no broker is named; give -b HOST:PORT");
        let security = Arc::new(Security {
            connector: config.tls.map(|tls| Connector::new(tls.properties(), &env)).transpose()?,
            credentials: config.sasl.map(|sasl| sasl.credentials(&env)).transpose()?,
        });
        let parse = |text: &String| {
            let (host, port) = text.rsplit_once(':')?;
            let host = host.trim_matches(['[', ']']).to_owned();
            Some(Address { host, port: port.parse().ok()?, security: security.clone() })
        };
        let checked =
            |text| parse(text).with_context(|| format!("`{text}` is not an address; give HOST:PORT"));
        config.bootstrap_servers.iter().map(checked).collect()
    }

    /// Another broker of the same cluster.
    pub fn beside(&self, host: &str, port: i32) -> Result<Address> {
        let port = port.try_into().with_context(|| format!("{self} names a broker with the port {port}"))?;
        Ok(Address { host: host.to_owned(), port, security: self.security.clone() })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
