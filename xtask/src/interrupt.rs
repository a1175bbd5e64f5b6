//! Ctrl-C as an error instead of a sudden end, so that what a command has set up is taken down again.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static PENDING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on, Ctrl-C, SIGTERM and a closed terminal fail the current or next `wait_for`.
pub fn catch() -> Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, PENDING.clone())?;
    }
    Ok(())
}

/// Reports each interruption once, so that the clean-up after it can wait again.
pub fn take() -> bool {
    PENDING.swap(false, Ordering::Relaxed)
}
