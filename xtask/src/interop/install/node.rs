//! What an installed program must do as a plain user with 1,024 open files, and with no argument but `serve`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::interop::Session;
use crate::interop::expect::{PATIENCE, eventually, same};
use crate::namespace::in_own_network;
use crate::process::{Process, Run, wait_for};
use crate::sandbox::{self, PROGRAMS, Sandbox};

const HOME: &str = "/home/user";
const OPEN_FILES: u64 = 1024;
const PARTITIONS: usize = 1500;
/// Enough for their keys to reach every partition.
const RECORDS: usize = 30_000;

pub struct Node {
    process: Process,
    pub sandbox: Sandbox,
}

/// The node takes the usual ports, so it has a network to itself.
pub fn check(session: &mut Session, binary: &Path) -> Result<()> {
    in_own_network(|| {
        let mut node = Node::start(binary)?;
        session.record("the node is not root, and cannot raise its limit of open files", node.is_confined());
        session.record("records make a round trip", node.round_trip());
        session.record("it fills more partitions than it may open files", node.fill_partitions());
        session.record("it serves the console", node.console());
        session.record("it registers a schema, and reads records by it", node.registry());
        session.record("it runs a SQL query", node.sql());
        session.record("SIGTERM ends it cleanly, and its next run has every record", node.restart());
        Ok(())
    })
}

impl Node {
    pub fn start(binary: &Path) -> Result<Node> {
        let mut sandbox = Sandbox::new("machine")?;
        (sandbox.open_files, sandbox.directory) = (OPEN_FILES, HOME.to_owned());
        sandbox.show(binary, &format!("{PROGRAMS}/kasen"));
        sandbox.add_volume(HOME)?;
        Ok(Node { process: serve(&sandbox)?, sandbox })
    }

    /// Runs a command of the installed program, in the same confinement.
    pub fn kasen(&self, args: &str, input: &str) -> Result<String> {
        let words = ["kasen"].into_iter().chain(args.split(' '));
        self.sandbox.command(words).run_with_input(input.as_bytes(), PATIENCE)
    }

    fn is_confined(&mut self) -> Result<()> {
        let pid = sandbox::program_of(&mut self.process)?.as_raw_nonzero();
        let numbers = |file: &str, label: &str| -> Result<BTreeSet<u64>> {
            let text = fs::read_to_string(format!("/proc/{pid}/{file}"))?;
            let line = text.lines().find_map(|line| line.strip_prefix(label)).context("no such line")?;
            Ok(line.split_whitespace().filter_map(|word| word.parse().ok()).collect())
        };
        same(numbers("status", "Uid:")?, BTreeSet::from([u64::from(self.sandbox.user)]))?;
        same(numbers("status", "CapEff:")?, BTreeSet::from([0]))?;
        same(numbers("limits", "Max open files")?, BTreeSet::from([OPEN_FILES]))
    }

    fn round_trip(&self) -> Result<()> {
        self.kasen("topic create greetings", "")?;
        self.kasen("produce greetings", "hello\nworld\n")?;
        same(self.kasen("consume greetings --from-beginning --until-end", "")?, "hello\nworld\n")
    }

    fn fill_partitions(&self) -> Result<()> {
        self.kasen(&format!("topic create wide --partitions {PARTITIONS}"), "")?;
        self.kasen("produce wide -k :", &String::from_iter((0..RECORDS).map(|n| format!("{n}:{n}\n"))))?;
        self.has_every_record()
    }

    fn has_every_record(&self) -> Result<()> {
        let printed = self.kasen("consume wide --from-beginning --until-end --json", "")?;
        let records = printed.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
        let distinct =
            |field: &str| BTreeSet::from_iter(records.iter().map(|it| it[field].to_string())).len();
        same([records.len(), distinct("value"), distinct("partition")], [RECORDS, RECORDS, PARTITIONS])
    }

    fn console(&self) -> Result<()> {
        let get = |path: &str| {
            let url = format!("http://localhost:8080{path}");
            self.sandbox.command(["curl", "--fail", "--silent", "--show-error", &url]).run(PATIENCE)
        };
        let page = get("/ui/")?;
        let assets = Vec::from_iter(page.split('"').filter(|text| text.starts_with("/ui/assets/")));
        ensure!(assets.iter().any(|path| path.ends_with(".js")), "the page has no script:\n{page}");
        for path in assets {
            ensure!(get(path)? != page, "{path} is answered with the page itself");
        }
        ensure!(get("/api/v1/topics")?.contains("greetings"), "its API does not list the topic");
        Ok(())
    }

    fn registry(&mut self) -> Result<()> {
        let schema = r#"{"type":"record","name":"Order","fields":[{"name":"cents","type":"int"}]}"#;
        self.sandbox.write("/order.avsc", schema)?;
        self.kasen("topic create orders", "")?;
        self.kasen("schema register orders-value /order.avsc", "")?;
        self.kasen("produce orders --format avro", r#"{"cents":450}"#)?;
        same(
            self.kasen("consume orders --from-beginning --until-end --format avro", "")?,
            "{\"cents\":450}\n",
        )
    }

    fn sql(&self) -> Result<()> {
        let script = "
            CREATE STREAM sales (shop STRING KEY, cents INT)
              WITH (KAFKA_TOPIC = 'sales', VALUE_FORMAT = 'JSON', PARTITIONS = 3);
            SET 'auto.offset.reset' = 'earliest';
            CREATE TABLE revenue AS SELECT shop, SUM(cents) AS cents FROM sales GROUP BY shop;
            INSERT INTO sales VALUES ('kyoto', 450);
            INSERT INTO sales VALUES ('kyoto', 50);";
        self.kasen("sql", script)?;
        eventually(|| {
            let row = self.kasen("sql --json", "SELECT cents FROM revenue WHERE shop = 'kyoto';")?;
            same(row.trim(), r#"{"CENTS":500}"#)
        })
    }

    fn restart(&mut self) -> Result<()> {
        self.stop()?;
        self.process = serve(&self.sandbox)?;
        eventually(|| self.has_every_record())?;
        self.stop()
    }

    fn stop(&mut self) -> Result<()> {
        let log = sandbox::stop(&mut self.process, PATIENCE)?;
        let is_trouble = |line: &&str| line.contains(" ERROR ") || line.contains("Too many open files");
        same(log.lines().find(is_trouble), None)
    }
}

fn serve(sandbox: &Sandbox) -> Result<Process> {
    let mut process = Process::spawn(&mut sandbox.command(["kasen", "serve"]), b"")?;
    wait_for("the node to be ready", PATIENCE, || {
        process.ensure_running()?;
        Ok(process.stdout()?.contains("Kasen is ready").then_some(()))
    })?;
    Ok(process)
}
