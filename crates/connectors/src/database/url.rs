//! JDBC's URLs.

use kasen_connect::plugin::{Result, Setting, Settings};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::tls;

const URL: &str = "connection.url";

pub const SETTINGS: &[Setting] = &[
    Setting::text(
        URL,
        "`jdbc:postgresql:`, `jdbc:mysql:` or `jdbc:mariadb:`, then `//HOST:PORT/DATABASE`, and \
             perhaps `user`, `password` and `sslmode`.",
    )
    .required(),
    Setting::text("connection.user", "Who logs in."),
    Setting::secret("connection.password", "With what."),
    Setting::text("db.timezone", "A time without a zone is in UTC.").one_of(&["UTC"]),
];

/// Where a server is, and how to get in.
#[derive(Clone)]
pub struct Login {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub database: Option<String>,
    pub tls: TlsMode,
    pub files: tls::Files,
    /// The settings to blame for the address, the login and the client's certificate.
    pub keys: [&'static str; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Disabled,
    Preferred,
    Required,
    VerifyAuthority,
    VerifyName,
}

impl TlsMode {
    /// In the words of any of the three drivers.
    pub fn named(name: &str) -> Option<TlsMode> {
        Some(match &*name.to_lowercase().replace('_', "-") {
            "disable" | "disabled" => TlsMode::Disabled,
            "prefer" | "preferred" => TlsMode::Preferred,
            "require" | "required" | "trust" => TlsMode::Required,
            "verify-ca" => TlsMode::VerifyAuthority,
            "verify-full" | "verify-identity" => TlsMode::VerifyName,
            _ => return None,
        })
    }

    pub fn files(self, settings: &Settings, keys: [&str; 3]) -> Result<tls::Files> {
        if self < TlsMode::VerifyAuthority && settings.optional(keys[0]).is_some() {
            return Err(settings.fault(keys[0], "it is used only in a mode that verifies the server"));
        }
        tls::Files::read(settings, keys, self != TlsMode::Disabled)
    }
}

pub enum Server {
    #[cfg(feature = "postgres")]
    Postgres(Login),
    #[cfg(feature = "mysql")]
    Mysql(Login),
}

/// Runs the same code with a connection to either kind of server.
macro_rules! connected {
    ($server:expr, |$database:ident| $work:expr) => {
        match $server {
            #[cfg(feature = "postgres")]
            $crate::database::url::Server::Postgres(login) => {
                let $database = &mut $crate::database::postgres::Postgres::connect(login).await?;
                $work
            }
            #[cfg(feature = "mysql")]
            $crate::database::url::Server::Mysql(login) => {
                let $database = &mut $crate::database::mysql::Mysql::connect(login).await?;
                $work
            }
        }
    };
}
pub(super) use connected;

impl Server {
    pub fn new(settings: &Settings) -> Result<Server> {
        let malformed = || {
            settings
                .fault(URL, "it is jdbc:postgresql://HOST:PORT/DATABASE, or the same with mysql or mariadb")
        };
        let url = Url::parse(settings.text(URL).trim_start_matches("jdbc:")).map_err(|_| malformed())?;
        let (make, usual_port): (fn(Login) -> Server, u16) = match url.scheme() {
            #[cfg(feature = "postgres")]
            "postgresql" | "postgres" => (Server::Postgres, 5432),
            #[cfg(feature = "mysql")]
            "mysql" | "mariadb" => (Server::Mysql, 3306),
            _ => return Err(malformed()),
        };
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (mut user, mut password, mut mode) =
            (decoded(url.username()), decoded(url.password().unwrap_or_default()), TlsMode::Preferred);
        for (key, value) in url.query_pairs() {
            match (&*key.to_lowercase(), TlsMode::named(&value)) {
                ("user", _) => user = value.into_owned(),
                ("password", _) => password = value.into_owned(),
                ("sslmode", Some(named)) => mode = named,
                ("sslmode", None) => {
                    return Err(settings
                        .fault(URL, "its sslmode is disable, prefer, require, verify-ca or verify-full"));
                }
                _ => {
                    return Err(settings.fault(
                        URL,
                        format_args!(
                            "its parameter {key} is not honoured; there are user, password and sslmode"
                        ),
                    ));
                }
            }
        }
        let database = Some(decoded(url.path().trim_start_matches('/')))
            .filter(|it| !it.is_empty())
            .ok_or_else(malformed)?;
        if user.is_empty() {
            settings.needed("connection.user", "unless the URL has one")?;
        }
        Ok(make(Login {
            host: url.host_str().ok_or_else(malformed)?.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(usual_port),
            user: settings.optional("connection.user").map_or(user, str::to_owned),
            password: settings.optional("connection.password").map_or(password, str::to_owned),
            database: Some(database),
            tls: mode,
            files: mode.files(settings, tls::KEYS)?,
            keys: [URL, "connection.password", tls::KEYS[1]],
        }))
    }
}
