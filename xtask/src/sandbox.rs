//! A machine as a container or a hardened service sees it: the system's programs and what it is given, with
//! nothing of the checkout, as a user without privileges. Only `/tmp` and its volumes can be written.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::process::Process;
use crate::toolchains::debian_packages;
use crate::workspace;

/// Where a sandbox finds programs besides the system's.
pub const PROGRAMS: &str = "/usr/local/bin";

pub struct Sandbox {
    pub hostname: String,
    /// And group. Set it before adding a volume.
    pub user: u32,
    /// The soft and the hard limit.
    pub open_files: u64,
    pub directory: String,
    pub environment: BTreeMap<String, String>,
    /// By their paths inside: where they are outside, and whether they can be written.
    mounts: BTreeMap<String, (PathBuf, bool)>,
    folder: TempDir,
}

impl Sandbox {
    pub fn new(hostname: &str) -> Result<Sandbox> {
        ensure!(rustix::process::geteuid().is_root(), "this suite needs root, to become another user");
        debian_packages(&["bubblewrap"])?;
        let mut sandbox = Sandbox {
            hostname: hostname.to_owned(),
            user: 1000,
            open_files: 1024,
            directory: "/".to_owned(),
            environment: BTreeMap::from([("PATH".to_owned(), format!("{PROGRAMS}:/usr/bin"))]),
            mounts: BTreeMap::new(),
            folder: workspace::scratch()?,
        };
        sandbox.write("/etc/nsswitch.conf", "hosts: files\n")?;
        sandbox.set_hosts("")?;
        Ok(sandbox)
    }

    /// Shows a file at the path `inside`.
    pub fn show(&mut self, file: &Path, inside: &str) {
        self.mounts.insert(inside.to_owned(), (file.to_owned(), false));
    }

    /// Makes or changes a file. A program that is already running sees the change.
    pub fn write(&mut self, inside: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let file = self.outside(inside);
        fs::write(&file, contents)?;
        fs::set_permissions(&file, Permissions::from_mode(0o644))?;
        self.show(&file, inside);
        Ok(())
    }

    /// Takes the lines of a hosts file. No other name is known, but for `localhost`.
    pub fn set_hosts(&mut self, lines: &str) -> Result<()> {
        self.write("/etc/hosts", format!("127.0.0.1 localhost\n{lines}"))
    }

    /// Adds a folder that the user owns, unless it is there.
    pub fn add_volume(&mut self, inside: &str) -> Result<()> {
        let folder = self.outside(inside);
        fs::create_dir_all(&folder)?;
        chown(&folder, Some(self.user), Some(self.user))?;
        self.mounts.insert(inside.to_owned(), (folder, true));
        Ok(())
    }

    /// Where a volume, or a file that was written, is kept.
    pub fn outside(&self, inside: &str) -> PathBuf {
        self.folder.path().join(inside.replace('/', "_"))
    }

    /// Runs a program and its arguments as process 1, in the caller's network.
    pub fn command(&self, words: impl IntoIterator<Item = impl AsRef<str>>) -> Command {
        let mut command = Command::new("bwrap");
        command.args(["--die-with-parent", "--unshare-pid", "--as-pid-1", "--unshare-uts", "--clearenv"]);
        command.args(["--hostname", &self.hostname, "--proc", "/proc", "--dev", "/dev"]);
        for system in ["/usr", "/bin", "/lib", "/lib64"] {
            command.args(["--ro-bind-try", system, system]);
        }
        // Empty, so that files can be shown in them.
        command.args(["--tmpfs", "/usr/local", "--tmpfs", "/usr/share/doc"]);
        command.args(["--perms", "1777", "--tmpfs", "/tmp", "--dir", &self.directory]);
        for (inside, (outside, is_writable)) in &self.mounts {
            // Left to bwrap, the folders above a mount would be closed to the user.
            for folder in Vec::from_iter(Path::new(inside).ancestors().skip(1)).into_iter().rev() {
                command.arg("--dir").arg(folder);
            }
            command.arg(if *is_writable { "--bind" } else { "--ro-bind" }).arg(outside).arg(inside);
        }
        for (name, value) in &self.environment {
            command.args(["--setenv", name, value]);
        }
        let Sandbox { user, open_files, .. } = self;
        command.args(["--remount-ro", "/", "--chdir", &self.directory]);
        command.args(["/usr/bin/prlimit", &format!("--nofile={open_files}:{open_files}")]);
        command.args(["/usr/bin/setpriv", &format!("--reuid={user}"), &format!("--regid={user}")]);
        // The kernel forgets bwrap's request for a signal when the user changes.
        command.args(["--clear-groups", "--no-new-privs", "--pdeathsig=KILL"]);
        command.args(words.into_iter().map(|word| word.as_ref().to_owned()));
        command
    }
}

/// The id, outside, of the program that a sandbox's command runs.
pub fn program_of(process: &mut Process) -> Result<Pid> {
    process.ensure_running()?;
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", process.pid()))?;
    children.trim().parse().ok().and_then(Pid::from_raw).context("the sandbox runs no program")
}

/// Sends the program SIGTERM, after which it must exit with 0. Returns what it logged.
pub fn stop(process: &mut Process, grace: Duration) -> Result<String> {
    kill_process(program_of(process)?, Signal::TERM)?;
    process.finish(grace)?;
    process.stderr()
}
