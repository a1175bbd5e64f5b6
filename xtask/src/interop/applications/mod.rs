//! The programs in `examples/`, on three nodes, while the nodes and the program are killed.

pub mod connect;
pub mod flink;
mod orders;
mod story;
pub mod streams;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use self::orders::{Order, Totals};
use self::story::Story;
use super::Session;
use crate::cluster::REPLICATED;
use crate::jvm::Jars;
use crate::security::Access;
use crate::talker::Talker;
use crate::workspace;

/// What sets one example apart from the others.
trait Example {
    const INPUTS: &[&str];
    const OUTPUT: &str;

    /// The command for the next life of the program, which runs in `stage.folder`. Lives count from 0.
    fn command(&self, stage: &Stage, life: usize) -> Result<Command>;

    /// Whether the next life is already running when one is killed.
    const HAS_STANDBY: bool = false;

    /// Fails until that life is ready to take over.
    fn ensure_standing_by(&self, _life: usize) -> Result<()> {
        Ok(())
    }

    /// Tried until it succeeds, once the first life has begun.
    fn deploy(&self, _stage: &Stage) -> Result<()> {
        Ok(())
    }

    /// Runs before the first life. `write` returns once its lines for `Outside` are acknowledged.
    fn prepare(&self, _stage: &Stage, _write: impl FnOnce(String) -> Result<()>) -> Result<()> {
        Ok(())
    }

    fn feed(&self, _stage: &Stage, outside: &mut Talker, order: &Order) -> Result<()> {
        outside.say(&order.record())
    }

    /// Called after the last order.
    fn close(&self, _outside: &mut Talker, _last: &Order) -> Result<()> {
        Ok(())
    }

    /// The name of the total that an order counts towards.
    fn total_of(order: &Order) -> String;

    /// Whether each order gives a record of output, and not each total.
    const RECORD_PER_ORDER: bool;

    fn expected(orders: &[Order]) -> Totals {
        Totals::implied(orders, Self::total_of, Self::RECORD_PER_ORDER)
    }
}

/// Where one run of an example takes place.
struct Stage {
    access: Access,
    folder: tempfile::TempDir,
}

impl Stage {
    /// Copies an example's properties, points them at the cluster, and adds `more`.
    fn properties(&self, file: &str, more: &[String]) -> Result<PathBuf> {
        let shipped = fs::read_to_string(workspace::root().join("examples").join(file))?;
        let copy = self.folder.path().join("example.properties");
        let (bootstrap, login, more) = (&self.access.bootstrap, self.access.lines(""), more.join("\n"));
        fs::write(&copy, format!("{shipped}\nbootstrap.servers={bootstrap}\n{login}{more}\n"))?;
        Ok(copy)
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn run(session: &mut Session, example: &impl Example) -> Result<()> {
    let jars = Jars::kafka()?;
    let outside = jars.compile("interop/applications")?;
    session.each_new_cluster(REPLICATED, |session, cluster| {
        if let Err(error) = Story::begin(example, &outside, cluster).map(|story| story.tell(session)) {
            session.record("the example starts", Err(error));
        }
    })
}
