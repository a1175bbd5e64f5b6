//! The options that say which cluster to talk to, and how.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use kasen_client::{Admin, Client, ClientConfig, Config, Error};

/// What differs from the library's defaults: a person at a terminal wants to hear of trouble sooner.
const DEFAULTS: [(&str, &str); 2] = [("client.id", "kasen-cli"), ("default.api.timeout.ms", "15000")];

#[derive(clap::Args)]
pub struct Target {
    /// Brokers to start from, separated by commas [default: localhost:9092]
    #[arg(short, long, global = true, value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,

    /// A properties file with Kafka's client keys
    #[arg(long, global = true, value_name = "FILE")]
    command_config: Option<PathBuf>,
}

impl Target {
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
        let (config, keys) = self.read(&[])?;
        if let Some(key) = keys.iter().find(|key| !OBEYED.iter().any(|start| key.starts_with(start))) {
            bail!("{key} does not apply to this command; remove it from --command-config");
        }
        Ok(config.client)
    }

    pub(crate) async fn admin(&self) -> Result<Admin> {
        Ok(Admin::new(&connect(&self.config()?).await?))
    }

    /// Like `config`, with a command's own defaults beneath the file.
    pub(crate) fn config_over(&self, defaults: &[(&str, &str)]) -> Result<Config> {
        let (config, _) = self.read(defaults)?;
        if !config.unused_keys.is_empty() {
            let keys = config.unused_keys.join(", ");
            // A notice that cannot be shown is no reason to fail.
            let _ =
                writeln!(io::stderr(), "note: these keys of --command-config have no effect here: {keys}");
        }
        Ok(config)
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
                read().with_context(|| format!("cannot use --command-config {}", path.display()))?
            }
            None => (Config::from_properties(defaults)?, Vec::new()),
        };
        if let Some(servers) = &self.bootstrap_server {
            config.client.bootstrap_servers = ClientConfig::new(servers).bootstrap_servers;
        }
        Ok((config, keys))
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
