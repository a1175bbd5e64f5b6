//! A directory that fails under a running node.

use super::*;

fn error_codes(node: &Node) -> Vec<ErrorCode> {
    describe(node).iter().map(|directory| directory.error_code).collect()
}

/// Node 1 led both partitions, and has rebuilt partition 0 in its second directory. Returns its directories.
fn after_failure(fail: fn(&Path)) -> (Cluster, Vec<PathBuf>) {
    let cluster = with_topic(three_brokers(), &[ALL, ALL], &[]);
    let (directories, untouched) = (cluster[1].log_dirs(), cluster.partition(TOPIC, 1));
    fail(&directories[0]);

    cluster.wait_for_partition(TOPIC, 0, "another node leads", |state| state.leader > 1);
    cluster.produce(TOPIC, 0, &["new"]);
    wait_for_home(&cluster[1], 0, 1);
    cluster.wait_for_isr(TOPIC, 0, ALL);
    assert_eq!(error_codes(&cluster[1]), [ErrorCode::KAFKA_STORAGE_ERROR, ErrorCode::NONE]);
    assert_eq!(cluster.partition(TOPIC, 1), untouched);
    (cluster, directories)
}

/// Only node 1 is left to answer.
fn values_on_first_node(mut cluster: Cluster) -> Vec<String> {
    cluster.wait_for_isr(TOPIC, 0, ALL);
    cluster.stop(2);
    cluster.stop(3);
    cluster.wait_for_leader(TOPIC, 0, 1);
    cluster.read_values(TOPIC, 0)
}

#[test]
fn a_removed_directory_takes_only_its_own_replicas_offline_and_they_are_rebuilt() {
    let (cluster, directories) = after_failure(|directory| {
        unmount(directory);
        fs::remove_dir_all(away(directory)).unwrap();
    });
    cluster.create_topic("later", &[&[1], &[1]], &[]);
    cluster.produce("later", 0, &["a"]);
    cluster.produce("later", 1, &["b"]);
    assert!(!directories[0].exists(), "nothing brings the directory back");
    assert_eq!(values_on_first_node(cluster), ["old", "new"]);
}

#[test]
fn a_directory_that_gives_errors_does_not_stop_the_next_start() {
    let (mut cluster, _) = after_failure(|directory| {
        unmount(directory);
        fs::write(directory, "not a directory").unwrap();
    });
    for _ in 0..2 {
        cluster.restart(1);
        assert_eq!(error_codes(&cluster[1]), [ErrorCode::KAFKA_STORAGE_ERROR, ErrorCode::NONE]);
        cluster.wait_for_isr(TOPIC, 0, ALL);
    }
    assert_eq!(values_on_first_node(cluster), ["old", "new"]);
}

#[test]
fn a_stale_copy_that_returns_to_a_running_node_is_removed() {
    let (cluster, directories) = after_failure(unmount);
    mount(&directories[0]);
    eventually("the directory works again", || error_codes(&cluster[1]) == [ErrorCode::NONE; 2]);
    wait_for_folders(&directories[0], &[]);
    wait_for_home(&cluster[1], 0, 1);
    assert_eq!(values_on_first_node(cluster), ["old", "new"]);
}

#[test]
fn a_stale_copy_that_is_back_at_a_start_is_not_chosen_even_if_nobody_could_correct_it() {
    let (mut cluster, directories) = after_failure(unmount);
    for id in [2, 3, 1] {
        cluster.stop(id);
    }
    mount(&directories[0]);
    cluster.restart(1);
    assert_eq!(cluster.read_values(TOPIC, 0), ["old", "new"]);
    assert!(matches!(&folders(&directories[0])[..], [kept] if kept.ends_with(".replaced")));

    cluster.restart(2);
    wait_for_folders(&directories[0], &[]);
}

#[test]
fn a_node_without_a_working_directory_stays_up_and_resumes_when_one_returns() {
    let cluster = with_topic(three_brokers(), &[ALL], &[]);
    add_unreplicated_topic(&cluster);
    let directories = cluster[1].log_dirs();
    directories.iter().for_each(|directory| unmount(directory));
    cluster.wait_for_partition(TOPIC, 0, "it is offline there", |state| {
        state.offline == [1] && state.leader > 1
    });
    cluster.wait_for_leader(UNREPLICATED, 0, -1);
    cluster.produce(TOPIC, 0, &["new"]);
    assert_eq!(error_codes(&cluster[1]), [ErrorCode::KAFKA_STORAGE_ERROR; 2]);
    assert_eq!(cluster[1].http_get("/ready").0, 503);

    mount(&directories[1]);
    cluster.wait_for_leader(UNREPLICATED, 0, 1);
    assert_eq!(cluster.read_values(UNREPLICATED, 0), ["old"]);
    assert_eq!(values_on_first_node(cluster), ["old", "new"]);
}

#[test]
fn a_partition_without_another_replica_waits_for_its_directory() {
    let cluster = with_topic(three_brokers(), &[&[1], &[1]], &[]);
    let directories = cluster[1].log_dirs();
    unmount(&directories[0]);
    cluster.wait_for_partition(TOPIC, 0, "it is offline", |state| state.leader == -1 && state.offline == [1]);
    assert_eq!(cluster[1].connect().fetch(TOPIC, 0, 0).error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    assert_eq!(cluster.produce(TOPIC, 1, &["new"]), 1);
    assert_eq!(folders(&directories[1]), ["orders-1"]);

    mount(&directories[0]);
    assert_eq!(cluster.produce(TOPIC, 0, &["new"]), 1);
    assert_eq!(cluster.read_values(TOPIC, 0), ["old", "new"]);
}

/// Making a small volume takes root, so the next segment is a link to the device that is always full.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_no_failure() {
    let cluster = with_topic(three_brokers(), &[ALL], &[TINY_SEGMENTS]);
    let (before, next) =
        (cluster.partition(TOPIC, 0), cluster[1].log_dirs()[0].join("orders-0/00000000000000000001.log"));
    std::os::unix::fs::symlink("/dev/full", &next).unwrap();
    for _ in 0..20 {
        let refused = cluster[1].connect().try_produce(TOPIC, 0, batch(&["refused"]));
        assert_mentions(&refused.error_message.unwrap(), &["is full"]);
    }
    fs::remove_file(next).unwrap();
    assert_eq!(cluster.produce(TOPIC, 0, &["new"]), 1);
    assert_eq!(cluster.partition(TOPIC, 0), before);
    assert!(!cluster[1].logs().contains(FAILED));
}
