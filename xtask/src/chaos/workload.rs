//! The client programs that write and read throughout a run. `interop/README.md` describes their lines.

use std::process::Command;

use anyhow::{Context, Result, bail};

use super::history::{Client, Sighting, Testimony};
use super::topic::{NAME, PARTITIONS};
use crate::jvm::Classes;
use crate::security::Access;
use crate::talker::Talker;
use crate::{toolchains, workspace};

/// The variable whose value divides the rate of a program's writes.
pub const SLOWDOWN: &str = "INTEROP_SLOWDOWN";

/// The offset after the highest one seen in each partition.
pub type Ends = [usize; PARTITIONS];

/// Installs what the client's program needs.
pub fn command(client: Client, java: &Classes) -> Result<Command> {
    match client {
        Client::Java => Ok(java.program("Workload")),
        Client::Librdkafka => {
            let mut python = Command::new(toolchains::python("current")?);
            python.arg("-B").arg(workspace::root().join("interop/python/workload.py"));
            Ok(python)
        }
    }
}

/// One producer and a group of two consumers.
pub struct Workload {
    pub client: Client,
    pub testimony: Testimony,
    pub written: Ends,
    pub read: Ends,
    /// The producer has stopped, and all that it sent is acknowledged.
    pub flushed: bool,
    pub program: Talker,
}

impl Workload {
    pub fn start(client: Client, mut command: Command, access: &Access, slowdown: f64) -> Result<Self> {
        access.grant(&mut command).env(SLOWDOWN, slowdown.to_string()).args([
            &access.bootstrap,
            NAME,
            &PARTITIONS.to_string(),
            &format!("{client:?}"),
        ]);
        let program = Talker::spawn(&mut command)?;
        let (testimony, written, read) = Default::default();
        Ok(Self { client, testimony, written, read, flushed: false, program })
    }

    pub fn stop_producing(&mut self) -> Result<()> {
        self.program.say("flush")
    }

    /// Takes in what the program has reported. It ends at the first error that its library does not overcome.
    pub fn listen(&mut self) -> Result<()> {
        for line in self.program.news().with_context(|| format!("the {:?} client failed", self.client))? {
            self.note(&line).with_context(|| format!("the {:?} client wrote {line:?}", self.client))?;
        }
        Ok(())
    }

    fn note(&mut self, line: &str) -> Result<()> {
        let (sightings, ends, place) = match line.split_once(' ') {
            Some(("acknowledged", place)) => (&mut self.testimony.acknowledged, &mut self.written, place),
            Some(("read", place)) => (&mut self.testimony.read, &mut self.read, place),
            Some(("implied", key)) => {
                self.testimony.implied.push(key.parse()?);
                return Ok(());
            }
            None if line == "flushed" => {
                self.flushed = true;
                return Ok(());
            }
            _ => bail!("that is no event"),
        };
        let [partition, offset, key] = place.split(' ').collect::<Vec<_>>()[..] else {
            bail!("a partition, an offset and a key were expected");
        };
        let sighting =
            Sighting { partition: partition.parse()?, offset: offset.parse()?, record: key.parse()? };
        let end = ends.get_mut(sighting.partition).context("there is no such partition")?;
        *end = (sighting.offset + 1).max(*end);
        sightings.push(sighting);
        Ok(())
    }
}
