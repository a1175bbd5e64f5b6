//! What a client program is told, so that it reaches a cluster whether or not that is secured.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;

use super::{Security, User, scram_module};
use crate::cluster::Cluster;

/// Those of `interop/README.md`.
const VARIABLES: [&str; 4] = ["INTEROP_AUTHORITY", "INTEROP_USER", "INTEROP_PASSWORD", "INTEROP_CLIENT_FILE"];

#[derive(Clone)]
pub struct Access {
    /// The value for `bootstrap.servers`.
    pub bootstrap: String,
    user: User,
    security: Option<Arc<Security>>,
}

impl Cluster {
    pub fn access(&self, user: User) -> Access {
        Access { bootstrap: self.bootstrap(), user, security: self.security().cloned() }
    }
}

impl Access {
    /// For the programs in `interop/`.
    pub fn grant<'a>(&self, program: &'a mut Command) -> &'a mut Command {
        let Some(security) = &self.security else {
            return VARIABLES.into_iter().fold(program, Command::env_remove);
        };
        let (name, password) = (self.user.name().into(), self.user.password().into());
        let values = [security.authority.clone(), name, password, security.client_file(self.user)];
        program.envs(VARIABLES.into_iter().zip(values))
    }

    /// For the Java client, and Kasen's.
    pub fn properties(&self) -> Vec<(&'static str, String)> {
        self.security.as_ref().map(|security| security.properties(self.user)).unwrap_or_default()
    }

    /// The same as lines of a file, each starting with `prefix`.
    pub fn lines(&self, prefix: &str) -> String {
        lines(prefix, &self.properties())
    }

    /// For Kafka's tools, and Kasen's commands.
    pub fn tool_args(&self) -> Vec<PathBuf> {
        let args =
            |security: &Arc<Security>| vec!["--command-config".into(), security.client_file(self.user)];
        self.security.as_ref().map(args).unwrap_or_default()
    }

    pub fn kcat_args(&self) -> Vec<String> {
        let Some(security) = &self.security else { return Vec::new() };
        vec![
            "-Xsecurity.protocol=SASL_SSL".into(),
            format!("-Xssl.ca.location={}", security.authority.display()),
            "-Xsasl.mechanism=SCRAM-SHA-512".into(),
            format!("-Xsasl.username={}", self.user.name()),
            format!("-Xsasl.password={}", self.user.password()),
        ]
    }
}

impl Security {
    pub(super) fn write_client_files(&self) -> Result<()> {
        let write = |user| fs::write(self.client_file(user), lines("", &self.properties(user)));
        Ok(User::ALL.into_iter().try_for_each(write)?)
    }

    fn client_file(&self, user: User) -> PathBuf {
        self.folder.path().join(format!("{}.properties", user.name()))
    }

    fn properties(&self, user: User) -> Vec<(&'static str, String)> {
        vec![
            ("security.protocol", "SASL_SSL".into()),
            ("ssl.truststore.type", "PEM".into()),
            ("ssl.truststore.location", self.authority.display().to_string()),
            ("sasl.mechanism", "SCRAM-SHA-512".into()),
            ("sasl.jaas.config", scram_module(&user.jaas_options())),
        ]
    }
}

fn lines(prefix: &str, properties: &[(&str, String)]) -> String {
    properties.iter().map(|(key, value)| format!("{prefix}{key}={value}\n")).collect()
}
