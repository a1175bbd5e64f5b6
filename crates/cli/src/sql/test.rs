//! `kasen sql test`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use kasen_sql::testing::{self, Case, Report};
use serde_json::json;

use crate::Output;
use crate::output::{count, visible};

#[derive(clap::Args)]
pub struct Args {
    /// Files with one case on each line
    #[arg(required = true, value_name = "FILE.jsonl")]
    files: Vec<PathBuf>,

    /// An error must also contain the message that its case gives
    #[arg(long)]
    exact_messages: bool,
}

pub fn run(args: &Args, output: Output) -> Result<()> {
    let (mut passed, mut failed) = (0, 0);
    for path in &args.files {
        let text = super::read_file(path)?;
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let report = match Case::parse(line) {
                Ok(case) => testing::run(&case, args.exact_messages),
                Err(why) => Report {
                    id: format!("{}:{number}", path.display()),
                    failure: Some(format!("it is no case: {why}")),
                    error: None,
                    has_wording: false,
                },
            };
            *if report.failure.is_none() { &mut passed } else { &mut failed } += 1;
            output.print(&report, |Report { id, failure, .. }| {
                visible(
                    failure.as_ref().map_or_else(|| format!("PASS {id}"), |why| format!("FAIL {id}: {why}")),
                )
            })?;
        }
    }
    output.print(&json!({ "passed": passed, "failed": failed }), |_| {
        format!("{passed} passed, {failed} failed")
    })?;
    ensure!(failed == 0, "{} failed", count(failed, "case"));
    ensure!(passed > 0, "the files hold no case; write one on each line");
    Ok(())
}
