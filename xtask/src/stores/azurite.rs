//! Azurite from npm, Microsoft's emulator of Azure Blob Storage.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use anyhow::Result;
use aws_lc_rs::hmac;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use tempfile::TempDir;

use super::{Location, curl};
use crate::broker::TIMEOUT;
use crate::host::Host;
use crate::process::{Process, Run, wait_for};
use crate::{toolchains, workspace};

const ACCOUNT: &str = "kasentests";
const KEY: &[u8] = b"the key of the account at Azurite";
const API_VERSION: &str = "2023-11-03";

pub struct Azurite {
    address: SocketAddr,
    _process: Process,
    _folder: TempDir,
    _host: Host,
}

impl Azurite {
    pub fn start() -> Result<Self> {
        let (folder, host) = (workspace::scratch()?, Host::on_loopback()?);
        let project = toolchains::node_packages("node/azurite", "interop/stores/azurite", "--omit=dev")?;
        let mut command = Command::new(project.join("node_modules/.bin/azurite-blob"));
        command.env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{}", BASE64_STANDARD.encode(KEY)));
        command.args(["--blobHost", "127.0.0.1", "--blobPort", &host.clients.port().to_string()]);
        command.args(["--silent", "--disableTelemetry", "--location"]).arg(folder.path());
        let mut process = Process::spawn(&mut command, b"")?;
        wait_for("Azurite", TIMEOUT, || {
            process.ensure_running()?;
            Ok(TcpStream::connect(host.clients).ok())
        })?;
        Ok(Self { address: host.clients, _process: process, _folder: folder, _host: host })
    }

    /// Creates it.
    pub fn container(&self, name: &str) -> Result<Location> {
        let endpoint = format!("http://{}/{ACCOUNT}", self.address);
        let now = Timestamp::now().strftime("%a, %d %b %Y %T GMT");
        let headers = [format!("x-ms-date:{now}"), format!("x-ms-version:{API_VERSION}")];
        // Shared Key signs the method, eleven standard headers, those above and the resource.
        let (unset, resource) = ("\n".repeat(11), format!("/{ACCOUNT}/{ACCOUNT}/{name}\nrestype:container"));
        let signed = format!("PUT\n{unset}{}\n{resource}", headers.join("\n"));
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, KEY), signed.as_bytes());
        let login = format!("Authorization: SharedKey {ACCOUNT}:{}", BASE64_STANDARD.encode(signature));

        let mut curl = curl()?;
        curl.args(headers.iter().chain([&login]).flat_map(|header| ["--header", header]));
        curl.args(["--request", "PUT", &format!("{endpoint}/{name}?restype=container")]).run(TIMEOUT)?;
        let location = Location::new(&format!("az://{name}/some/prefix")).with("endpoint", endpoint);
        Ok(location.with("account_name", ACCOUNT).with("account_key", BASE64_STANDARD.encode(KEY)))
    }
}
