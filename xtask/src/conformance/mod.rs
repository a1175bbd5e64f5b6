//! `cargo xtask conformance`: public cases for the schema registry and for ksqlDB, which are not part of this repository.

mod answers;
mod live;
mod reasons;
mod registry;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use kasen_sql::testing::{self, Case};
use serde_json::Value;

use crate::broker::Broker;
use crate::rest::Rest;
use crate::workspace::KasenBinary;

#[derive(clap::Args)]
pub struct Args {
    /// The folder with the registry's cases, or ksqlDB's, or one that has those as `registry` and `ksql`
    folder: PathBuf,
    /// Run only every fifth case of each file, or all but those
    #[arg(long, value_parser = ["only", "except"])]
    fifths: Option<String>,
    /// Run only the cases whose lines contain this
    #[arg(long)]
    matching: Option<String>,
    #[command(flatten)]
    kasen: KasenBinary,
}

struct Score {
    name: &'static str,
    least_percent: f64,
    passed: u32,
    failed: u32,
}

impl Score {
    fn new(name: &'static str, least_percent: f64) -> Score {
        Score { name, least_percent, passed: 0, failed: 0 }
    }

    fn count(&mut self, id: &str, outcome: Result<()>) {
        outcome.as_ref().err().into_iter().for_each(|error| println!("FAIL {id}: {error:#}"));
        *if outcome.is_ok() { &mut self.passed } else { &mut self.failed } += 1;
    }

    fn percent(&self) -> f64 {
        100.0 * f64::from(self.passed) / f64::from(self.passed + self.failed)
    }
}

pub fn run(mut args: Args) -> Result<()> {
    let (binary, mut scores) = (args.kasen.path()?, Vec::new());
    let within =
        |name: &str| Some(args.folder.join(name)).filter(|it| it.is_dir()).unwrap_or(args.folder.clone());
    let lines = args.cases(&within("registry"))?;
    if !lines.is_empty() {
        let node = Broker::kasen(&binary, &[])?.start()?;
        let (rest, mut score) = (Rest::new(node.http)?, Score::new("registry", 98.0));
        for (number, line) in lines.iter().enumerate() {
            let case: Value = serde_json::from_str(line)?;
            score.count(text(&case["id"]), registry::run(&rest, &format!("case-{number}"), &case));
        }
        scores.push(score);
    }
    let ksql = within("ksql");
    if ksql.join("query").is_dir() {
        let parse = |line: &String| Case::parse(line).map_err(|why| anyhow!("a line is no case: {why}"));
        let mut ksql_scores = [("query, positive", 97.0), ("query, negative", 92.0), ("rest", 90.0)]
            .map(|it| Score::new(it.0, it.1));
        for case in args.cases(&ksql.join("query"))?.iter().map(parse) {
            let case = case?;
            ksql_scores[usize::from(case.error.is_some())].count(&case.id, offline(&case));
        }
        for case in args.cases(&ksql.join("rest"))?.iter().map(parse) {
            let case = case?;
            ksql_scores[2].count(&case.id, live::run(&binary, &case));
        }
        scores.extend(ksql_scores.into_iter().filter(|it| it.passed + it.failed > 0));
    }
    ensure!(!scores.is_empty(), "{} has no cases", args.folder.display());
    for score in &scores {
        println!(
            "{}: {} passed, {} failed ({:.1}%)",
            score.name,
            score.passed,
            score.failed,
            score.percent()
        );
    }
    match scores.iter().find(|it| it.percent() < it.least_percent) {
        Some(Score { name, least_percent, .. }) => {
            Err(anyhow!("{name}: fewer than {least_percent}% of the cases passed"))
        }
        None => Ok(()),
    }
}

impl Args {
    fn cases(&self, folder: &Path) -> Result<Vec<String>> {
        let entries = fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
        let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
        files.sort();
        let is_wanted = |(index, line): &(usize, &str)| {
            self.fifths.as_ref().is_none_or(|which| (which == "only") == (index % 5 == 4))
                && self.matching.as_ref().is_none_or(|part| line.contains(part))
        };
        let mut lines = Vec::new();
        for file in files {
            lines.extend(
                fs::read_to_string(file)?.lines().enumerate().filter(is_wanted).map(|it| it.1.to_owned()),
            );
        }
        Ok(lines)
    }
}

/// As `kasen sql test` runs it, but a refusal must be for the same reason too.
fn offline(case: &Case) -> Result<()> {
    let report = testing::run(case, false);
    match (report.failure, report.error.zip(case.error.as_ref())) {
        (Some(why), _) => Err(anyhow!(why)),
        (None, Some((error, expected))) => reasons::check(&expected.message, error.reason, &error.message),
        (None, None) => Ok(()),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_expectation_fails() {
        let passes = |select: &str, expectation: &str| {
            let line = format!(
                r#"{{"id": "a", "inputs": [{{"topic": "a", "value": {{"n": 2}}}}], {expectation}, "statements": [
                    "CREATE STREAM a (n INT) WITH (KAFKA_TOPIC = 'a', VALUE_FORMAT = 'JSON');",
                    "CREATE STREAM b AS SELECT {select} AS m FROM a;"]}}"#
            );
            offline(&Case::parse(&line).unwrap()).is_ok()
        };
        let refusal = |message: &str| format!(r#""error": {{"phase": "statement", "message": "{message}"}}"#);
        assert!(passes("n * n", r#""outputs": [{"topic": "B", "value": {"M": 4}}]"#));
        assert!(!passes("n * n", r#""outputs": [{"topic": "B", "value": {"M": 5}}]"#));
        assert!(passes("x", &refusal("X cannot be resolved")));
        assert!(!passes("n", &refusal("X cannot be resolved")), "it is accepted");
        assert!(!passes("f(n)", &refusal("X cannot be resolved")), "the reason is another");
        assert!(!passes("x", &refusal("words that mean nothing")));
    }
}
