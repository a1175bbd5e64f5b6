//! Test cases, run without a cluster by the real planner and operators. `docs/sql-tests.md` has their format.

mod case;
mod conditions;
mod matching;
mod records;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use case::{Case, Json, Sample, SchemaSpec, TopicSpec};
use itertools::Itertools;
pub use kasen_streams::RawRecord;
use kasen_streams::{Config, TestDriver};
pub use matching::{Tolerance, compare};
pub use records::Records;
use serde::Serialize;
pub use world::World;

use crate::catalog::Query;
use crate::run::{self, LOG_TOPIC};
use crate::settings::Settings;
use crate::{Error, Reason, Result};

/// A node's default for one query.
const MEMORY_BYTES: usize = 128 << 20;

/// Why a case has failed.
pub type Verdict<T = ()> = std::result::Result<T, String>;

#[derive(Serialize)]
pub struct Report {
    pub id: String,
    pub failure: Option<String>,
    /// Of a case that expects an error: the one that there was, and whether it has the expected words.
    pub error: Option<Error>,
    pub has_wording: bool,
}

/// With `exact_messages`, an error must have the words that its case expects.
pub fn run(case: &Case, exact_messages: bool) -> Report {
    let (verdict, error) = match judge(case) {
        Ok(error) => (Ok(()), error),
        Err(why) => (Err(why), None),
    };
    let wanted = case.error.as_ref().map_or("", |it| &it.message);
    let has_wording = error.as_ref().is_some_and(|error| error.to_string().contains(wanted));
    let wording = error
        .as_ref()
        .filter(|_| exact_messages && !has_wording)
        .map(|error| format!("the error says: {error}"));
    Report { id: case.id.clone(), failure: verdict.err().or(wording), error, has_wording }
}

/// Returns the error, if one is expected.
fn judge(case: &Case) -> Verdict<Option<Error>> {
    let mut world = World::new(case)?;
    let is_refused = case.error.as_ref().is_some_and(|it| !it.is_at_runtime);
    for (index, statement) in case.statements.iter().enumerate() {
        match (world.execute(statement), is_refused && index == case.statements.len() - 1) {
            (Err(error), true) if error.reason != Reason::Unsupported => return Ok(Some(error)),
            (Err(error), _) => return Err(format!("statement {} is refused: {error}", index + 1)),
            (Ok(()), true) => return Err("the last statement is accepted".into()),
            (Ok(()), false) => {}
        }
    }
    let records = Records { catalog: &world.catalog, registry: world.registry(), is_exact: case.is_exact };
    let encode = |sample: &Sample| {
        Ok((sample.topic.clone(), records.encode(sample).map_err(|why| format!("an input is unfit: {why}"))?))
    };
    let inputs = case.inputs.iter().map(encode).collect::<Verdict<Vec<_>>>()?;
    let (mut written, mut failure) = (world.inserted.clone(), None);
    for query in world.catalog.queries.values().sorted_by_key(|query| query.number) {
        match drive(query, &world, &inputs, &mut written) {
            Ok(passed_over) => failure = failure.or(passed_over),
            Err(error) if case.error.is_some() => return Ok(Some(error)),
            Err(error) => return Err(format!("{} fails: {error}", query.id)),
        }
    }
    if case.error.is_some() {
        return failure.map(Some).ok_or_else(|| "no query fails on the inputs".into());
    }
    for (topic, expected) in
        case.outputs.iter().into_group_map_by(|sample| &sample.topic).into_iter().sorted_by_key(|it| it.0)
    {
        let actual = written.get(topic).map_or(&[][..], Vec::as_slice);
        records.check(topic, &expected, actual, case.inputs.is_empty(), true).map_err(
            |why| match &failure {
                Some(error) => format!("{why}; a record was passed over: {error}"),
                None => why,
            },
        )?;
    }
    conditions::check(case, &world).map(|()| None)
}

/// Returns why the first record that could be read was passed over, if any was.
fn drive(
    query: &Query,
    world: &World,
    inputs: &[(String, RawRecord)],
    written: &mut BTreeMap<String, Vec<RawRecord>>,
) -> Result<Option<Error>> {
    let registry: Arc<dyn crate::format::Registry> = world.registry();
    let compiled = run::compile(&query.plan, &registry, &Settings::of(&query.properties)?)?;
    let mut config = Config::new("test", "");
    run::configure(&mut config, &query.id, MEMORY_BYTES);
    let (mut driver, reads) = (TestDriver::with_config(compiled.topology, config), query.plan.root.reads());
    let given = inputs
        .iter()
        .filter(|(topic, _)| reads.iter().any(|read| read.topic.name == *topic))
        .map(|(topic, it)| (topic, it));
    let earlier = reads.iter().flat_map(|read| {
        written.get(&read.topic.name).into_iter().flatten().map(|it| (&read.topic.name, it))
    });
    for (topic, record) in given.chain(earlier) {
        driver.send_raw(topic, record.clone()).map_err(|error| Reason::Literal.because(error))?;
    }
    if let Some(sink) = &query.plan.sink {
        written.entry(sink.topic.name.clone()).or_default().extend(driver.read_raw(&sink.topic.name));
    }
    let log = driver.read_raw(LOG_TOPIC);
    let entries = log
        .iter()
        .filter_map(|record| serde_json::from_slice::<serde_json::Value>(record.value.as_deref()?).ok());
    let errors = entries
        .filter(|entry| entry["level"] == "ERROR")
        .sorted_by_key(|entry| entry["message"]["type"] == 0);
    let first =
        errors.map(|entry| Reason::Mismatch.because(entry["error"].as_str().unwrap_or_default())).next();
    written.entry(LOG_TOPIC.to_owned()).or_default().extend(log);
    Ok(first)
}
