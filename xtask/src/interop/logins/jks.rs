//! Kasen reads no JKS, but says how to convert it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::node::{borrowed, owned};
use super::stores::{PASSWORD, Stores};
use crate::broker::Broker;
use crate::interop::expect::PATIENCE;
use crate::jvm::Jdk;
use crate::process::Run;

/// Runs the commands that a node's refusals give, which make `node.jks.p12` and `trust.jks.p12`.
pub fn convert(binary: &Path, stores: &Stores) -> Result<()> {
    for keys in ["node.jks", "node.jks.p12"] {
        let mut settings = owned(&[("listener.security.protocol.map", "PLAINTEXT:SSL")]);
        settings.extend(stores.settings("keystore", keys));
        if keys.ends_with(".p12") {
            settings.extend(stores.settings("truststore", "trust.jks"));
        }
        let mut node = Broker::kasen(binary, &borrowed(&settings))?;
        node.spawn()?;
        ensure!(!node.process()?.wait(PATIENCE)?.success(), "the node did not fail");
        let log = node.log();
        let command = log.split('`').find(|part| part.starts_with("keytool "));
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(command.with_context(|| format!("no command is in: {log}"))?);
        shell.env("PATH", Jdk::newest()?.home.join("bin"));
        // It asks for the new password twice, and then for the old one.
        shell.run_with_input(format!("{PASSWORD}\n").repeat(3).as_bytes(), PATIENCE)?;
    }
    Ok(())
}
