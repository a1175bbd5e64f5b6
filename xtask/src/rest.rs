//! Calls to the HTTP routes of a node that has no login.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Method, Response, StatusCode};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

pub struct Rest {
    address: SocketAddr,
    client: Client,
    runtime: Runtime,
}

pub struct Begun(Response);

impl Rest {
    pub fn new(address: SocketAddr) -> Result<Rest> {
        let tls = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?;
        let tls = tls.with_root_certificates(RootCertStore::empty()).with_no_client_auth();
        let client = Client::builder().tls_backend_preconfigured(tls).no_proxy().pool_max_idle_per_host(0);
        let client = client.timeout(Duration::from_mins(1)).build()?;
        Ok(Rest { address, client, runtime: Builder::new_current_thread().enable_all().build()? })
    }

    /// The answer, or the body of the refusal.
    pub fn call(&self, method: Method, path: &str, body: &Value) -> Result<Result<Value, Value>> {
        self.runtime.block_on(async {
            let request = self.client.request(method, format!("http://{}{path}", self.address));
            let response =
                request.header(CONTENT_TYPE, "application/json").body(body.to_string()).send().await?;
            let (is_success, bytes) = (response.status().is_success(), response.bytes().await?);
            let answer = if bytes.is_empty() { Value::Null } else { serde_json::from_slice(&bytes)? };
            Ok(if is_success { Ok(answer) } else { Err(answer) })
        })
    }

    /// Posts, and returns when the answer has begun. `limit` is for all of it.
    pub fn begin(&self, path: &str, accepted: &str, body: &Value, limit: Duration) -> Result<Begun> {
        let request = self.client.post(format!("http://{}{path}", self.address)).timeout(limit);
        Ok(Begun(
            self.block_on(async { request.header(ACCEPT, accepted).body(body.to_string()).send().await })?,
        ))
    }

    pub fn finish(&self, Begun(response): Begun) -> Result<(StatusCode, Vec<u8>)> {
        Ok((response.status(), self.block_on(response.bytes())?.into()))
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }
}
