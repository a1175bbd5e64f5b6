//! MinIO from conda-forge, for the S3 client and as a stand-in for Google Cloud Storage.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::TempDir;

use super::{Location, curl};
use crate::broker::TIMEOUT;
use crate::certificates::Authority;
use crate::host::Host;
use crate::process::{Process, Run, wait_for};
use crate::{toolchains, workspace};

const USER: &str = "kasen-tests";
const PASSWORD: &str = "minio-secret-key";

pub struct Minio {
    pub address: SocketAddr,
    /// Who signed its certificate, if it speaks TLS.
    authority: Option<PathBuf>,
    // Declared before the folder, so that the process ends before its files go.
    process: Process,
    _folder: TempDir,
    _host: Host,
}

impl Minio {
    pub fn start(with_tls: bool) -> Result<Self> {
        let (folder, host) = (workspace::scratch()?, Host::on_loopback()?);
        let certificates = folder.path().join("certificates");
        fs::create_dir(&certificates)?;
        let authority = with_tls.then(|| Authority::new(folder.path())).transpose()?;
        if let Some(authority) = &authority {
            let both = fs::read_to_string(authority.certify("minio", &["127.0.0.1".to_owned()])?)?;
            let (key, certificate) = both.split_at(both.find("-----BEGIN CERT").context("no certificate")?);
            fs::write(certificates.join("private.key"), key)?;
            fs::write(certificates.join("public.crt"), certificate)?;
        }
        let mut command =
            Command::new(toolchains::conda_programs("minio", "interop/stores/minio.txt")?.join("minio"));
        command.env_clear().env("HOME", folder.path());
        command.envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)]);
        command.envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
        command.arg("server").arg(folder.path().join("data")).arg("--certs-dir").arg(certificates);
        let process = Process::spawn(command.args(["--address", &host.clients.to_string()]), b"")?;

        let authority = authority.map(|authority| authority.file);
        let mut minio = Self { address: host.clients, authority, process, _folder: folder, _host: host };
        wait_for("MinIO", TIMEOUT, || {
            minio.process.ensure_running()?;
            Ok(minio.curl("minio/health/cluster")?.run(TIMEOUT).ok())
        })?;
        Ok(minio)
    }

    /// Creates a bucket, and says how the S3 client gets at it.
    pub fn s3_bucket(&self, name: &str) -> Result<Location> {
        self.put(name, "")?;
        Ok(self.location("s3", name).with("access_key_id", USER).with("secret_access_key", PASSWORD))
    }

    /// The same for Google's client, which MinIO can serve only without a login.
    pub fn gcs_bucket(&self, name: &str) -> Result<Location> {
        self.put(name, "")?;
        let account =
            json!({"disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""});
        Ok(self.location("gs", name).with("service_account_key", account))
    }

    pub fn open_to_all(&self, bucket: &str) -> Result<()> {
        let resources = [format!("arn:aws:s3:::{bucket}"), format!("arn:aws:s3:::{bucket}/*")];
        let rule = json!({"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": resources});
        let policy = json!({"Version": "2012-10-17", "Statement": [rule]});
        self.put(&format!("{bucket}?policy="), &policy.to_string())
    }

    fn endpoint(&self) -> String {
        format!("{}://{}", if self.authority.is_some() { "https" } else { "http" }, self.address)
    }

    fn location(&self, scheme: &str, bucket: &str) -> Location {
        let location =
            Location::new(&format!("{scheme}://{bucket}/some/prefix")).with("endpoint", self.endpoint());
        match &self.authority {
            Some(file) => location.with("ca_file", file.display()),
            None => location,
        }
    }

    fn curl(&self, path: &str) -> Result<Command> {
        let mut curl = curl()?;
        if let Some(file) = &self.authority {
            curl.arg("--cacert").arg(file);
        }
        curl.arg(format!("{}/{path}", self.endpoint()));
        Ok(curl)
    }

    fn put(&self, path: &str, body: &str) -> Result<()> {
        let mut curl = self.curl(path)?;
        curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{USER}:{PASSWORD}")]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--retry", "5"]);
        curl.args(["--request", "PUT", "--data-binary", body]).run(TIMEOUT).map(drop)
    }
}
