//! A whole node's data, as each version has written it, opens in this one.
//!
//! Each subject has a `write`, which says what a fixture holds, and a `check`, which finds that and builds on it.
//! A fixture never changes, so a `check` may expect nothing that the oldest one lacks.

mod access;
mod archive;
mod groups;
mod mirror;
mod records;
mod services;

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::*;
use crate::security::AUTHORIZER;
use crate::tiering::Bucket;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/stored_data/fixtures");
const SNAPSHOT_BYTES: &str = "metadata.log.max.record.bytes.between.snapshots";
const CENTURIES_MS: &str = "9000000000000";
/// The time of every record that a test writes itself.
const TIME: i64 = 1_700_000_000_000;

/// Nothing ages, however old the fixture is, and no session ends, however slow the machine is.
const TIMELESS: &[(&str, &str)] = &[
    ("log.retention.ms", "-1"),
    ("log.roll.ms", CENTURIES_MS),
    ("log.cleaner.delete.retention.ms", CENTURIES_MS),
    ("offsets.retention.minutes", "2147483647"),
    ("log.flush.offset.checkpoint.interval.ms", "3600000"),
    ("group.consumer.session.timeout.ms", "600000"),
    ("group.consumer.max.session.timeout.ms", "600000"),
];

fn fixture_of_this_version() -> PathBuf {
    Path::new(FIXTURES).join(concat!(env!("CARGO_PKG_VERSION"), ".zip"))
}

fn prepare(bucket: &Bucket) -> Node {
    let guarded = [AUTHORIZER, ("super.users", "User:ANONYMOUS")];
    let mut node = Node::prepare(&[crate::client::SETTINGS, TIMELESS, &guarded].concat());
    bucket.settings().iter().for_each(|(key, value)| node.set(key, value));
    node
}

fn start(node: &mut Node) {
    node.restart();
    eventually("the node is ready", || node.http_get("/ready").0 == 200);
}

/// The first run stops cleanly, and leaves checkpoints and a snapshot. The second is killed, and leaves tails.
fn write() -> Vec<u8> {
    let bucket = Bucket::directory();
    let mut node = prepare(&bucket);
    node.set(SNAPSHOT_BYTES, "1");
    start(&mut node);
    records::write(&node);
    groups::write(&node);
    mirror::write(&node);
    services::write(&node);
    access::write(&node);

    node.set(SNAPSHOT_BYTES, "100000000");
    node.set("services", "");
    start(&mut node);
    access::write_tail(&node);
    services::delete_input(&node);
    records::write_tail_and_kill(&mut node);
    archive::pack(node.data_dir(), &bucket)
}

fn check(fixture: &[u8], keeps_query_state: bool) {
    let bucket = Bucket::directory();
    let mut node = prepare(&bucket);
    archive::unpack(fixture, node.data_dir(), &bucket);
    if !keeps_query_state {
        fs::remove_dir_all(node.data_dir().join("sql")).unwrap();
    }
    start(&mut node);
    records::check(&node);
    groups::check(&node);
    mirror::check(&node);
    services::check(&node);
    access::check(&mut node);
}

#[test]
fn the_fixture_of_every_version_opens_whole_and_takes_more() {
    assert!(fixture_of_this_version().exists(), "this version needs a fixture: see docs/testing.md");
    for entry in fs::read_dir(FIXTURES).unwrap() {
        let path = entry.unwrap().path();
        for keeps_query_state in [true, false] {
            println!("{}, with the queries' local state: {keeps_query_state}", path.display());
            check(&fs::read(&path).unwrap(), keeps_query_state);
        }
    }
}

/// With `ADD_FIXTURE=1`, what it wrote becomes this version's fixture.
#[test]
fn this_version_opens_what_it_wrote() {
    let is_added = std::env::var_os("ADD_FIXTURE").is_some();
    let path = fixture_of_this_version();
    assert!(!is_added || !path.exists(), "{} exists, and a fixture is never replaced", path.display());
    let fixture = write();
    check(&fixture, true);
    if is_added {
        fs::write(path, fixture).unwrap();
    }
}
