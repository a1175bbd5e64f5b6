//! The pages of `docs/`, run as they are written.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::expect::PATIENCE;
use crate::process::Run;
use crate::workspace;

/// Stops at the first failure, and leaves no node behind however it ends.
const PRELUDE: &str =
    "set -euo pipefail\nexec 2>&1\ntrap 'for job in $(jobs -p); do kill $job || true; done; wait' EXIT\n";

pub struct Guide {
    /// Those that have not been run, each from its title on.
    sections: Vec<String>,
    variables: Vec<(String, String)>,
    /// Where the commands run.
    pub folder: TempDir,
}

impl Guide {
    /// In its commands, `kasen` is that binary.
    pub fn open(page: &str, binary: &Path) -> Result<Guide> {
        let folder = workspace::scratch()?;
        std::os::unix::fs::symlink(binary, folder.path().join("kasen"))?;
        Ok(Guide { sections: sections(page)?, variables: Vec::new(), folder })
    }

    /// Gives the commands a variable.
    pub fn set(&mut self, name: &str, value: String) {
        self.variables.push((name.to_owned(), value));
    }

    /// Runs a section's `sh` blocks, which must print the lines of its `text` blocks in their order. Returns all that they print.
    pub fn run(&mut self, title: &str) -> Result<String> {
        let section = self.sections.remove(position(&self.sections, title)?);
        let (commands, expected) = (blocks(&section, "sh"), blocks(&section, "text"));
        ensure!(!commands.is_empty(), "the section {title:?} has no commands");
        let mut shell = Command::new("bash");
        shell.current_dir(&self.folder).envs(self.variables.iter().cloned());
        shell.env("PATH", format!("{}:{}", self.folder.path().display(), env::var("PATH")?));
        shell.env("no_proxy", "localhost,127.0.0.1").arg("-c").arg(format!("{PRELUDE}{commands}"));
        let printed = shell.run(PATIENCE * 3).with_context(|| format!("in the section {title:?}"))?;
        expected.lines().try_fold(printed.as_str(), |rest, line| {
            rest.split_once(line).map(|(_, rest)| rest).with_context(|| format!("no {line:?} in\n{printed}"))
        })?;
        Ok(printed)
    }

    pub fn ensure_all_run(&self) -> Result<()> {
        let mut left = self.sections.iter().filter(|section| !blocks(section, "sh").is_empty());
        left.try_for_each(|section| anyhow::bail!("these commands were not run:\n{section}"))
    }
}

/// The blocks in one language of a page's section, of which there must be some.
pub fn quote(page: &str, title: &str, language: &str) -> Result<String> {
    let sections = sections(page)?;
    let quoted = blocks(&sections[position(&sections, title)?], language);
    ensure!(!quoted.is_empty(), "the section {title:?} of {page} has no `{language}` block");
    Ok(quoted)
}

fn sections(page: &str) -> Result<Vec<String>> {
    let text = fs::read_to_string(workspace::root().join("docs").join(page))?;
    Ok(text.split("\n## ").map(str::to_owned).collect())
}

fn position(sections: &[String], title: &str) -> Result<usize> {
    let found = sections.iter().position(|section| section.starts_with(title));
    found.with_context(|| format!("there is no section {title:?}"))
}

fn blocks(section: &str, language: &str) -> String {
    let fenced = section.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}
