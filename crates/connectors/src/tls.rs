//! TLS towards other servers.

use std::path::PathBuf;

use kasen_connect::plugin::{Explain, Result, Setting, Settings};
use kasen_env::Env;
use rustls::ClientConfig;

pub const KEYS: [&str; 3] = ["ssl.ca.location", "ssl.certificate.location", "ssl.key.location"];

pub const SETTINGS: &[Setting] = &[
    Setting::text(
        KEYS[0],
        "A PEM file, within `connect.secret.roots`, of the authorities to trust instead of the usual ones.",
    ),
    Setting::text(KEYS[1], "Another, of a certificate to show."),
    Setting::text(KEYS[2], "Another, of its key."),
];

#[derive(Clone, Default)]
pub struct Files {
    pub authorities: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Files {
    /// `keys` are in the order of [`KEYS`].
    pub fn read(settings: &Settings, keys: [&str; 3], uses_tls: bool) -> Result<Files> {
        if let Some(key) = keys.iter().find(|key| !uses_tls && settings.optional(key).is_some()) {
            return Err(settings.fault(key, "the connection is not set to use TLS"));
        }
        let identity = match (settings.secret_file(keys[1])?, settings.secret_file(keys[2])?) {
            (Some(_), None) => return Err(settings.fault(keys[2], "it is needed with a certificate")),
            (None, Some(_)) => return Err(settings.fault(keys[1], "it is needed with a key")),
            (certificate, key) => certificate.zip(key),
        };
        Ok(Files { authorities: settings.secret_file(keys[0])?, identity })
    }
}

/// It checks the server's certificate and name. It is `None` without TLS.
pub fn client(settings: &Settings, uses_tls: bool) -> Result<Option<ClientConfig>> {
    let Files { authorities, identity } = Files::read(settings, KEYS, uses_tls)?;
    let (certificate, key) = identity.unzip();
    let given = KEYS.into_iter().zip([authorities, certificate, key]);
    let properties =
        given.filter_map(|(key, path)| Some((key.to_owned(), path?.display().to_string()))).collect();
    let connector = uses_tls.then(|| kasen_tls::Connector::new(&properties, &Env::os()));
    Ok(connector.transpose().of_setting(KEYS[0])?.map(|it| it.config()))
}
