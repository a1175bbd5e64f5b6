//! A node's log, on standard error, and its audit log.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::fs::{File, OpenOptions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use kasen_broker::AUDIT_TARGET;
use kasen_settings::Settings;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// The status with which Rust ends a program whose main thread panics.
const PANIC_STATUS: i32 = 101;

pub fn start(settings: &Settings) -> Result<()> {
    let level: Level = settings.logging.level.parse()?;
    // Libraries narrate their routine, and Kasen reports their failures in its own words.
    let libraries = (level == Level::TRACE).then_some(Level::DEBUG);
    let mut filter = Targets::new().with_default(libraries).with_target("kasen", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr);
    let lines = if settings.logging.json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.with_ansi(io::stderr().is_terminal()).with_target(false).boxed()
    };
    let audit_file = settings.security.audit_file.as_deref().map(AuditFile::new).transpose()?;
    let audit = audit_file.map(|file| {
        filter = filter.clone().with_target(AUDIT_TARGET, LevelFilter::OFF);
        let lines = tracing_subscriber::fmt::layer().with_writer(move || file.clone());
        let lines = lines.json().flatten_event(true).with_level(false).with_target(false);
        lines.with_filter(Targets::new().with_target(AUDIT_TARGET, Level::INFO))
    });
    Ok(tracing_subscriber::registry().with(lines.with_filter(filter)).with(audit).try_init()?)
}

/// Opened for each line, so that any way of rotating it works.
#[derive(Clone)]
struct AuditFile(PathBuf);

impl AuditFile {
    fn new(path: &Path) -> Result<AuditFile> {
        let file = AuditFile(path.to_owned());
        file.open().map_err(|error| {
            anyhow!("cannot write to {}: {error}; correct audit.log.file or its permissions", path.display())
        })?;
        Ok(file)
    }

    fn open(&self) -> io::Result<File> {
        OpenOptions::new().append(true).create(true).mode(0o600).open(&self.0)
    }
}

impl Write for AuditFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // The line is not lost, and the node does not stop, for a full disk.
        self.open().and_then(|mut file| file.write_all(line)).or_else(|_| io::stderr().write_all(line))?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A panic is a broken invariant. Left to itself it would end one task, and the rest could spread wrong
/// data; ending the process is safe, because a node recovers from a crash at any moment. A service is only a
/// client, so its work fails alone.
pub fn exit_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        let backtrace =
            Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        let is_service = std::thread::current()
            .name()
            .is_some_and(|name| kasen_service::THREAD_PREFIXES.iter().any(|it| name.starts_with(it)));
        let message = match is_service {
            true => "a request failed because of a bug in Kasen; please report it",
            false => "stopping because of a bug in Kasen; please report it, and start the node again",
        };
        tracing::error!(
            cause = panic.payload_as_str(),
            at = panic.location().map(tracing::field::display),
            backtrace = backtrace.map(tracing::field::display),
            "{message}"
        );
        if !is_service {
            std::process::exit(PANIC_STATUS);
        }
    }));
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Runs itself again as a child, since it is the process that has to end.
    #[test]
    fn a_panic_on_any_thread_is_logged_and_ends_the_process() {
        const IS_CHILD: &str = "KASEN_TEST_CHILD";
        if std::env::var_os(IS_CHILD).is_some() {
            start(&Settings::default()).unwrap();
            exit_on_panic();
            let _survived = std::thread::spawn(|| panic!("offsets went backwards")).join();
            return;
        }
        let this_test = std::thread::current().name().unwrap().to_owned();
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.args(["--exact", &this_test]).env(IS_CHILD, "1").output().unwrap();
        assert_eq!(output.status.code(), Some(PANIC_STATUS));
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(log.contains("ERROR") && log.contains("offsets went backwards"), "{log}");
    }
}
