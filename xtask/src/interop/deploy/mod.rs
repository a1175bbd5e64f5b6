//! The files in `deploy/`, with no container engine and no systemd. Each is checked by its own kind's tool, and
//! then real nodes run in sandboxes, with the command, user, variables and volumes that it gives.

mod compose;
mod image;
mod kubernetes;
mod node;
mod systemd;

use std::path::PathBuf;
use std::thread;

use anyhow::Result;

use super::Session;
use crate::chaos::network::Network;
use crate::toolchains::{conda_programs, debian_packages, python_with};
use crate::{dist, workspace};

/// What the checks have to work with.
struct Site {
    /// The folder of an unpacked release, whose files are the ones under test.
    release: PathBuf,
    /// Three hosts, and the machine on which the checks run.
    network: Network,
}

pub fn run(session: &mut Session) -> Result<()> {
    debian_packages(&["bubblewrap", "curl", "iproute2", "socat", "systemd"])?;
    let compose = conda_programs("compose", "interop/deploy/compose.txt")?.join("docker-compose");
    let python = python_with("kubernetes", "interop/deploy/kubernetes.txt")?;
    let folder = workspace::scratch()?;
    let release = folder.path().join("release");
    dist::assemble(&session.kasen_binary()?, &release)?;

    let site = Site { release, network: Network::create(&[1, 2, 3])? };
    let checks = || {
        site.network.enter()?;
        session.part("image", |session| image::check(session, &site));
        session.part("compose", |session| compose::check(session, &site, &compose));
        session.part("systemd", |session| systemd::check(session, &site));
        session.part("kubernetes", |session| kubernetes::check(session, &site, &python));
        Ok(())
    };
    // A thread of its own, since it does not come back from that network.
    thread::scope(|scope| scope.spawn(checks).join().expect("the suite does not panic"))
}
