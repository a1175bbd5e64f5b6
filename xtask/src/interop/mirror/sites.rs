//! Three nodes of Apache Kafka, three of Kasen, and the Java programs that use them.

use std::path::PathBuf;

use anyhow::Result;

use crate::cluster::{Cluster, REPLICATED};
use crate::interop::clients::driver::Driver;
use crate::jvm::{Classes, Jars, SHORT_LIVED};
use crate::mirrors::Mirrors;
use crate::servers::ZooKeeper;
use crate::talker::Talker;

type Settings = &'static [(&'static str, &'static str)];

const EVERYWHERE: Settings = &[
    ("auto.create.topics.enable", "false"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("log.cleaner.backoff.ms", "500"),
    ("offsets.topic.num.partitions", "3"),
    ("transaction.state.log.num.partitions", "3"),
];
const AUTHORIZED: Settings = &[
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
    ("super.users", "User:ANONYMOUS"),
];
/// So that a killed broker is soon replaced.
const OLD: Settings =
    &[("zookeeper.session.timeout.ms", "9000"), ("zookeeper.connection.timeout.ms", "60000")];

#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    /// 4.4.
    Current,
    /// 2.8, with ZooKeeper.
    Old,
}

pub struct Sites<'a> {
    pub kafka: Cluster,
    pub kasen: Cluster,
    pub binary: PathBuf,
    pub programs: Classes<'a>,
    drivers: Classes<'a>,
    zookeeper: Option<ZooKeeper>,
}

impl<'a> Sites<'a> {
    pub fn start(release: Release, binary: PathBuf, jars: &'a Jars) -> Result<Self> {
        let (programs, drivers) = (jars.compile("interop/mirror")?, jars.compile("interop/java")?);
        let settings = [REPLICATED, EVERYWHERE, AUTHORIZED].concat();
        let zookeeper = (release == Release::Old).then(ZooKeeper::start).transpose()?;
        let kafka = match &zookeeper {
            Some(zookeeper) => {
                Cluster::old_kafka(zookeeper.address(), &[REPLICATED, EVERYWHERE, OLD].concat())?
            }
            None => Cluster::kafka(SHORT_LIVED, &settings)?,
        };
        let (kafka, kasen) = (kafka.start()?, Cluster::kasen(&binary, &settings)?.start()?);
        Ok(Sites { kafka, kasen, binary, programs, drivers, zookeeper })
    }

    pub fn mirrors(&self) -> Mirrors<'_> {
        Mirrors { binary: &self.binary, node: &self.kasen.nodes[0] }
    }

    /// The arguments that create a mirror of Kafka.
    pub fn creation(&self, mirror: &str, topics: &str) -> String {
        format!("create {mirror} --source {} --topics {topics}", self.kafka.bootstrap())
    }

    pub fn driver(&self, cluster: &Cluster) -> Result<Driver> {
        Driver::start(self.drivers.program("Driver").arg(cluster.bootstrap()))
    }

    /// Starts `Writers` or `Copying`. Nothing but the address differs between the clusters.
    pub fn application(&self, class: &str, cluster: &Cluster) -> Result<Talker> {
        let is_older = self.zookeeper.is_some().to_string();
        Talker::spawn(self.programs.program(class).args([&cluster.bootstrap(), &is_older, cluster.name()]))
    }
}
