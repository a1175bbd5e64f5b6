//! The recipe in `docs/security.md`, run as it is written.

use anyhow::Result;

use super::Session;
use super::guide::{self, Guide};
use crate::namespace::in_own_network;
use crate::toolchains::debian_program;

pub fn run(session: &mut Session) -> Result<()> {
    debian_program("openssl", "openssl")?;
    debian_program("curl", "curl")?;
    // It must show what its commands print, or nothing would be compared.
    guide::quote("security.md", "Recipe", "text")?;
    let mut guide = Guide::open("security.md", &session.kasen_binary()?)?;
    // The recipe names its ports.
    session.record("the recipe secures three nodes", in_own_network(|| guide.run("Recipe").map(drop)));
    Ok(())
}
