//! `kasen cluster recover`.

use kasen_wire::messages::InitProducerIdRequest;
use serde_json::Value;

use super::*;

/// Runs it with a settings file for the node, and returns what it printed, or else its error.
pub fn recover(cluster: &Cluster, id: i32, arguments: &[&str]) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("node.id={id}\nlog.dirs={}\n", cluster[id].data_dir().display())).unwrap();
    let output = kasen().args(["cluster", "recover"]).arg(file.path()).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn journal(node: &Node) -> Vec<u8> {
    fs::read(node.metadata_dir().join("__cluster_metadata/quorum.journal")).unwrap()
}

fn producer_id(cluster: &Cluster) -> i64 {
    let request = InitProducerIdRequest { transactional_id: None, ..Default::default() };
    retry("a producer id is given", || {
        let response = cluster.call(4, &request);
        if response.error_code.is_error() { Err(format!("{response:?}")) } else { Ok(response.producer_id) }
    })
}

#[test]
fn with_two_of_three_disks_wiped_the_survivor_brings_back_every_record() {
    let mut cluster = Cluster::start(3);
    cluster.create_topic("orders", &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]], &[("min.insync.replicas", "2")]);
    (0..3).for_each(|index| _ = cluster.produce("orders", index, &["one", "two"]));
    let (epoch, old_producer) = (cluster.partition("orders", 0).leader_epoch, producer_id(&cluster));
    assert_mentions(&recover(&cluster, 3, &[]).unwrap_err(), &["locked by another process"]);
    cluster.pause(3);
    [1, 2].into_iter().for_each(|id| cluster.wipe(id));
    cluster.kill(3);

    let before = journal(&cluster[3]);
    let plan = recover(&cluster, 3, &["--dry-run"]).unwrap();
    assert_mentions(
        &plan,
        &["1 topics, 3 partitions", "may be newer: 1, 2", "What may be lost", "Nothing was"],
    );
    assert!(journal(&cluster[3]) == before);
    let report: Value = serde_json::from_str(&recover(&cluster, 3, &["--json"]).unwrap()).unwrap();
    assert!(fs::read(report["backup"].as_str().unwrap()).unwrap() == before);

    cluster.restart_all(&[1, 2, 3]);
    wait_for_identities(&cluster, &[1, 2, 3]);
    for index in 0..3 {
        cluster.wait_for_isr("orders", index, &[1, 2, 3]);
        assert_eq!(cluster.produce("orders", index, &["three"]), 2);
        assert_eq!(cluster.read_values("orders", index), ["one", "two", "three"]);
        cluster.wait_for_same_logs("orders", index);
    }
    assert!(cluster.partition("orders", 0).leader_epoch > epoch + 1000);
    assert!(producer_id(&cluster) > old_producer + 1_000_000);
}

#[test]
fn a_brokers_copy_replaces_a_wiped_controller() {
    let mut cluster = Cluster::builder().controllers(&[1]).brokers(&[4, 5]).start();
    cluster.stop(5);
    cluster.create_topic("orders", &[&[4]], &[]);
    cluster.produce("orders", 0, &["kept"]);
    cluster.kill(4);
    cluster.wipe(1);

    assert_mentions(&recover(&cluster, 1, &[]).unwrap_err(), &["no cluster's metadata"]);
    let broker = ["--override=process.roles=broker", "--override=controller.quorum.voters=1@127.0.0.1:1"];
    assert_mentions(&recover(&cluster, 4, &broker).unwrap_err(), &["controller"]);
    assert_mentions(&recover(&cluster, 1, &["-b", "127.0.0.1:1"]).unwrap_err(), &["calls no cluster"]);
    let copies = [5, 4].map(|id| format!("--from={}", cluster[id].metadata_dir().display()));
    recover(&cluster, 1, &[&copies[0], &copies[1], "--dry-run"]).unwrap();
    assert!(!cluster[1].metadata_dir().exists());
    let report = recover(&cluster, 1, &[&copies[0], &copies[1]]).unwrap();
    assert_mentions(
        &report,
        &["the newest first:\n  node 4", "Node 1 is now the only voter; do not recover another"],
    );

    cluster.restart(1);
    cluster.restart_all(&[4, 5]);
    assert_eq!(cluster.read_values("orders", 0), ["kept"]);
}

#[test]
fn stale_metadata_does_not_make_a_stale_replica_the_leader() {
    let mut cluster = Cluster::start(3);
    cluster.create_topic("orders", &[&[1, 2, 3]], &[]);
    cluster.produce("orders", 0, &["one"]);
    // In its own journal, node 1 leads the partition.
    cluster.kill(1);
    cluster.produce("orders", 0, &["two"]);
    cluster.create_topic("forgotten", &[&[2]], &[]);
    [2, 3].into_iter().for_each(|id| cluster.kill(id));
    recover(&cluster, 1, &[]).unwrap();

    // The old majority comes back, with its disks.
    cluster.restart(1);
    cluster.restart_all(&[2, 3]);
    wait_for_identities(&cluster, &[1, 2, 3]);
    cluster.wait_for_isr("orders", 0, &[1, 2, 3]);
    assert_eq!(cluster.read_values("orders", 0), ["one", "two"]);
    assert!(cluster[2].connect().partition("forgotten", 0).is_none());
    assert_mentions(&cluster[2].logs(), &["quorum.journal.before-recovery-1"]);
}
