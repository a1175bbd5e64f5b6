//! The library's examples, as its manual runs them.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use kasen_client::{Client, Config, Isolation, Producer, Record};
use rustix::process::Signal;

use crate::cluster::Cluster;
use crate::interop::Session;
use crate::process::{Process, wait_for};
use crate::security::User;
use crate::workspace;

const PATIENCE: Duration = Duration::from_mins(2);

type Records = &'static [(&'static str, &'static str)];
type Outputs = &'static [(&'static str, Records)];

/// Each with its input topic and records, and then what its output topics must come to hold, in any order.
const EXAMPLES: &[(&str, &str, Records, Outputs)] = &[
    (
        "word_count",
        "text",
        &[("", "to be or"), ("", " not  to\tbe ")],
        &[("counts", &[("be", "1"), ("be", "2"), ("not", "1"), ("or", "1"), ("to", "1"), ("to", "2")])],
    ),
    (
        "fraud",
        "payments",
        &[
            ("a", r#"{"cents":50,"shop":"x"}"#),
            ("b", r#"{"cents":90000,"shop":"y"}"#),
            ("b", "{"),
            ("a", r#"{"cents":60000,"shop":"z"}"#),
        ],
        &[
            (
                "alerts",
                &[("a", r#"{"trial":{"cents":50,"shop":"x"},"purchase":{"cents":60000,"shop":"z"}}"#)],
            ),
            ("bad-payments", &[("b", "{")]),
        ],
    ),
    (
        "sessions",
        "clicks",
        &[
            ("a", r#"{"page":"/b","at":5000}"#),
            ("a", r#"{"page":"/a","at":1000}"#),
            ("a", r#"{"page":"/c","at":9000000}"#),
        ],
        &[("visits", &[("a", r#"{"start":1000,"end":5000,"pages":["/a","/b"]}"#)])],
    ),
];

pub fn run(session: &mut Session) -> Result<()> {
    let examples = workspace::dev_binary(super::JOBS)?.with_file_name("examples");
    session.each_cluster(|session, cluster| {
        for (name, topic, input, outputs) in EXAMPLES {
            let outcome = run_example(Command::new(examples.join(name)), cluster, (topic, input), outputs);
            session.record(&format!("{name} gives its results, and stops when told to"), outcome);
        }
    })
}

fn run_example(
    mut command: Command,
    cluster: &Cluster,
    (topic, input): (&str, Records),
    outputs: Outputs,
) -> Result<()> {
    let (access, folder) = (cluster.access(User::Application), workspace::scratch()?);
    let mut example = Process::spawn(
        command.args(["-b", &access.bootstrap]).args(access.tool_args()).current_dir(&folder),
        b"",
    )?;
    let properties = access.properties().into_iter().chain([("bootstrap.servers", access.bootstrap.clone())]);
    let client = Client::new(Config::from_properties(properties)?.client)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    wait_for("the topology", PATIENCE, || {
        example.ensure_running().and(example.stdout()).map(|text| text.contains("stage").then_some(()))
    })?;
    runtime.block_on(async {
        let producer = Producer::new(&client, Default::default())?;
        for (key, value) in input {
            producer.send(Record::new(topic).key(key).value(value)).await?;
        }
        producer.close().await
    })?;
    let read = |topic| runtime.block_on(super::read_all(&client, topic, Isolation::ReadCommitted));
    for (topic, expected) in outputs {
        wait_for(topic, PATIENCE, || {
            example.ensure_running().map(|()| read(topic).ok().filter(|found| found.len() >= expected.len()))
        })?;
    }
    example.signal(Signal::TERM)?;
    example.finish(PATIENCE)?;
    for (topic, expected) in outputs {
        let mut found = read(topic)?;
        found.sort();
        ensure!(
            found.iter().map(|(key, value)| (&**key, &**value)).eq(expected.iter().copied()),
            "{topic} has {found:?}"
        );
    }
    Ok(())
}
