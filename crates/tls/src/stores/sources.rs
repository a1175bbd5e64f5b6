//! The settings, with the files that they name as those were at one moment.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use kasen_env::{Env, OpenMode};
use kasen_wire::access::Properties;

use super::{KEY_PLACES, TRUST_PLACES, pem};
use crate::TlsError;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Two are equal if nothing has changed between their readings.
#[derive(Clone, PartialEq, Eq)]
pub struct Sources {
    pub(crate) properties: Properties,
    /// By the key that names them.
    files: BTreeMap<&'static str, Vec<u8>>,
}

impl Sources {
    /// Waits for the disk.
    pub fn read(properties: &Properties, env: &Env) -> Result<Sources, TlsError> {
        let mut files = BTreeMap::new();
        for &key in KEY_PLACES.iter().chain(TRUST_PLACES).filter(|key| key.ends_with(".location")) {
            let Some(path) = properties.filled(key) else { continue };
            if path.contains(pem::BEGIN) {
                return Err(TlsError::new(format!("{key} holds PEM text; give it the path of a file")));
            }
            // librdkafka's word for the system's authorities.
            if (key, path) != ("ssl.ca.location", "probe") {
                let unreadable = |cause| {
                    format!("{key}={path:?} cannot be read ({cause}); name a file that this user may read")
                };
                files.insert(
                    key,
                    read_file(env, path.as_ref()).map_err(|cause| TlsError::new(unreadable(cause)))?,
                );
            }
        }
        Ok(Sources { properties: properties.clone(), files })
    }

    /// What `key` holds or names, and how a message refers to it.
    pub(super) fn get(&self, key: &str) -> Option<(&[u8], String)> {
        let value = self.properties.filled(key)?;
        if key.ends_with(".location") {
            Some((self.files.get(key)?, format!("{key}={value:?}")))
        } else {
            Some((value.as_bytes(), key.to_owned()))
        }
    }
}

fn read_file(env: &Env, path: &Path) -> io::Result<Vec<u8>> {
    if env.fs.open(path, OpenMode::ReadOnly)?.size()? > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {MAX_FILE_BYTES} bytes")));
    }
    env.fs.read(path)
}
