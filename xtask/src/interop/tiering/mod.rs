//! Tiered storage against real object stores.

mod contract;
mod story;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use kasen_store::{Listed, Store};
use serde_json::json;
use tokio::runtime::{Builder, Runtime};

use self::story::Stage;
use super::Session;
use super::expect::{PATIENCE, same};
use crate::broker::Broker;
use crate::stores::{Azurite, Hdfs, Location, Minio};

/// In base64, as Azure's keys must be.
const WRONG_KEY: &str = "YSB3cm9uZyBrZXkh";
const DENIED: &str = "denies access";
const UNUSABLE: &str = "cannot be used";

/// What is wrong, where it leads, and what the node must say as it stops.
type Mistake = (&'static str, Location, &'static str);

pub fn run(session: &mut Session) -> Result<()> {
    type Server = fn(&mut Session, &str) -> Result<()>;
    let servers: [(&str, Server, bool); 4] =
        [("s3", s3, false), ("gs", gcs, false), ("az", azure, false), ("webhdfs", hdfs, true)];
    for (name, test, full_only) in servers {
        let is_chosen =
            if session.only.is_empty() { session.full || !full_only } else { name.contains(&session.only) };
        if is_chosen && let Err(error) = test(session, name) {
            session.record(&format!("{name}: the store and the nodes start"), Err(error));
        }
    }
    Ok(())
}

fn s3(session: &mut Session, name: &str) -> Result<()> {
    let minio = Minio::start(true)?;
    let location = minio.s3_bucket("records")?;
    let mut untrusted = location.clone();
    untrusted.options.remove("ca_file");
    let mistakes = [
        ("a wrong key", location.clone().with("secret_access_key", WRONG_KEY), DENIED),
        ("an unknown key id", location.clone().with("access_key_id", "nobody"), DENIED),
        ("a missing bucket", Location { url: "s3://missing".into(), ..location.clone() }, "NoSuchBucket"),
        ("an untrusted certificate", untrusted, UNUSABLE),
    ];
    test(session, name, &location, &mistakes)
}

fn gcs(session: &mut Session, name: &str) -> Result<()> {
    let minio = Minio::start(false)?;
    let location = minio.gcs_bucket("records")?;
    minio.open_to_all("records")?;
    // The client signs its own token with this key, and shows it to the endpoint alone.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?.serialize_pem();
    let account = json!({"client_email": "nobody@example.com", "private_key": key, "private_key_id": "1"});
    // A properties file takes a backslash for an escape.
    let account = account.to_string().replace('\\', r"\\");
    let private = minio.gcs_bucket("private")?;
    let mistakes = [
        ("a bucket without permission", private.clone(), DENIED),
        ("an unknown service account", private.with("service_account_key", account), DENIED),
    ];
    test(session, name, &location, &mistakes)
}

fn azure(session: &mut Session, name: &str) -> Result<()> {
    let azurite = Azurite::start()?;
    let location = azurite.container("records")?;
    let mistakes = [
        ("a wrong key", location.clone().with("account_key", WRONG_KEY), DENIED),
        ("a missing container", Location { url: "az://missing".into(), ..location.clone() }, UNUSABLE),
    ];
    test(session, name, &location, &mistakes)
}

fn hdfs(session: &mut Session, name: &str) -> Result<()> {
    let hdfs = Hdfs::start()?;
    test(
        session,
        name,
        &hdfs.location,
        &[("a wrong user", hdfs.location.clone().with("user", "other"), DENIED)],
    )
}

fn test(session: &mut Session, name: &str, location: &Location, mistakes: &[Mistake]) -> Result<()> {
    let binary = session.kasen_binary()?;
    let bucket = Bucket::at(location.clone())?;
    let outcome = bucket.runtime.block_on(contract::check(&*bucket.store));
    session.record(&format!("{name}: writes, reads ranges, lists and deletes"), outcome);
    for (mistake, location, words) in mistakes {
        session.record(&format!("{name}: {mistake} stops the start"), stops(&binary, location, words));
    }
    for is_secured in session.securings() {
        let nodes = if is_secured { "secured" } else { "open" };
        let bucket = Bucket::at(Location { url: format!("{}/{nodes}", location.url), ..location.clone() })?;
        let record = |step: &str, outcome| session.record(&format!("{name}, {nodes} nodes: {step}"), outcome);
        story::tell(Stage { binary: &binary, bucket: &bucket, is_secured }, record)?;
    }
    Ok(())
}

fn stops(binary: &Path, location: &Location, words: &str) -> Result<()> {
    let mut node = location.with_settings(&[], |settings| Broker::kasen(binary, settings))?;
    node.spawn()?;
    same(node.process()?.wait(PATIENCE)?.code(), Some(1))?;
    let log = node.log();
    ensure!(
        log.contains(words) && log.contains("remote.storage.") && !log.contains(WRONG_KEY),
        "it said {log}"
    );
    Ok(())
}

/// The test's own view of what the nodes have stored.
struct Bucket {
    location: Location,
    store: Arc<dyn Store>,
    runtime: Runtime,
}

impl Bucket {
    fn at(location: Location) -> Result<Bucket> {
        Ok(Bucket { store: location.open()?, location, runtime: Builder::new_current_thread().build()? })
    }

    fn objects(&self) -> Result<Vec<Listed>> {
        let listing = self.runtime.block_on(self.store.list("").try_collect());
        let mut objects: Vec<Listed> = listing.context("cannot list the bucket")?;
        objects.sort();
        Ok(objects)
    }
}
