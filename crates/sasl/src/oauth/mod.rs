//! OAUTHBEARER (RFC 7628) with JSON Web Tokens.

mod client;
mod endpoint;
mod jwt;
mod key_set;
mod key_source;
pub(crate) mod message;
mod token_cache;
mod token_source;
mod validator;

pub(crate) use client::Client;
pub use key_set::KeySet;
pub use token_source::TokenProvider;
pub(crate) use validator::Validator;

pub(crate) const NAME: &str = "OAUTHBEARER";

/// One JAAS entry serves a node both as a server and as a client, so both sides know every option.
const OPTIONS: &[&str] = &[
    "clientId",
    "clientSecret",
    "scope",
    "extension_*",
    "ssl.truststore.*",
    "ssl.keystore.*",
    "ssl.key.password",
    "ssl.protocol",
    "ssl.enabled.protocols",
    "ssl.cipher.suites",
    "ssl.endpoint.identification.algorithm",
    "unsecuredLoginStringClaim_*",
    "unsecuredLoginNumberClaim_*",
    "unsecuredLoginListClaim_*",
    "unsecuredLoginExtension_*",
    "unsecuredLoginLifetimeSeconds",
    "unsecuredLoginPrincipalClaimName",
    "unsecuredLoginScopeClaimName",
    "unsecuredValidatorPrincipalClaimName",
    "unsecuredValidatorScopeClaimName",
    "unsecuredValidatorRequiredScope",
    "unsecuredValidatorAllowableClockSkewMs",
];
