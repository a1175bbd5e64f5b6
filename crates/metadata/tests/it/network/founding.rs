//! Founding without a format step, and refusing nodes that do not belong.

use super::*;

fn unstarted(seed: u64, peers: fn(&[i32]) -> Vec<Peer>) -> Cluster {
    let mut cluster = Cluster::new(seed);
    (1..=3).for_each(|number| _ = cluster.add(number, peers(&[1, 2, 3])));
    cluster
}

fn is_founded(cluster: &Cluster) -> bool {
    cluster.nodes.keys().any(|&number| !cluster.image(number).founding_id().is_zero())
}

#[test]
fn nothing_is_founded_until_every_listed_controller_is_there() {
    for peers in [voters, bootstrap_servers] {
        let mut cluster = unstarted(1, peers);
        cluster.config(3).cluster_id = Some("ours".into());
        (1..=2).for_each(|number| cluster.start(number));
        cluster.run_for(5 * SECOND);
        assert!(!is_founded(&cluster));

        cluster.start(3);
        let leader = cluster.settle_voters(&[1, 2, 3]);
        assert_eq!(cluster.image(leader).cluster_id(), "ours");
    }
}

#[test]
fn lists_that_differ_found_nothing() {
    let mut cluster = unstarted(1, voters);
    cluster.config(2).peers = voters(&[2, 3]);
    (1..=3).for_each(|number| cluster.start(number));
    cluster.run_for(5 * SECOND);
    assert!(!is_founded(&cluster));
}

#[test]
fn of_two_founders_with_one_id_only_the_listed_one_goes_on() {
    let mut cluster = unstarted(1, voters);
    cluster.add(9, voters(&[1, 2, 3])).node_id = NodeId(1);
    [9, 1, 2, 3].into_iter().for_each(|number| cluster.start(number));
    cluster.settle_voters(&[1, 2, 3]);
    assert_eq!(cluster.failure(9), Some(QuorumError::DuplicateNode(NodeId(1))));
}

#[test]
fn a_founder_may_crash_or_be_wiped_at_any_moment() {
    let mut reference = unstarted(1, voters);
    (1..=3).for_each(|number| reference.start(number));
    let founding_takes = reference.until("it is founded", is_founded);
    let (mut finished, mut founded_anew) = (0, 0);
    for (steps_early, wipes) in (0..20).flat_map(|steps| [(steps, false), (steps, true)]) {
        let mut cluster = unstarted(1, voters);
        (1..=3).for_each(|number| cluster.start(number));
        cluster.run_for(founding_takes.saturating_sub(Duration::from_millis(5 * steps_early)));
        cluster.crash(1, Crash::PowerLoss);
        if wipes {
            cluster.wipe(1);
        }
        cluster.run_for(SECOND / 10);
        let has_entries = |number| cluster.quorum(number).is_some_and(|it| !it.status().voters.is_empty());
        *if has_entries(2) || has_entries(3) { &mut finished } else { &mut founded_anew } += 1;
        cluster.start(1);
        cluster.settle_voters(&[1, 2, 3]);
    }
    assert!(finished > 0 && founded_anew > 0, "{finished} finished, {founded_anew} founded anew");
}

#[test]
fn a_node_whose_other_directories_belong_to_a_cluster_founds_none() {
    let mut cluster = unstarted(1, voters);
    cluster.config(2).member_of = Some(Uuid([9; 16]));
    (1..=3).for_each(|number| cluster.start(number));
    cluster.run_for(5 * SECOND);
    assert!(!is_founded(&cluster));
}

#[test]
fn a_released_node_grows_into_three() {
    let mut cluster = unstarted(1, voters);
    cluster.config(1).directory_id = Uuid(77u128.to_be_bytes());
    cluster.put_journal(1, DIR, include_bytes!("../format-1.journal"));
    // The empty nodes come first, and must not found anything beside it.
    (2..=3).for_each(|number| cluster.start(number));
    cluster.run_for(2 * SECOND);
    cluster.start(1);
    cluster.settle_voters(&[1, 2, 3]);
    let addresses =
        cluster.quorum(2).unwrap().status().voters.into_iter().map(|voter| voter.address.unwrap());
    assert!(addresses.eq((1..=3).map(address)));

    cluster.wipe(1);
    let leader = cluster.settle(&[2, 3]);
    let image = cluster.image(leader);
    assert_eq!(image.cluster_id(), "stored");
    assert_eq!(Vec::from_iter(image.topics().map(|topic| &*topic.name)), ["a", "b"]);
}

#[test]
fn a_node_of_another_cluster_is_refused_and_harms_nobody() {
    let mut cluster = Cluster::of_three(1);
    let leader = cluster.settle(&[1, 2, 3]);
    let (term, image) = (cluster.term(leader), cluster.image(leader));
    cluster.add_broker(4).cluster_id = Some("theirs".into());
    cluster.add_broker(5).member_of = Some(Uuid([9; 16]));
    // This one has been a cluster of its own, even under the same cluster id.
    cluster.add(6, Vec::new()).cluster_id = Some(image.cluster_id().into());
    cluster.start(6);
    cluster.settle(&[6]);
    cluster.kill(6);
    cluster.config(6).peers = voters(&[1, 2, 3, 6]);

    for number in 4..=6 {
        cluster.start(number);
        cluster.until("it is refused", |cluster| cluster.failure(number).is_some());
        let error = cluster.failure(number).unwrap();
        assert!(matches!(error, QuorumError::Stranger { .. }), "{error}");
        assert!(error.to_string().contains(image.cluster_id()), "{error}");
    }
    assert_eq!(cluster.settle(&[1, 2, 3]), leader);
    assert_eq!((cluster.term(leader), cluster.image(leader)), (term, image));
}

#[test]
fn newcomers_with_a_wrong_cluster_id_do_not_outnumber_the_node_with_the_data() {
    let mut cluster = Cluster::new(1);
    cluster.add(1, Vec::new());
    cluster.start(1);
    cluster.settle(&[1]);
    cluster.kill(1);
    cluster.config(1).peers = voters(&[1, 2, 3]);
    for number in 2..=3 {
        cluster.add(number, voters(&[1, 2, 3])).cluster_id = Some("theirs".into());
        cluster.start(number);
    }
    cluster.start(1);
    cluster.until("both are refused", |cluster| (2..=3).all(|number| cluster.failure(number).is_some()));
    cluster.set(1, "unharmed").unwrap();
}

#[test]
fn a_second_node_with_a_running_ones_id_is_refused() {
    let mut cluster = Cluster::of_three(1);
    cluster.add_broker(4);
    cluster.start(4);
    let leader = cluster.settle(&[1, 2, 3, 4]);
    let before = cluster.quorum(leader).unwrap().status();
    // Its list names only the leader, so that only the leader can know.
    for (number, id) in [(11, leader), (12, others(leader)[0]), (13, 4)] {
        let config = cluster.add(number, bootstrap_servers(&[leader]));
        (config.node_id, config.auto_join) = (NodeId(id), true);
        cluster.start(number);
        cluster.until("it is refused", |cluster| cluster.failure(number).is_some());
        assert_eq!(cluster.failure(number), Some(QuorumError::DuplicateNode(NodeId(id))));
    }
    cluster.run_for(2 * SECOND);
    assert_eq!(cluster.settle(&[1, 2, 3, 4]), leader);
    let after = cluster.quorum(leader).unwrap().status();
    assert_eq!((after.term, after.committed), (before.term, before.committed));
}

#[test]
fn a_copy_of_a_running_voters_directory_is_refused() {
    let mut cluster = Cluster::of_three(1);
    let leader = cluster.settle(&[1, 2, 3]);
    let [original, _] = others(leader);
    let directory_id = cluster.config(original).directory_id;
    let config = cluster.add(9, bootstrap_servers(&[leader]));
    (config.node_id, config.directory_id) = (NodeId(original), directory_id);
    cluster.start(9);
    cluster.until("it is refused", |cluster| cluster.failure(9).is_some());
    assert_eq!(cluster.failure(9), Some(QuorumError::DuplicateNode(NodeId(original))));
    assert_eq!(cluster.settle_voters(&[1, 2, 3]), leader);
}

/// Node 1 with two that were added to it, all of which list node 1 alone.
fn grown_from_one() -> (Cluster, Vec<u8>) {
    let mut cluster = Cluster::new(1);
    (1..=3).for_each(|number| cluster.add(number, bootstrap_servers(&[1])).auto_join = true);
    cluster.start(1);
    cluster.settle(&[1]);
    let alone = cluster.journal(1);
    (2..=3).for_each(|number| cluster.start(number));
    cluster.settle_voters(&[1, 2, 3]);
    (cluster, alone)
}

#[test]
fn voters_outlive_the_one_that_they_list_founding_anew() {
    let (mut cluster, _) = grown_from_one();
    cluster.wipe(1);
    cluster.start(1);
    cluster.settle(&[1]);
    cluster.kill(2);
    cluster.start(2);
    let leader = cluster.settle(&[2, 3]);
    cluster.set(leader, "unharmed").unwrap();
}

#[test]
fn an_old_copy_in_which_it_was_the_only_voter_does_not_lead() {
    let (mut cluster, alone) = grown_from_one();
    cluster.kill(1);
    cluster.settle(&[2, 3]);
    cluster.put_journal(1, DIR, &alone);
    cluster.config(1).peers = voters(&[1, 2, 3]);
    cluster.start(1);
    cluster.until("it stops", |cluster| matches!(cluster.failure(1), Some(QuorumError::Outdated { .. })));
}

#[test]
fn a_lone_node_that_has_logs_but_no_metadata_says_so() {
    let mut cluster = Cluster::new(1);
    cluster.add(1, Vec::new()).member_of = Some(Uuid([9; 16]));
    cluster.start(1);
    cluster.until("it stops", |cluster| matches!(cluster.failure(1), Some(QuorumError::Missing { .. })));
}
