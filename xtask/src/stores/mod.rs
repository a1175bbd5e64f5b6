//! Real object stores on loopback. Each is installed on first use, and ends with its data when it is dropped.

mod azurite;
mod hdfs;
mod minio;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use kasen_store::Store;

pub use self::azurite::Azurite;
pub use self::hdfs::Hdfs;
pub use self::minio::Minio;
use crate::toolchains;

/// How a node gets at a store.
#[derive(Clone)]
pub struct Location {
    pub url: String,
    pub options: BTreeMap<String, String>,
}

impl Location {
    fn new(url: &str) -> Self {
        Self { url: url.to_owned(), options: BTreeMap::new() }
    }

    pub fn with(mut self, option: &str, value: impl ToString) -> Self {
        self.options.insert(option.to_owned(), value.to_string());
        self
    }

    /// Calls `prepare` with `others` and the settings that name this store.
    pub fn with_settings<T>(&self, others: &[(&str, &str)], prepare: impl FnOnce(&[(&str, &str)]) -> T) -> T {
        let names = Vec::from_iter(self.options.keys().map(|name| format!("remote.storage.option.{name}")));
        let mut settings = vec![("remote.storage.url", self.url.as_str())];
        settings.extend(names.iter().zip(self.options.values()).map(|(name, value)| (&**name, &**value)));
        prepare(&[others, &settings].concat())
    }

    pub fn open(&self) -> Result<Arc<dyn Store>> {
        Ok(kasen_store::open(&self.url, &self.options)?)
    }
}

/// Makes buckets, which Kasen never does.
pub fn curl() -> Result<Command> {
    toolchains::debian_program("curl", "curl")?;
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*"]);
    Ok(curl)
}
