//! The dialect, through the cases that `kasen sql test` runs.

mod errors;
mod functions;
mod models;
mod queries;
mod runner;

use kasen_sql::testing::{self, Case, Report};
use serde_json::json;

/// The rest of a case is JSON text, so that numbers keep their spelling.
fn report(statements: &[&str], rest: &str) -> Report {
    let line = format!(r#"{{"id": "case", "statements": {}, {rest}}}"#, json!(statements));
    testing::run(&Case::parse(&line).unwrap(), false)
}

/// A record is `TOPIC KEY VALUE`, with `@TIME` and `START..END` after it if they count. Its JSON has no spaces.
fn records(records: &[impl AsRef<str>]) -> String {
    let record = |text: &str| {
        let mut parts = text.split(' ');
        let [topic, key, value] = std::array::from_fn(|_| parts.next().unwrap());
        let more = parts.map(|part| match part.split_once("..") {
            Some((start, end)) => {
                let (end, kind) = end.strip_suffix('s').map_or((end, "time"), |end| (end, "session"));
                format!(r#", "window": {{"start": {start}, "end": {end}, "type": "{kind}"}}"#)
            }
            None => format!(r#", "timestamp": {}"#, &part[1..]),
        });
        format!(r#"{{"topic": "{topic}", "key": {key}, "value": {value}{}}}"#, String::from_iter(more))
    };
    format!("[{}]", Vec::from_iter(records.iter().map(|it| record(it.as_ref()))).join(", "))
}

#[track_caller]
fn check(statements: &[&str], inputs: &[impl AsRef<str>], outputs: &[impl AsRef<str>]) {
    let rest = format!(r#""inputs": {}, "outputs": {}"#, records(inputs), records(outputs));
    assert_eq!(report(statements, &rest).failure, None, "{statements:?}");
}
