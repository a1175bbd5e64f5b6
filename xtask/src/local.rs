//! `cargo xtask cluster`: three local nodes to try things on.

use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::broker::{Broker, PROPERTIES};
use crate::cluster::{Cluster, REPLICATED};
use crate::interrupt;
use crate::workspace::KasenBinary;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    kasen: KasenBinary,
}

pub fn run(mut args: Args) -> Result<()> {
    let binary = args.kasen.path()?;
    interrupt::catch()?;
    let mut cluster = Cluster::kasen(&binary, REPLICATED)?;
    cluster.nodes.iter_mut().for_each(Broker::shield_from_terminal);
    let mut cluster = cluster.start()?;
    for node in &mut cluster.nodes {
        println!("node {}: Kafka protocol on {}, HTTP on http://{}", node.id, node.address, node.http);
        println!("  settings {}", node.folder().join(PROPERTIES).display());
        println!("  log      {}", node.process()?.stderr_path().display());
        println!("  process  {}", node.process()?.pid());
    }
    println!("bootstrap.servers={}", cluster.bootstrap());
    println!("Ctrl-C stops the nodes and removes their data.");

    while !interrupt::take() {
        // Killing a node is a thing to try, so the others go on without it.
        cluster.nodes.retain_mut(|node| {
            let running = node.process().and_then(|process| process.ensure_running());
            running.inspect_err(|error| eprintln!("node {} is gone: {error}", node.id)).is_ok()
        });
        ensure!(!cluster.nodes.is_empty(), "no node is left");
        thread::sleep(Duration::from_millis(100));
    }
    cluster.stop()?;
    println!("The nodes stopped cleanly.");
    Ok(())
}
