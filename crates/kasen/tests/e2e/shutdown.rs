//! How a node ends.

use rustix::process::Signal;

use crate::harness::*;

#[test]
fn sigterm_and_ctrl_c_exit_with_0_and_keep_the_data() {
    let mut node = Node::start();
    node.connect().create_topic("events", 1, &[]);
    for (signal, name) in [(Signal::TERM, "SIGTERM"), (Signal::INT, "SIGINT")] {
        node.connect().produce("events", 0, batch(&[name]));
        node.process().signal(signal);
        assert_eq!(node.wait().code(), Some(0));
        assert_mentions(&node.process().stderr(), &[name, "stopped"]);
        node.restart();
    }
    assert_eq!(values(&node.connect().fetch_all("events", 0)), ["SIGTERM", "SIGINT"]);
}

#[test]
fn waiting_and_half_sent_requests_do_not_hold_up_the_end() {
    let mut node = Node::start();
    let (mut waiting, mut half_sent) = (node.connect(), node.connect());
    waiting.create_topic("events", 1, &[]);
    let mut fetch = fetch_request("events", 0, 0);
    fetch.max_wait_ms = i32::MAX;
    waiting.send(12, &fetch);
    half_sent.send_bytes(&[0, 0, 0, 100, 0]);
    let mut http = Connection::open(node.http_url().unwrap().trim_start_matches("http://"));
    http.send_bytes(b"GET /live HT");
    node.stop();
    half_sent.expect_close();
    http.expect_close();
}

#[test]
fn a_second_signal_does_not_cut_the_flush_short() {
    let mut node = Node::start();
    node.connect().create_topic("events", 1, &[]);
    node.connect().produce("events", 0, batch(&["a", "b"]));
    let mark = node.data_dir().join("kasen.clean-shutdown");
    assert!(!mark.exists());
    for signal in [Signal::STOP, Signal::TERM, Signal::INT, Signal::CONT] {
        node.process().signal(signal);
    }
    assert_eq!(node.wait().code(), Some(0));
    assert!(mark.exists(), "the mark is written only after the flush");
    node.restart();
    assert_eq!(values(&node.connect().fetch_all("events", 0)), ["a", "b"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_node_that_cannot_write_its_metadata_exits_with_the_reason() {
    use kasen_wire::messages::CreateTopicsRequest;
    use kasen_wire::messages::create_topics_request::CreatableTopic;
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    // With this signal ignored, a write beyond the limit on file sizes fails as on a broken disk.
    let mut shell = std::process::Command::new("sh");
    let home = tempfile::TempDir::new().unwrap();
    shell
        .env_clear()
        .env("TMPDIR", home.path())
        .args(["-c", r#"trap '' XFSZ && exec "$0" serve --ephemeral"#]);
    let mut node = Process::spawn(shell.arg(kasen().get_program()));
    let ready: serde_json::Value = serde_json::from_str(&node.ready_line()).unwrap();
    let mut connection = Connection::open(ready["bootstrap_servers"].as_str().unwrap());
    // This takes the metadata beyond the limit, while the node's log stays below it.
    connection.create_topic("wide", 1000, &[]);
    let limit = Rlimit { current: Some(4096), maximum: Some(4096) };
    prlimit(Pid::from_raw(node.pid() as i32), Resource::Fsize, limit).unwrap();

    let topic = CreatableTopic {
        name: "lost".into(),
        num_partitions: 1,
        replication_factor: 1,
        ..Default::default()
    };
    let answer = connection.try_call(7, &CreateTopicsRequest { topics: vec![topic], ..Default::default() });
    assert!(answer.into_iter().all(|response| response.topics[0].error_code.is_error()));
    assert_eq!(node.wait().code(), Some(1));
    assert_mentions(node.stderr().lines().last().unwrap(), &["error: ", "__cluster_metadata", "too large"]);
}
