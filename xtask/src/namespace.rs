//! A network of one's own, for what needs fixed ports or dials ports that it does not own.

use std::process::Command;
use std::thread;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};

use crate::process::{INSTALL_TIMEOUT, Run};

/// Runs `work`, and every program that it starts, in a network that has only a loopback interface.
pub fn in_own_network(work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
    let isolated = || {
        unshare(CloneFlags::CLONE_NEWNET).context(
            "cannot make a network namespace; this suite needs root, or CAP_SYS_ADMIN with CAP_NET_ADMIN",
        )?;
        Command::new("ip").args(["link", "set", "dev", "lo", "up"]).run(INSTALL_TIMEOUT)?;
        work()
    };
    thread::scope(|scope| scope.spawn(isolated).join().expect("the suite does not panic"))
}
