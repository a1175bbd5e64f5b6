//! The options that say which cluster to talk to, and how.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use kasen_client::{Admin, Client, ClientConfig, Config, Error};
use reqwest::Url;

use crate::api::{Api, Flags, node_url};

const DEFAULT_URL: &str = "http://localhost:8080";

/// What differs from the library's defaults: a person at a terminal wants to hear of trouble sooner.
const DEFAULTS: [(&str, &str); 2] = [("client.id", "kasen-cli"), ("default.api.timeout.ms", "15000")];

#[derive(clap::Args)]
pub struct Target {
    /// Brokers to start from, separated by commas [default: localhost:9092]
    #[arg(short, long, global = true, value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,

    /// A node's HTTP address, for the commands that only Kasen serves [default: http://localhost:8080]
    #[arg(long, global = true, value_parser = node_url)]
    url: Option<Url>,

    /// A properties file with Kafka's client keys
    #[arg(long, global = true, value_name = "FILE")]
    command_config: Option<PathBuf>,

    #[arg(skip)]
    flags: Flags,
}

impl Target {
    /// Another server's HTTP address, which gets nothing of this cluster's login.
    pub(crate) fn of_url(url: Url, command_config: Option<PathBuf>, flags: Flags) -> Target {
        Target { bootstrap_server: None, url: Some(url), command_config, flags }
    }

    /// The defaults, then the file, then `--bootstrap-server`.
    pub fn config(&self) -> Result<Config> {
        self.config_over(&[])
    }

    /// For a command that makes its own connections, and so can obey nothing else in the file.
    pub fn servers_and_security(&self) -> Result<ClientConfig> {
        const OBEYED: [&str; 7] = [
            "bootstrap.servers",
            "config.providers",
            "enable.ssl.",
            "java.security.",
            "sasl.",
            "security.",
            "ssl.",
        ];
        let (config, keys) = self.read_for_brokers(&[])?;
        if let Some(key) = keys.iter().find(|key| !OBEYED.iter().any(|start| key.starts_with(start))) {
            bail!("{key} does not apply to this command; remove it from --command-config");
        }
        Ok(config.client)
    }

    pub(crate) async fn admin(&self) -> Result<Admin> {
        Ok(Admin::new(&connect(&self.config()?).await?))
    }

    /// Whether `--url` was given, or its default goes with that of the brokers.
    pub(crate) fn has_url(&self) -> Result<bool> {
        Ok(self.url.is_some() || !self.names_brokers(&self.read(&[])?.1))
    }

    pub(crate) fn api(&self) -> Result<Api> {
        let (config, keys) = self.read(&[])?;
        ensure!(
            self.url.is_some() || !self.names_brokers(&keys),
            "this command calls a node's HTTP address, not the bootstrap servers; name it with --url"
        );
        note_unused(&config);
        Api::new(self.url.clone().map_or_else(|| DEFAULT_URL.parse(), Ok)?, &config.client, self.flags)
    }

    /// Like `config`, with a command's own defaults beneath the file.
    pub(crate) fn config_over(&self, defaults: &[(&str, &str)]) -> Result<Config> {
        let (config, _) = self.read_for_brokers(defaults)?;
        note_unused(&config);
        Ok(config)
    }

    /// Whoever names one address of a cluster does not mean the default of the other, which may be another cluster's.
    fn read_for_brokers(&self, defaults: &[(&str, &str)]) -> Result<(Config, Vec<String>)> {
        let (config, keys) = self.read(defaults)?;
        ensure!(
            self.url.is_none() || self.names_brokers(&keys),
            "this command speaks Kafka's protocol, not HTTP as --url does; name a broker with -b"
        );
        Ok((config, keys))
    }

    fn names_brokers(&self, keys: &[String]) -> bool {
        self.bootstrap_server.is_some() || keys.iter().any(|key| key == "bootstrap.servers")
    }

    /// Also returns the file's keys.
    fn read(&self, defaults: &[(&str, &str)]) -> Result<(Config, Vec<String>)> {
        let owned = |(key, value): &(&str, &str)| (key.to_string(), value.to_string());
        let defaults = DEFAULTS.iter().chain(defaults).map(owned);
        let (mut config, keys) = match &self.command_config {
            Some(path) => {
                let read = || -> Result<_> {
                    let properties = kasen_properties::read_properties(&std::fs::read(path)?)?;
                    let keys = properties.iter().map(|(key, _)| key.clone()).collect();
                    Ok((Config::from_properties(defaults.chain(properties))?, keys))
                };
                read().with_context(|| format!("cannot use {} {}", self.flags.login, path.display()))?
            }
            None => (Config::from_properties(defaults)?, Vec::new()),
        };
        if let Some(servers) = &self.bootstrap_server {
            config.client.bootstrap_servers = ClientConfig::new(servers).bootstrap_servers;
        }
        Ok((config, keys))
    }
}

fn note_unused(config: &Config) {
    if !config.unused_keys.is_empty() {
        let keys = config.unused_keys.join(", ");
        // A notice that cannot be shown is no reason to fail.
        let _ = writeln!(io::stderr(), "note: these keys of --command-config have no effect here: {keys}");
    }
}

/// Fails at once if no broker is there, where the library would keep trying.
pub(crate) async fn connect(config: &Config) -> Result<Client> {
    let client = Client::new(config.client.clone())?;
    match client.connect().await {
        Ok(()) => Ok(client),
        Err(error @ Error::Connection { .. }) => bail!("{error}, or name another with -b"),
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_address_of_a_cluster_never_goes_with_the_default_of_the_other() {
        let (broker, url) = (Some("127.0.0.1:1".to_owned()), node_url("http://127.0.0.1:2").ok());
        let usable = |bootstrap_server, url| {
            let target = Target { bootstrap_server, url, command_config: None, flags: Flags::default() };
            (target.config().is_ok(), target.api().is_ok())
        };
        assert_eq!(usable(None, None), (true, true));
        assert_eq!(usable(broker.clone(), None), (true, false));
        assert_eq!(usable(None, url.clone()), (false, true));
        assert_eq!(usable(broker, url), (true, true));
    }
}
