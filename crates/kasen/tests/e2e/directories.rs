//! Log directories that go missing, move or are added, and metadata that is older than the logs.

use std::fs;
use std::path::PathBuf;

use kasen_wire::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kasen_wire::messages::{InitProducerIdRequest, MetadataRequest, OffsetForLeaderEpochRequest};
use kasen_wire::{ErrorCode, Uuid};
use tempfile::TempDir;

use crate::harness::*;

/// A stopped node with a record in each partition of `orders`: 0 in the directory `a`, and 1 in `b`.
struct Disks {
    node: Node,
    home: TempDir,
}

impl Disks {
    fn new() -> Disks {
        let home = TempDir::new().unwrap();
        let mut node = Node::with(&[("log.dirs", &format!("{0}/a,{0}/b", home.path().display()))]);
        let mut connection = node.connect();
        connection.create_topic("orders", 2, &[]);
        for partition in 0..2 {
            connection.produce("orders", partition, batch(&["precious"]));
        }
        node.stop();
        Disks { node, home }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn list(&mut self, names: &[&str]) {
        let paths: Vec<_> = names.iter().map(|name| self.text(name)).collect();
        self.node.set("log.dirs", &paths.join(","));
    }

    /// Expects the start to fail for want of a directory, and returns the id that the error gives it.
    #[track_caller]
    fn misses(&mut self, name: &str) -> String {
        let line = self.node.restart_fails();
        assert_mentions(&line, &[&self.text(name), "mount it", "log.dirs.abandoned"]);
        line.split([' ', ')']).find(|word| word.parse::<Uuid>().is_ok()).expect("an id").to_owned()
    }

    /// Starts the node, and counts each partition's records.
    fn records(&mut self) -> [usize; 2] {
        self.node.restart();
        let counts = [0, 1].map(|partition| self.node.connect().fetch_all("orders", partition).len());
        self.node.stop();
        counts
    }
}

#[test]
fn a_missing_directory_stops_the_start_until_it_is_back() {
    let mut disks = Disks::new();
    disks.rename("b", "unmounted");
    let id = disks.misses("b");
    fs::create_dir(disks.path("b")).expect("the refused start made no directory");
    assert_eq!(disks.misses("b"), id);
    fs::remove_dir(disks.path("b")).expect("the refused start left the mount point empty");

    disks.rename("unmounted", "b");
    disks.list(&["a"]);
    assert_eq!(disks.misses("b"), id);
    disks.list(&["a", "b"]);
    assert_eq!(disks.records(), [1, 1]);
}

#[test]
fn the_directory_with_the_metadata_cannot_go_missing_either() {
    let mut disks = Disks::new();
    disks.rename("a", "unmounted");
    assert_mentions(&disks.node.restart_fails(), &[&disks.text("a"), "restore"]);
    assert!(!disks.path("a").exists());

    disks.rename("unmounted", "a");
    disks.node.set("metadata.log.dir", &disks.text("a"));
    disks.list(&["b"]);
    disks.misses("a");
    disks.list(&["b", "a"]);
    assert_eq!(disks.records(), [1, 1]);
}

#[test]
fn a_directory_can_move_or_be_added_and_is_then_missed_under_its_new_path() {
    let mut disks = Disks::new();
    disks.rename("b", "moved");
    disks.list(&["a", "added", "moved"]);
    assert_eq!(disks.records(), [1, 1]);
    disks.list(&["a", "added"]);
    disks.misses("moved");
    disks.list(&["a", "moved"]);
    disks.misses("added");
}

#[test]
fn a_directory_is_given_up_only_by_its_id() {
    let mut disks = Disks::new();
    disks.rename("b", "broken");
    disks.node.set("log.dirs.abandoned", &Uuid([7; 16]).to_string());
    let id = disks.misses("b");
    disks.node.set("log.dirs.abandoned", &id);
    assert_eq!(disks.records(), [1, 0]);
    assert_mentions(&disks.node.logs(), &["gave up a log directory"]);

    disks.list(&["a", "b", "broken"]);
    assert_mentions(&disks.node.restart_fails(), &[&disks.text("broken"), &id, "log.dirs.abandoned"]);
    disks.list(&["a", "b"]);
    disks.node.set("log.dirs.abandoned", "");
    assert_eq!(disks.records(), [1, 0]);
}

/// Creates `orders`, backs the metadata up, lets `work` use the node, and starts it from the backup.
fn restored_after<T>(work: impl FnOnce(&mut Node) -> T) -> (Node, T) {
    let mut node = Node::start();
    node.connect().create_topic("orders", 1, &[]);
    node.stop();
    let journal = node.data_dir().join("__cluster_metadata/quorum.journal");
    let backup = fs::read(&journal).unwrap();
    node.restart();
    let outcome = work(&mut node);
    node.stop();
    fs::write(journal, backup).unwrap();
    node.restart();
    (node, outcome)
}

fn new_producer(node: &Node) -> i64 {
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    let response = node.connect().call(4, &request);
    assert_eq!(response.error_code, ErrorCode::NONE);
    response.producer_id
}

fn send_first_batch(node: &Node, producer: i64, value: &str) {
    node.connect().produce(
        "orders",
        0,
        TestBatch::of([TestRecord::new(value)]).producer(producer, 0, 0).build(),
    );
}

#[test]
fn restored_metadata_gives_out_no_producer_id_that_a_log_remembers() {
    let (node, ()) = restored_after(|node| {
        for _ in 0..2 {
            send_first_batch(node, new_producer(node), "old");
            node.restart();
        }
        send_first_batch(node, i64::MAX, "invented");
    });
    let producer = new_producer(&node);
    send_first_batch(&node, producer, "new");
    assert_eq!(values(&node.connect().fetch_all("orders", 0)), ["old", "old", "invented", "new"]);
    assert!(producer < 10_000, "an invented id used up {producer} ids");
}

fn leader_epoch(node: &Node) -> i32 {
    let response = node.connect().call(12, &MetadataRequest { topics: None, ..Default::default() });
    response.topics[0].partitions[0].leader_epoch
}

#[test]
fn restored_metadata_leads_in_an_epoch_above_those_in_the_log() {
    let (node, last_epoch) = restored_after(|node| {
        for _ in 0..3 {
            node.restart();
            node.connect().produce("orders", 0, batch(&["old"]));
        }
        leader_epoch(node)
    });
    assert_eq!(leader_epoch(&node), last_epoch + 1);
    assert_eq!(node.connect().produce("orders", 0, batch(&["new"])), 3);

    let partitions = vec![OffsetForLeaderPartition { leader_epoch: last_epoch - 1, ..Default::default() }];
    let topics = vec![OffsetForLeaderTopic { topic: "orders".into(), partitions }];
    let response = node.connect().call(4, &OffsetForLeaderEpochRequest { topics, ..Default::default() });
    let end = &response.topics[0].partitions[0];
    assert_eq!((end.leader_epoch, end.end_offset), (last_epoch - 1, 2));
}
