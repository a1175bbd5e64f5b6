//! From `remote.storage.url` and its options to a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use reqwest::Url;

use crate::cloud::{self, Cloud};
use crate::options::{self, Options};
use crate::threaded::Threaded;
use crate::tree::{Directory, Hdfs, Staged};
use crate::{OpenError, Store, is_valid_name};

/// Calls nobody: [`probe`](crate::probe) finds out whether the store works.
pub fn open(url: &str, options: &BTreeMap<String, String>) -> Result<Arc<dyn Store>, OpenError> {
    let url = parse(url)?;
    let known = match url.scheme() {
        "s3" => [options::HTTP, cloud::S3_OPTIONS].concat(),
        "gs" => [options::HTTP, cloud::GCS_OPTIONS].concat(),
        "az" => [options::HTTP, cloud::AZURE_OPTIONS].concat(),
        "webhdfs" | "swebhdfs" => [options::HTTP, Hdfs::OPTIONS].concat(),
        "file" => Vec::new(),
        _ => return Err(invalid_url(FORMS)),
    };
    let options = Options::new(options, url.scheme(), &known)?;
    // The HTTP clients ask for the process's provider. One that is already there serves as well.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let secrets = options.secrets();
    let store = connect(&url, &options).map_err(|error| OpenError(secrets.clean(&error.0)))?;
    Ok(Arc::new(Threaded::start(store, secrets)?))
}

const FORMS: &str = "expected s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX, \
                     webhdfs://HOST:PORT/PATH or file:///PATH";

/// The URL is not repeated, since a mistaken one may hold a secret.
fn invalid_url(remedy: &str) -> OpenError {
    OpenError(format!("remote.storage.url is not valid: {remedy}"))
}

fn parse(text: &str) -> Result<Url, OpenError> {
    let url = Url::parse(text).ok().filter(|_| text.contains("://")).ok_or_else(|| invalid_url(FORMS))?;
    if url.authority().contains('@') || url.query().is_some() || url.fragment().is_some() {
        return Err(invalid_url("it has a user or a query; give those as remote.storage.option.*"));
    }
    Ok(url)
}

fn connect(url: &Url, options: &Options) -> Result<Arc<dyn Store>, OpenError> {
    if url.scheme() == "file" {
        let path =
            url.to_file_path().map_err(|()| invalid_url("expected file:///PATH, with three slashes"))?;
        return Ok(Arc::new(Staged::new(Directory::open(path)?)));
    }
    let host = url.host_str().filter(|host| !host.is_empty()).ok_or_else(|| invalid_url(FORMS))?;
    let prefix = url.path().trim_matches('/');
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
    let is_usable = prefix.is_empty() || (is_valid_name(prefix) && prefix.chars().all(is_plain));
    if !is_usable {
        return Err(invalid_url("expected a path of letters, digits and ._- whose parts start with no dot"));
    }
    let bucket = match (url.scheme(), url.port()) {
        ("webhdfs" | "swebhdfs", _) => return Ok(Arc::new(Staged::new(Hdfs::open(url, prefix, options)?))),
        (_, Some(_)) => {
            return Err(invalid_url("it names a bucket; give the server as remote.storage.option.endpoint"));
        }
        ("s3", _) => cloud::s3(host, options)?,
        ("gs", _) => cloud::gcs(host, options)?,
        _ => cloud::azure(host, options)?,
    };
    Ok(Arc::new(Cloud::new(bucket, prefix)))
}
