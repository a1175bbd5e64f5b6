//! One run of the binary.

use std::fs;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::eventually;

/// The binary, without any settings that the developer's environment may hold.
pub fn kasen() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kasen"));
    command.env_clear().envs(std::env::var_os("TMPDIR").map(|dir| ("TMPDIR", dir)));
    command
}

/// Killed when dropped, and then shows its output if the test is failing.
pub struct Process {
    child: Mutex<Child>,
    /// Heads its output when that is shown.
    pub(super) name: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Process {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let child = Mutex::new(command.spawn().expect("the binary runs"));
        Process { child, name: "kasen".into(), stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn is_running(&self) -> bool {
        self.child.lock().unwrap().try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "the process has ended by itself");
        kill_process(Pid::from_child(self.child.get_mut().unwrap()), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("the process ends", || !self.is_running());
        self.child.get_mut().unwrap().wait().unwrap()
    }

    /// The line that a node prints once it serves.
    #[track_caller]
    pub fn ready_line(&mut self) -> String {
        self.wait_for_start();
        assert!(self.is_running(), "the node did not start");
        self.stdout().trim_end().to_owned()
    }

    /// The one line with which a start fails.
    #[track_caller]
    pub fn failure_line(&mut self) -> String {
        self.wait_for_start();
        assert_eq!(self.stdout(), "", "the node should not have started");
        assert_eq!(self.wait().code(), Some(1));
        let stderr = self.stderr();
        assert!(stderr.starts_with("error: ") && stderr.lines().count() == 1, "expected one line of error");
        stderr.trim_end().to_owned()
    }

    fn wait_for_start(&mut self) {
        eventually("the node starts or ends", || self.stdout().ends_with('\n') || !self.is_running());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.child.get_mut().unwrap();
        let _ = child.kill();
        let status = child.wait();
        if std::thread::panicking() {
            eprintln!(
                "---- {} (process {}) ended with {status:?} ----\n{}{}",
                self.name,
                self.pid(),
                self.stdout(),
                self.stderr()
            );
        }
    }
}
