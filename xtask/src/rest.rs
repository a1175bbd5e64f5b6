//! Calls to the HTTP routes of a node.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::broker::Broker;
use crate::security::User;

pub struct Rest {
    url: String,
    user: Option<User>,
    client: Client,
    runtime: Runtime,
}

pub struct Begun(Response);

impl Rest {
    pub fn new(address: SocketAddr) -> Result<Rest> {
        let tls = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?;
        let tls = tls.with_root_certificates(RootCertStore::empty()).with_no_client_auth();
        Rest::at(format!("http://{address}"), tls, None)
    }

    /// Logs in as `user` if the node is secured.
    pub fn of(node: &Broker, user: User) -> Result<Rest> {
        let Some(security) = &node.security else { return Rest::new(node.http) };
        Rest::at(format!("https://{}", node.http), ClientConfig::clone(&security.tls), Some(user))
    }

    fn at(url: String, tls: ClientConfig, user: Option<User>) -> Result<Rest> {
        let client = Client::builder().tls_backend_preconfigured(tls).no_proxy().pool_max_idle_per_host(0);
        let client = client.timeout(Duration::from_mins(1)).build()?;
        Ok(Rest { url, user, client, runtime: Builder::new_current_thread().enable_all().build()? })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        match self.user {
            Some(user) => request.basic_auth(user.name(), Some(user.password())),
            None => request,
        }
    }

    /// The answer, or the body of the refusal.
    pub fn call(&self, method: Method, path: &str, body: &Value) -> Result<Result<Value, Value>> {
        self.runtime.block_on(async {
            let request = self.request(method, path);
            let response =
                request.header(CONTENT_TYPE, "application/json").body(body.to_string()).send().await?;
            let (is_success, bytes) = (response.status().is_success(), response.bytes().await?);
            let answer = if bytes.is_empty() { Value::Null } else { serde_json::from_slice(&bytes)? };
            Ok(if is_success { Ok(answer) } else { Err(answer) })
        })
    }

    /// Posts, and returns when the answer has begun. `limit` is for all of it.
    pub fn begin(&self, path: &str, accepted: &str, body: &Value, limit: Duration) -> Result<Begun> {
        let request = self.request(Method::POST, path).timeout(limit);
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
