//! Child processes that have a deadline and never outlive their owner.

use std::fs;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::interrupt;

/// Enough for a download or a cold build on a busy machine.
pub const INSTALL_TIMEOUT: Duration = Duration::from_mins(30);

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
const REPORTED_LINES: usize = 40;

/// Asks `probe` until it has an answer, which it notices within a millisecond or 1% of the wait.
pub fn wait_for<T>(what: &str, timeout: Duration, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let started = Instant::now();
    loop {
        ensure!(!interrupt::take(), "interrupted");
        if let Some(answer) = probe()? {
            return Ok(answer);
        }
        ensure!(started.elapsed() < timeout, "waited {timeout:?} in vain for {what}");
        thread::sleep((started.elapsed() / 100).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

/// Runs a command to its end.
pub trait Run {
    /// Returns the standard output. A failure or timeout is an error that quotes the end of the output.
    fn run(&mut self, timeout: Duration) -> Result<String> {
        self.run_with_input(b"", timeout)
    }

    fn run_with_input(&mut self, input: &[u8], timeout: Duration) -> Result<String>;
}

impl Run for Command {
    fn run_with_input(&mut self, input: &[u8], timeout: Duration) -> Result<String> {
        Process::spawn(self, input)?.finish(timeout)
    }
}

/// A running program, killed on drop. Its output goes to files, so it never blocks on a full pipe.
pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command, input: &[u8]) -> Result<Self> {
        let mut stdin = tempfile::tempfile()?;
        stdin.write_all(input)?;
        stdin.rewind()?;
        let stdout = NamedTempFile::new()?;
        Self::launch(command.stdin(stdin).stdout(stdout.reopen()?), stdout)
    }

    /// Starts a program to talk to. The caller must keep reading its standard output.
    pub fn spawn_piped(command: &mut Command) -> Result<(Self, ChildStdin, ChildStdout)> {
        let mut process =
            Self::launch(command.stdin(Stdio::piped()).stdout(Stdio::piped()), NamedTempFile::new()?)?;
        let (stdin, stdout) =
            process.child.stdin.take().zip(process.child.stdout.take()).expect("both are piped");
        Ok((process, stdin, stdout))
    }

    fn launch(command: &mut Command, stdout: NamedTempFile) -> Result<Self> {
        let name = command.get_program().to_string_lossy().into_owned();
        let stderr = NamedTempFile::new()?;
        command.stderr(stderr.reopen()?);
        let child = command.spawn().with_context(|| format!("cannot start {name}; is it installed?"))?;
        Ok(Self { name, child, stdout, stderr })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Fails if the program has ended, since its id may then be another's.
    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.ensure_running()?;
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// The standard output so far.
    pub fn stdout(&self) -> Result<String> {
        text_of(&self.stdout)
    }

    /// The standard error so far.
    pub fn stderr(&self) -> Result<String> {
        text_of(&self.stderr)
    }

    pub fn stderr_path(&self) -> &Path {
        self.stderr.path()
    }

    /// Fails, quoting the output, if the program has ended.
    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            None => Ok(()),
            Some(status) => bail!("{} ended early with {status}\n{}", self.name, self.last_lines()?),
        }
    }

    /// Waits for the end, good or bad.
    pub fn wait(&mut self, timeout: Duration) -> Result<ExitStatus> {
        match wait_for(&self.name, timeout, || Ok(self.child.try_wait()?)) {
            Ok(status) => Ok(status),
            Err(error) => bail!("{error}\n{}", self.last_lines()?),
        }
    }

    /// Waits for a successful end and returns the standard output.
    pub fn finish(&mut self, timeout: Duration) -> Result<String> {
        let status = self.wait(timeout)?;
        ensure!(status.success(), "{} ended with {status}\n{}", self.name, self.last_lines()?);
        self.stdout()
    }

    /// The end of both outputs, for an error message.
    pub fn last_lines(&self) -> Result<String> {
        let mut quoted = Vec::new();
        let outputs = [self.stdout()?, self.stderr()?];
        for output in &outputs {
            quoted.extend(output.lines().skip(output.lines().count().saturating_sub(REPORTED_LINES)));
        }
        Ok(quoted.join("\n"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}

fn text_of(file: &NamedTempFile) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(file.path())?).into_owned())
}
