//! A container's defaults, which follow Apache Kafka's image: there, loopback reaches nobody.

use crate::key::list_items;
use crate::variables::Variables;
use crate::{Files, Overrides, SettingsError, Sources, read_properties};

/// Where Kafka's image takes a settings file from, if one is mounted.
pub const CONTAINER_FILE: &str = "/mnt/shared/config/server.properties";

impl Sources {
    /// Adds a container's defaults for what no source sets.
    pub fn in_container(mut self, files: Files) -> Result<Sources, SettingsError> {
        let mut given = Overrides::from_iter(read_properties(&self.file)?);
        given.extend(Variables::read(&self.environment, files)?.settings);
        given.extend(self.overrides.iter().cloned());
        let value = |key: &str| given.get(key).filter(|text| !text.trim().is_empty());
        let mut set = |key: &str, value: &str| self.overrides.push((key.to_owned(), value.to_owned()));

        match (value("listeners"), value("advertised.listeners")) {
            (Some(_), _) => {}
            (None, Some(advertised)) => {
                if let Some(listeners) = on_every_interface(advertised) {
                    set("listeners", &listeners);
                }
            }
            (None, None) => {
                set("listeners", "PLAINTEXT://:9092");
                set("advertised.listeners", "PLAINTEXT://localhost:9092");
            }
        }
        for (key, default) in [("log.dir", "/var/lib/kafka/data"), ("http.listeners", "http://:8080")] {
            if !given.contains_key(key) {
                set(key, default);
            }
        }
        Ok(self)
    }
}

/// None if an address is malformed, so that the error is about the key that was written.
fn on_every_interface(advertised: &str) -> Option<String> {
    let listener = |item: &str| {
        let (name, address) = item.split_once("://")?;
        Some(format!("{name}://:{}", address.rsplit_once(':')?.1.parse::<u16>().ok()?))
    };
    Some(list_items(advertised).map(listener).collect::<Option<Vec<_>>>()?.join(","))
}
