//! `kasen bench`.

use std::process::Output;

use kasen_wire::messages::MetadataRequest;
use serde_json::Value;

use crate::harness::*;

fn bench(address: &str, args: &str) -> Output {
    kasen().args(["bench", "-b", address]).args(args.split(' ')).output().unwrap()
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
        assert_eq!(report["latency_ms"]["p99"].is_f64(), workload == "latency", "{report}");
    }
    let metadata = node.connect().call(4, &MetadataRequest { topics: None, ..Default::default() });
    assert_eq!(metadata.topics, []);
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
}

#[test]
fn a_failure_is_one_line_and_no_report() {
    let (node, vacant) = (Node::start(), reserve_port());
    node.connect().create_topic("narrow", 1, &[("max.message.bytes", "1000")]);
    let cases = [
        (format!("127.0.0.1:{}", vacant.number), "small", "is a broker running there?"),
        ("nonsense".to_owned(), "small", "HOST:PORT"),
        (node.address(), "bulk --topic narrow", "MESSAGE_TOO_LARGE"),
        (node.address(), "fsync --topic narrow", "name a new one"),
        (node.address(), "small --replication-factor 2", "INVALID_REPLICATION_FACTOR"),
        (node.address(), "small --rate 5", "leave out --rate"),
    ];
    for (address, args, expected) in cases {
        let output = bench(&address, args);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && output.stdout.is_empty(), "{args}");
        assert_eq!(error.lines().count(), 1, "{error}");
        assert_mentions(&error, &[expected]);
    }
}
