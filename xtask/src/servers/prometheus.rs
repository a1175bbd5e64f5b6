//! A Prometheus that scrapes one node every second.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, anyhow};
use reqwest::{Method, Url};
use serde_json::{Value, json};

use super::{Server, shown};
use crate::rest::Rest;
use crate::toolchains;

pub struct Prometheus {
    rest: Rest,
    _server: Server,
}

impl Prometheus {
    pub const JOB: &str = "kasen";

    pub fn start(node: SocketAddr, rules: &Path) -> Result<Prometheus> {
        toolchains::debian_packages(&["prometheus"])?;
        let mut server = Server::prepare()?;
        let (file, address) = (server.path("prometheus.yml"), server.host.http);
        let config = json!({
            "global": { "scrape_interval": "1s", "evaluation_interval": "1s" },
            "rule_files": [rules],
            "scrape_configs": [{ "job_name": Self::JOB, "static_configs": [{ "targets": [node] }] }],
        });
        fs::write(&file, config.to_string())?;
        server.command = Command::new("prometheus");
        server.command.arg(format!("--config.file={}", shown(&file)));
        server.command.arg(format!("--storage.tsdb.path={}", shown(&server.path("data"))));
        server.command.arg(format!("--web.listen-address={address}"));
        server.launch_on(&[address])?;
        Ok(Prometheus { rest: Rest::new(address)?, _server: server })
    }

    /// The `data` of one of its API's routes.
    pub fn get(&self, route: &str) -> Result<Value> {
        let answer = self.rest.call(Method::GET, &format!("/api/v1/{route}"), &Value::Null)?;
        Ok(answer.map_err(|refusal| anyhow!("{}", refusal["error"]))?["data"].take())
    }

    pub fn query(&self, expression: &str) -> Result<Vec<Value>> {
        let url = Url::parse_with_params("http://localhost", [("query", expression)])?;
        let mut data = self.get(&format!("query?{}", url.query().unwrap_or_default()))?;
        Ok(serde_json::from_value(data["result"].take())?)
    }
}
