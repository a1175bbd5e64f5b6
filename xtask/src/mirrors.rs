//! `kasen mirror`, run as an operator runs it.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::broker::{Broker, TIMEOUT};
use crate::process::Run;

#[derive(Debug, Deserialize)]
pub struct Partition {
    pub topic: String,
    pub state: String,
    pub copied: Option<i64>,
    pub source_end: Option<i64>,
    pub reason: Option<String>,
}

/// The command, aimed at one node.
pub struct Mirrors<'a> {
    pub binary: &'a Path,
    pub node: &'a Broker,
}

impl Mirrors<'_> {
    /// No argument may hold a space.
    pub fn ask<T: DeserializeOwned>(&self, arguments: &str) -> Result<T> {
        let mut command = Command::new(self.binary);
        command.arg("mirror").args(arguments.split(' ')).args(["--json", "--url", &self.node.url()]);
        Ok(serde_json::from_str(&command.run(TIMEOUT)?)?)
    }

    pub fn tell(&self, arguments: &str) -> Result<()> {
        self.ask::<IgnoredAny>(arguments).map(drop)
    }

    /// By topic, and then by index.
    pub fn partitions(&self, mirror: &str) -> Result<Vec<Partition>> {
        #[derive(Deserialize)]
        struct Status {
            partitions: Vec<Partition>,
        }
        Ok(self.ask::<Status>(&format!("describe {mirror}"))?.partitions)
    }
}
