//! Each cloud's client, from the options and the cloud's usual variables.

use std::env;
use std::str::FromStr;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, Certificate, ClientOptions, ObjectStore, RetryConfig};
use reqwest::Url;

use crate::OpenError;
use crate::options::{self, Options, invalid};

pub const S3_OPTIONS: &[&str] = &[
    "access_key_id",
    "allow_http",
    "checksum_algorithm",
    "disable_bulk_delete",
    "endpoint",
    "region",
    "request_payer",
    "secret_access_key",
    "server_side_encryption",
    "session_token",
    "sse_bucket_key_enabled",
    "sse_kms_key_id",
    "unsigned_payload",
    "virtual_hosted_style_request",
];
pub const GCS_OPTIONS: &[&str] = &["allow_http", "endpoint", "service_account_key", "service_account_path"];
pub const AZURE_OPTIONS: &[&str] = &[
    "account_key",
    "account_name",
    "allow_http",
    "client_id",
    "client_secret",
    "endpoint",
    "sas_token",
    "tenant_id",
];

/// Without the second of a pair, the library would pass over the first, and might log in as the machine.
const NEEDS: &[(&str, &str)] = &[
    ("client_secret", "client_id"),
    ("client_secret", "tenant_id"),
    ("session_token", "access_key_id"),
    ("sse_bucket_key_enabled", "server_side_encryption"),
    ("sse_kms_key_id", "server_side_encryption"),
];
/// The library would use one of these, and pass over the others.
const RIVALS: &[&str] = &["account_key", "client_secret", "sas_token"];

/// Enough for a dropped connection or a moment of throttling. Callers back off through anything longer.
const RETRIES: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(50),
        max_backoff: Duration::from_secs(1),
        base: 3.0,
    },
    max_retries: 3,
    retry_timeout: Duration::from_secs(10),
};

pub fn s3(bucket: &str, options: &Options) -> Result<Box<dyn ObjectStore>, OpenError> {
    // Of the library's two endpoints, this is the one that wins.
    let config = Config::<AmazonS3ConfigKey>::read("AWS_", "aws_endpoint_url_s3", options)?;
    let builder = AmazonS3Builder::new().with_client_options(config.client).with_retry(RETRIES);
    let builder = config.pairs.into_iter().fold(builder, |it, (key, value)| it.with_config(key, value));
    boxed(builder.with_bucket_name(bucket).build())
}

pub fn gcs(bucket: &str, options: &Options) -> Result<Box<dyn ObjectStore>, OpenError> {
    let config = Config::read("GOOGLE_", "base_url", options)?;
    let builder = GoogleCloudStorageBuilder::new().with_client_options(config.client).with_retry(RETRIES);
    let builder = config.pairs.into_iter().fold(builder, |it, (key, value)| it.with_config(key, value));
    // Batches use a second API, which no server but Google's has, so no test could cover them.
    boxed(builder.with_bucket_name(bucket).with_disable_bulk_delete(true).build())
}

pub fn azure(container: &str, options: &Options) -> Result<Box<dyn ObjectStore>, OpenError> {
    let config = Config::read("AZURE_", "endpoint", options)?;
    let builder = MicrosoftAzureBuilder::new().with_client_options(config.client).with_retry(RETRIES);
    let builder = config.pairs.into_iter().fold(builder, |it, (key, value)| it.with_config(key, value));
    boxed(builder.with_container_name(container).build())
}

fn boxed(built: object_store::Result<impl ObjectStore>) -> Result<Box<dyn ObjectStore>, OpenError> {
    match built {
        Ok(store) => Ok(Box::new(store)),
        Err(error) => Err(OpenError(format!("remote.storage.option.* does not suffice: {error}"))),
    }
}

struct Config<Key> {
    client: ClientOptions,
    /// A later one wins.
    pairs: Vec<(Key, String)>,
}

impl<Key: FromStr> Config<Key> {
    fn read(variable_start: &str, endpoint_key: &str, options: &Options) -> Result<Config<Key>, OpenError> {
        check(options)?;
        let mut pairs = Vec::new();
        // Half of one identity and half of another would be neither.
        if options.secrets().is_empty() {
            let variables = env::vars_os().filter_map(|(name, value)| {
                let name = name.to_str().filter(|name| name.starts_with(variable_start))?;
                Some((name.to_lowercase(), value.into_string().ok()?))
            });
            pairs.extend(variables);
        }
        let own = options.iter().filter(|(name, _)| !options::HTTP.contains(name));
        let key_of = |name| String::from(if name == "endpoint" { endpoint_key } else { name });
        pairs.extend(own.map(|(name, value)| (key_of(name), value.to_owned())));

        let pairs = pairs.into_iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)));
        let pairs: Vec<(Key, String)> = pairs.collect();
        let client = ClientOptions::new()
            .with_allow_http(pairs.iter().any(|(_, value)| value.starts_with("http://")))
            .with_timeout(options.timeout()?)
            .with_connect_timeout(options.connect_timeout()?);
        let authorities = options.authorities(Certificate::from_pem_bundle)?;
        Ok(Config {
            client: authorities.into_iter().fold(client, ClientOptions::with_root_certificate),
            pairs,
        })
    }
}

fn check(options: &Options) -> Result<(), OpenError> {
    let is_set = |name: &str| options.get(name).is_some();
    if options.get("endpoint").is_some_and(|endpoint| !is_endpoint(endpoint)) {
        return Err(invalid("endpoint", "is not valid: expected https://HOST[:PORT][/PATH], or http://"));
    }
    if let Some((name, needed)) = NEEDS.iter().find(|(name, needed)| is_set(name) && !is_set(needed)) {
        return Err(invalid(name, format_args!("would have no effect; set {needed} as well")));
    }
    match Vec::from_iter(RIVALS.iter().filter(|name| is_set(name)))[..] {
        [one, other, ..] => Err(invalid(one, format_args!("and {other} are two logins; keep one"))),
        _ => Ok(()),
    }
}

fn is_endpoint(text: &str) -> bool {
    let is_bare = |url: Url| !url.authority().contains('@') && url.query().is_none();
    ["http://", "https://"].iter().any(|start| text.starts_with(start)) && Url::parse(text).is_ok_and(is_bare)
}

#[cfg(test)]
mod tests {
    use object_store::azure::AzureConfigKey;
    use object_store::gcp::GoogleConfigKey;

    use super::*;

    /// Any other would be dropped, like a variable that is not meant for the library.
    #[test]
    fn the_library_knows_every_option() {
        fn check<Key: FromStr>(names: &[&str]) {
            for name in names.iter().filter(|name| **name != "endpoint") {
                assert!(name.parse::<Key>().is_ok(), "{name}");
            }
        }
        check::<AmazonS3ConfigKey>(S3_OPTIONS);
        check::<GoogleConfigKey>(GCS_OPTIONS);
        check::<AzureConfigKey>(AZURE_OPTIONS);
    }
}
