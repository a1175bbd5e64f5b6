//! A program that takes lines of input and reports in lines of output.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Command};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::process::Process;

pub struct Talker {
    pub process: Process,
    stdin: ChildStdin,
    lines: Receiver<String>,
}

impl Talker {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let (process, stdin, stdout) = Process::spawn_piped(command)?;
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(Self { process, stdin, lines })
    }

    pub fn say(&mut self, line: &str) -> Result<()> {
        Ok(self.stdin.write_all(format!("{line}\n").as_bytes())?)
    }

    /// Waits for the next line.
    pub fn hear(&mut self, patience: Duration) -> Result<String> {
        self.lines
            .recv_timeout(patience)
            .or_else(|error| self.process.wait(Duration::from_secs(1)).and(Err(error.into())))
    }

    /// The lines since the last call. Fails if the program has ended.
    pub fn news(&mut self) -> Result<Vec<String>> {
        self.process.ensure_running()?;
        Ok(self.lines.try_iter().collect())
    }

    /// Ends the program as `kill -9` does, and returns the last that it wrote.
    pub fn kill(self) -> Vec<String> {
        drop(self.process);
        self.lines.iter().collect()
    }
}
