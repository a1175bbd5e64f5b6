//! Debezium's own connector for PostgreSQL, in a worker of Kafka Connect.

use std::fs;

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;

use super::{Server, shown};
use crate::connectors::Api;
use crate::jvm::Jars;
use crate::process::Run;
use crate::workspace;

pub struct Debezium {
    server: Server,
    pub api: Api,
}

impl Debezium {
    pub fn start(bootstrap: &str, jvm_flags: &[&str]) -> Result<Debezium> {
        let mut server = Server::prepare()?;
        let (plugins, file, api) =
            (server.path("plugins"), server.path("worker.properties"), Api::at(server.host.http)?);
        fs::create_dir(&plugins)?;
        let mut copy = std::process::Command::new("cp");
        copy.arg("-r").arg(Jars::fetch("debezium-3.7")?.folder).arg(&plugins).run(crate::broker::TIMEOUT)?;
        let usual = fs::read_to_string(workspace::root().join("examples/kafka-connect/worker.properties"))?;
        let own = [
            format!(
                "bootstrap.servers={bootstrap}\nlisteners=http://{}\nplugin.path={}",
                server.host.http,
                shown(&plugins)
            ),
            ["key", "value"]
                .map(|it| format!("{it}.converter=org.apache.kafka.connect.json.JsonConverter"))
                .join("\n"),
            "exactly.once.source.support=disabled\n".to_owned(),
        ];
        fs::write(&file, format!("{usual}\n{}", own.join("\n")))?;
        let flags = [jvm_flags, &["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]].concat();
        server.command = Jars::of_example("kafka-connect")?
            .java(&flags, "org.apache.kafka.connect.cli.ConnectDistributed");
        server.command.arg(file);
        server.launch(|| api.call(Method::GET, "/health", Value::Null).ok())?;
        Ok(Debezium { server, api })
    }

    pub fn pid(&self) -> u32 {
        self.server.process.as_ref().expect("it has been launched").pid()
    }
}
