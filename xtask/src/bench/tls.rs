//! A TLS listener beside a lone node's plaintext one.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;

use crate::broker::Broker;
use crate::certificates::Authority;

/// The first choice of both brokers, named so that they surely do the same work.
const CIPHER_SUITE: &str = "TLS_AES_256_GCM_SHA384";

pub struct TlsListener {
    pub address: SocketAddr,
    pub command_config: PathBuf,
}

impl TlsListener {
    /// Takes effect at the node's next start.
    pub fn add_to(node: &Broker) -> Result<TlsListener> {
        let (address, authority) = (node.host.spare, Authority::new(node.folder())?);
        let keystore = authority.certify("node", &[address.ip().to_string()])?;
        let for_clients = format!("PLAINTEXT://{},SSL://{address}", node.address);
        let mut listeners = for_clients.clone();
        if node.is_listed_as_voter {
            listeners += &format!(",CONTROLLER://{}", node.host.controller);
        }
        node.add_settings(&[
            ("listeners", listeners),
            ("advertised.listeners", for_clients),
            ("listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT".into()),
            ("ssl.keystore.type", "PEM".into()),
            ("ssl.keystore.location", keystore.display().to_string()),
        ])?;

        let command_config = node.folder().join("client.properties");
        let client = format!(
            "security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location={}\n\
             ssl.cipher.suites={CIPHER_SUITE}\n",
            authority.file.display()
        );
        fs::write(&command_config, client)?;
        Ok(TlsListener { address, command_config })
    }
}
