//! MirrorMaker 2, which writes to one node of Apache Kafka. It opens no port.

use std::fs;

use anyhow::Result;

use super::Server;
use crate::jvm::Jars;
use crate::process::Process;

/// What comes before `replication.factor` in the settings for the topics that it creates.
const ITS_TOPICS: [&str; 7] = [
    "",
    "config.storage.",
    "offset.storage.",
    "status.storage.",
    "checkpoints.topic.",
    "heartbeats.topic.",
    "offset-syncs.topic.",
];

pub struct MirrorMaker(Server);

impl MirrorMaker {
    /// `target` is the name that `properties` gives the cluster to write to. It returns before anything is copied.
    pub fn start(properties: &str, target: &str, jvm_flags: &[&str]) -> Result<MirrorMaker> {
        let mut server = Server::prepare()?;
        let file = server.path("mm2.properties");
        let alone = ITS_TOPICS.map(|topic| format!("{topic}replication.factor=1\n")).concat();
        fs::write(&file, format!("{properties}\n{alone}"))?;
        let flags = [jvm_flags, &["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]].concat();
        server.command =
            Jars::fetch("mirrormaker-4.3")?.java(&flags, "org.apache.kafka.connect.mirror.MirrorMaker");
        server.command.arg(file).args(["--clusters", target]);
        server.launch(|| Some(()))?;
        Ok(MirrorMaker(server))
    }

    pub fn process(&mut self) -> &mut Process {
        self.0.process.as_mut().expect("it has been launched")
    }
}
