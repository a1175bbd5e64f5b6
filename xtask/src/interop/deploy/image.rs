//! The Dockerfile's last stage, as a sandbox. Its `RUN` lines are not run: the system stands in for them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::Site;
use super::node::{Node, round_trip};
use crate::certificates::Authority;
use crate::interop::Session;
use crate::sandbox::Sandbox;
use crate::workspace;

/// Where Kafka's image has its volume.
pub const DATA: &str = "/var/lib/kafka/data";

/// What `docker stop` allows.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Image {
    pub command: Vec<String>,
    pub user: u32,
    volumes: Vec<String>,
    ports: Vec<u16>,
    directory: String,
    /// Each with its path inside.
    files: Vec<(PathBuf, String)>,
}

impl Image {
    /// An instruction that this does not know is an error, so that none goes unchecked.
    pub fn read(release: &Path) -> Result<Image> {
        let text = fs::read_to_string(release.join("deploy/Dockerfile"))?.replace("\\\n", "");
        let (_, stage) = text.rsplit_once("\nFROM ").context("the Dockerfile has no stage")?;
        let mut image = Image::default();
        for line in stage.lines().skip(1).filter(|line| !line.is_empty() && !line.starts_with('#')) {
            match line.split_once(' ').unwrap_or_default() {
                ("RUN", _) => {}
                ("COPY", rest) => image.copy(release, rest)?,
                ("USER", ids) => image.user = ids.split(':').next().unwrap_or(ids).parse()?,
                ("WORKDIR", folder) => image.directory = folder.to_owned(),
                ("VOLUME", list) => image.volumes = serde_json::from_str(list)?,
                ("EXPOSE", ports) => {
                    image.ports = ports.split(' ').map(str::parse).collect::<Result<_, _>>()?
                }
                ("ENTRYPOINT" | "CMD", list) => {
                    image.command.extend(serde_json::from_str::<Vec<String>>(list)?)
                }
                _ => bail!("the check does not know the Dockerfile's line {line:?}"),
            }
        }
        ensure!(image.user != 0, "the image runs as root");
        Ok(image)
    }

    fn copy(&mut self, release: &Path, arguments: &str) -> Result<()> {
        let words = Vec::from_iter(arguments.split(' '));
        let ["--from=origin", sources @ .., folder] = &words[..] else {
            bail!("COPY {arguments} takes something other than a release's files")
        };
        for source in sources {
            let name = source.trim_start_matches("/release/");
            ensure!(release.join(name).is_file(), "a release has no {source}");
            self.files.push((release.join(name), format!("{folder}{name}")));
        }
        Ok(())
    }

    /// Without volumes, so that a deployment that forgets one fails.
    pub fn container(&self, hostname: &str) -> Result<Sandbox> {
        let mut sandbox = Sandbox::new(hostname)?;
        (sandbox.user, sandbox.directory) = (self.user, self.directory.clone());
        self.files.iter().for_each(|(file, inside)| sandbox.show(file, inside));
        Ok(sandbox)
    }

    /// As `docker run` does, with each exposed port published under its own number.
    fn run(&self, site: &Site, mut container: Sandbox) -> Result<Node> {
        self.volumes.iter().try_for_each(|volume| container.add_volume(volume))?;
        let mut node = site.start(1, container, &self.command)?;
        self.ports.iter().try_for_each(|&port| node.publish(port, port))?;
        node.answers(8080, "/ready", 200)?;
        Ok(node)
    }
}

pub fn check(session: &mut Session, site: &Site) -> Result<()> {
    let image = Image::read(&site.release)?;
    session.record("with no settings it serves its published port", as_it_is(site, &image));
    session.record("it takes a file and secrets from where Kafka's image does", with_mounts(site, &image));
    Ok(())
}

fn as_it_is(site: &Site, image: &Image) -> Result<()> {
    // Docker makes up the name, and the machine does not know it.
    let mut node = image.run(site, image.container("0123456789ab")?)?;
    round_trip(&site.client("")?, None, "")?;
    node.keeps("greetings-0", DATA)?;
    node.stop(GRACE)
}

fn with_mounts(site: &Site, image: &Image) -> Result<()> {
    let folder = workspace::scratch()?;
    let authority = Authority::new(folder.path())?;
    let mut container = image.container("broker")?;
    container
        .write("/etc/kafka/secrets/node.pem", fs::read(authority.certify("node", &["localhost".into()])?)?)?;
    container
        .write("/mnt/shared/config/server.properties", "num.partitions=4\ninter.broker.listener.name=SSL")?;
    let variables =
        [("KAFKA_ADVERTISED_LISTENERS", "SSL://localhost:9092"), ("KAFKA_SSL_KEYSTORE_FILENAME", "node.pem")];
    container.environment.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let mut node = image.run(site, container)?;

    let mut client = site.client("")?;
    client.write("/ca.pem", fs::read(&authority.file)?)?;
    client.write("/client.properties", "security.protocol=SSL\nssl.truststore.location=/ca.pem")?;
    round_trip(&client, None, "--command-config /client.properties")?;
    node.keeps("greetings-3", DATA)?;
    node.stop(GRACE)
}
