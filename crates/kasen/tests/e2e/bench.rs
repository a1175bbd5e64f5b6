//! `kasen bench`.

use std::process::{Command, Output};

use kasen_wire::messages::MetadataRequest;
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::*;

fn command(address: &str, args: &str) -> Command {
    let mut command = kasen();
    command.args(["bench", "-b", address]).args(args.split(' '));
    command
}

fn bench(address: &str, args: &str) -> Output {
    command(address, args).output().unwrap()
}

fn topics(node: &Node) -> Vec<String> {
    let metadata = node.connect().call(4, &MetadataRequest { topics: None, ..Default::default() });
    metadata.topics.into_iter().filter_map(|topic| topic.name).collect()
}

fn printed(node: &Node, args: &str) -> String {
    let output = bench(&node.address(), args);
    assert!(output.status.success(), "{args}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn report(node: &Node, args: &str) -> Value {
    serde_json::from_str(&printed(node, &format!("{args} --json"))).unwrap()
}

#[test]
fn every_workload_reads_back_what_it_wrote_and_deletes_its_topic() {
    let node = Node::start();
    // The workload, records to a request, and how often each is read.
    let workloads = [
        ("bulk", 256, 1),
        ("small", 160, 1),
        ("keyed", 400, 1),
        ("single", 1, 1),
        ("lz4", 160, 1),
        ("zstd", 160, 1),
        ("fsync", 1, 1),
        ("fetch", 256, 4),
        ("tail", 256, 4),
        ("latency", 1, 1),
    ];
    for (workload, records, reads) in workloads {
        let report = report(&node, &format!("{workload} --requests 23"));
        assert_eq!(report["records_written"], 23 * records, "{report}");
        assert_eq!(report["records_read"], 23 * records * reads, "{report}");
        for figure in ["latency_ms", "produce_latency_ms"] {
            assert_eq!(report[figure]["p99"].is_f64(), workload == "latency", "{report}");
        }
    }
    assert!(topics(&node).is_empty());
}

#[test]
fn a_replicated_load_goes_to_each_partitions_leader_and_is_read_back() {
    let cluster = Cluster::start(3);
    for (workload, records) in [("small", 160), ("keyed", 400), ("latency", 1)] {
        let report = report(&cluster[2], &format!("{workload} --requests 23 --replication-factor 3"));
        assert_eq!(report["records_read"], 23 * records, "{report}");
    }
}

#[test]
fn a_signal_ends_the_run_and_deletes_only_a_topic_of_its_own() {
    let node = Node::start();
    let cases: [(_, _, &[&str]); 3] = [
        (Signal::INT, "single", &[]),
        (Signal::TERM, "latency", &[]),
        (Signal::INT, "single --topic kept", &["kept"]),
    ];
    for (signal, args, left) in cases {
        let mut run = Process::spawn(&mut command(&node.address(), &format!("{args} --requests 100000000")));
        eventually("the run has written", || {
            let mut connection = node.connect();
            topics(&node).iter().any(|topic| connection.fetch(topic, 0, 0).high_watermark > 0)
        });
        run.signal(signal);
        assert_mentions(&run.failure_line(), &["interrupted"]);
        assert_eq!(topics(&node), left, "{args}");
    }
}

#[test]
fn brokers_come_from_a_list_or_a_file_that_asks_for_nothing_else() {
    let (node, vacant, file) = (Node::start(), reserve_port(), tempfile::NamedTempFile::new().unwrap());
    let list = format!("127.0.0.1:{},{}", vacant.number, node.address());
    assert!(bench(&list, "single --requests 1").status.success());

    let run_with = |line: &str| {
        std::fs::write(&file, format!("bootstrap.servers={list}\n{line}\n")).unwrap();
        Process::spawn(kasen().args(["bench", "--requests", "1", "--command-config"]).arg(file.path()))
    };
    assert!(run_with("security.protocol=PLAINTEXT").wait().success());
    assert_mentions(&run_with("security.protocol=SSL").failure_line(), &["TLS", "security.protocol"]);
    assert_mentions(&run_with("acks=1").failure_line(), &["acks"]);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let node = Node::start();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command(&node.address(), "single --requests 1").stdout(writer).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert!(output.status.success());
}

#[test]
fn every_partition_gets_its_share() {
    let node = Node::start();
    printed(&node, "small --requests 12 --partitions 6 --connections 6 --topic six");
    for partition in 0..6 {
        assert_eq!(node.connect().fetch_all("six", partition).len(), 2 * 160);
    }
    printed(&node, "small --requests 2 --connections 1 --topic one");
    assert_eq!(node.connect().fetch_all("one", 0).len(), 2 * 160);
}

#[test]
fn a_named_topic_is_kept_and_added_to() {
    let node = Node::start();
    for _ in 0..2 {
        let table = printed(&node, "small --requests 3 --partitions 1 --topic kept");
        assert_mentions(&table, &["Requests", "MB/s", "all 480 records"]);
    }
    let records = node.connect().fetch_all("kept", 0);
    assert_eq!(records.len(), 2 * 3 * 160);
    assert!(records.iter().all(|record| record.text().len() == 100));
}

#[cfg(target_os = "linux")]
#[test]
fn the_cpu_time_is_that_of_the_named_process() {
    let (busy, idle) = (Node::start(), Node::start());
    let cpu_of = |node: &Node| {
        let report = report(&busy, &format!("single --requests 10000 --broker-pid {}", node.pid()));
        report["broker_cpu_seconds"].as_f64().unwrap()
    };
    assert!(cpu_of(&busy) > cpu_of(&idle));

    let brief = report(&busy, &format!("single --requests 20 --broker-pid {}", busy.pid()));
    assert!(brief["broker_cpu_seconds"].as_f64().unwrap() > 0.0, "less than a clock tick counts too");
}

#[test]
fn a_failure_is_one_line_and_no_report() {
    let (node, vacant) = (Node::start(), reserve_port());
    node.connect().create_topic("narrow", 1, &[("max.message.bytes", "1000")]);
    node.connect().create_topic("wide", 5, &[]);
    let cases = [
        (format!("127.0.0.1:{}", vacant.number), "small", "is a broker running there?"),
        ("nonsense".to_owned(), "small", "HOST:PORT"),
        (node.address(), "bulk --topic narrow", "MESSAGE_TOO_LARGE"),
        (node.address(), "fsync --topic narrow", "name a new one"),
        (node.address(), "small --replication-factor 2", "INVALID_REPLICATION_FACTOR"),
        (node.address(), "small --rate 5", "leave out --rate"),
        (format!("{},nonsense", node.address()), "small", "HOST:PORT"),
        (node.address(), "small --partitions 5", "--connections 5"),
        (node.address(), "small --topic wide", "--connections 5"),
        (node.address(), "latency --partitions 2", "one partition"),
        (node.address(), "keyed --topic wide --partitions 2", "leave out --partitions"),
    ];
    for (address, args, expected) in cases {
        let output = bench(&address, args);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && output.stdout.is_empty(), "{args}");
        assert_eq!(error.lines().count(), 1, "{error}");
        assert_mentions(&error, &[expected]);
    }
}
