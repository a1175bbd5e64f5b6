//! Observers, and changes to who votes.

use kasen_wire::ErrorCode;

use super::*;

impl Cluster {
    fn add_voter(&mut self, leader: i32, number: i32) -> Result<(), ApiError> {
        let directory = self.config(number).directory_id;
        let add = async move |quorum: &Quorum| {
            quorum.add_voter(NodeId(number), directory, address(number), 3 * SECOND).await
        };
        self.on(leader, add)
    }

    fn remove_voter(&mut self, leader: i32, number: i32) -> Result<(), ApiError> {
        let directory = self.config(number).directory_id;
        self.on(leader, async move |quorum| quorum.remove_voter(NodeId(number), directory).await)
    }
}

#[test]
fn voters_and_observers_that_fell_behind_a_snapshot_catch_up() {
    let mut cluster = Cluster::of_three(1);
    (4..=5).for_each(|number| _ = cluster.add_broker(number));
    cluster.start(4);
    let leader = cluster.settle(&[1, 2, 3, 4]);
    let [voter, _] = others(leader);
    [voter, 4].into_iter().for_each(|number| cluster.kill(number));
    cluster.outgrow_the_log(leader);
    [voter, 4, 5].into_iter().for_each(|number| cluster.start(number));
    cluster.settle(&[1, 2, 3, 4, 5]);
    cluster.set(leader, "after").unwrap();
    cluster.settle(&[1, 2, 3, 4, 5]);

    cluster.run_for(SECOND);
    let status = cluster.on(leader, async |quorum| quorum.status());
    assert_eq!(Vec::from_iter(status.observers.iter().map(|observer| observer.id.0)), [4, 5]);
    assert_eq!(status.voters.len(), 3);
    for progress in status.voters.iter().chain(&status.observers) {
        assert_eq!(progress.log_end, status.committed);
        assert!(progress.since_caught_up.unwrap() < SECOND);
    }
}

#[test]
fn one_node_grows_into_three_on_request() {
    let mut cluster = Cluster::new(1);
    for number in 1..=3 {
        cluster.add(number, bootstrap_servers(&[1]));
        cluster.start(number);
    }
    cluster.settle(&[1, 2, 3]);
    cluster.set(1, "kept").unwrap();
    cluster.run_for(2 * SECOND);
    assert_eq!(cluster.voter_ids(1), [1]);
    let term = cluster.term(1);
    (2..=3).for_each(|number| cluster.add_voter(1, number).unwrap());
    assert_eq!(cluster.add_voter(1, 3).unwrap_err().code, ErrorCode::DUPLICATE_VOTER);
    assert_eq!((cluster.settle_voters(&[1, 2, 3]), cluster.term(1)), (1, term));

    // They know each other's addresses from the membership alone.
    cluster.kill(1);
    let leader = cluster.settle(&[2, 3]);
    assert_eq!(cluster.value(leader), "kept");
}

#[test]
fn a_controller_that_could_not_answer_gets_no_vote() {
    let mut cluster = Cluster::new(1);
    cluster.add(1, Vec::new());
    cluster.start(1);
    cluster.settle(&[1]);
    cluster.add(2, bootstrap_servers(&[1]));
    assert_eq!(cluster.add_voter(1, 2).unwrap_err().code, ErrorCode::REQUEST_TIMED_OUT);

    let config = cluster.config(2);
    (config.auto_join, config.address) = (true, Some(Endpoint { port: PORT + 1, ..address(2) }));
    cluster.start(2);
    cluster.settle(&[1, 2]);
    cluster.run_for(3 * SECOND);
    assert_eq!(cluster.voter_ids(1), [1]);

    cluster.kill(2);
    cluster.config(2).address = Some(address(2));
    cluster.start(2);
    cluster.settle_voters(&[1, 2]);
}

#[test]
fn a_removed_voter_stays_an_observer_until_it_is_added_again() {
    let mut cluster = Cluster::of_three(1);
    let removed = cluster.settle(&[1, 2, 3]);
    let mut rest = others(removed);
    rest.sort_unstable();
    cluster.remove_voter(removed, removed).unwrap();
    cluster.settle_voters(&rest);
    for wipes in [false, true] {
        if wipes {
            cluster.wipe(removed)
        } else {
            cluster.kill(removed)
        }
        cluster.start(removed);
        let leader = cluster.settle(&[1, 2, 3]);
        cluster.run_for(2 * SECOND);
        assert_eq!(cluster.voter_ids(leader), rest);
    }
    let leader = cluster.settle(&[1, 2, 3]);
    cluster.add_voter(leader, removed).unwrap();
    cluster.settle_voters(&[1, 2, 3]);
}

#[test]
fn no_removal_costs_the_majority() {
    let mut cluster = Cluster::of_three(1);
    let leader = cluster.settle(&[1, 2, 3]);
    let [dead, alive] = others(leader);
    cluster.kill(dead);
    cluster.run_for(2 * SECOND);
    assert_eq!(cluster.remove_voter(leader, alive).unwrap_err().code, ErrorCode::INVALID_REQUEST);
    cluster.remove_voter(leader, dead).unwrap();
    cluster.remove_voter(leader, alive).unwrap();
    assert_eq!(cluster.remove_voter(leader, leader).unwrap_err().code, ErrorCode::VOTER_NOT_FOUND);

    // It still takes itself for a voter.
    cluster.start(dead);
    assert_eq!(cluster.settle(&[1, 2, 3]), leader);
    assert_eq!(cluster.voter_ids(dead), [leader]);
}

#[test]
fn a_wiped_voter_replaces_its_old_self() {
    for peers in [voters, bootstrap_servers] {
        let mut cluster = Cluster::of_three(1);
        for number in 1..=3 {
            let leader = cluster.settle(&[1, 2, 3]);
            cluster.set(leader, &format!("before {number}")).unwrap();
            cluster.wipe(number);
            cluster.config(number).peers = peers(&[1, 2, 3]);
            cluster.start(number);
            cluster.settle_voters(&[1, 2, 3]);
            assert_eq!(cluster.value(number), format!("before {number}"));
        }
    }
}

#[test]
fn a_wiped_voter_does_not_help_to_elect_one_that_lacks_an_entry() {
    let mut cluster = Cluster::of_three(1);
    let leader = cluster.settle(&[1, 2, 3]);
    let [behind, wiped] = others(leader);
    cluster.kill(behind);
    cluster.set(leader, "acknowledged").unwrap();
    cluster.kill(leader);
    cluster.wipe(wiped);
    [behind, wiped].into_iter().for_each(|number| cluster.start(number));
    cluster.run_for(10 * SECOND);
    assert!(!cluster.has_joined(behind) && !cluster.has_joined(wiped));

    cluster.start(leader);
    cluster.settle_voters(&[1, 2, 3]);
    assert_eq!(cluster.value(behind), "acknowledged");
}

#[test]
fn a_voter_may_move_to_another_address() {
    let mut cluster = Cluster::of_three(1);
    for number in 1..=3 {
        cluster.kill(number);
        cluster.config(number).peers = bootstrap_servers(&[1, 2]);
    }
    let directory_id = cluster.config(3).directory_id;
    let config = cluster.add(9, bootstrap_servers(&[1, 2]));
    (config.node_id, config.directory_id) = (NodeId(3), directory_id);
    cluster.put_journal(9, DIR, &cluster.journal(3));
    [1, 2, 9].into_iter().for_each(|number| cluster.start(number));
    cluster.until("the new address is known", |cluster| {
        cluster.quorum(9).is_some_and(|it| it.status().voters[2].address == Some(address(9)))
    });
    let leader = cluster.settle(&[1, 2, 9]);
    cluster.kill(if leader == 1 { 2 } else { 1 });
    cluster.set(leader, "needs the moved voter").unwrap();
}

#[test]
fn a_change_of_voters_that_loses_its_leader_is_finished_by_the_next() {
    let mut cluster = Cluster::of_three(1);
    cluster.add(4, bootstrap_servers(&[1, 2, 3]));
    cluster.start(4);
    let leader = cluster.settle(&[1, 2, 3, 4]);
    cluster.add_voter(leader, 4).unwrap();
    cluster.settle_voters(&[1, 2, 3, 4]);
    let before = cluster.image(leader).index();

    // Between its two entries, both the old directory and the new one vote.
    cluster.wipe(4);
    cluster.start(4);
    cluster
        .until("it is half-way", |cluster| others(leader).iter().any(|&it| cluster.voter_ids(it).len() == 5));
    assert!(!cluster.quorum(4).unwrap().status().is_voter);
    cluster.kill(leader);
    cluster.start(leader);
    let leader = cluster.settle_voters(&[1, 2, 3, 4]);
    assert_eq!(cluster.image(leader).index(), before + 3, "two entries, and the new term's first");
    cluster.until("it knows that it votes", |cluster| cluster.quorum(4).unwrap().status().is_voter);
}

#[test]
fn a_voter_that_was_removed_while_it_stood_for_election_can_still_observe() {
    let mut cluster = Cluster::of_three(1);
    let leader = cluster.settle(&[1, 2, 3]);
    let term = cluster.term(leader);
    cluster.isolate(leader);
    let standing = |cluster: &Cluster| others(leader).into_iter().find(|&other| cluster.term(other) > term);
    cluster.until("one stands", |cluster| standing(cluster).is_some());
    let candidate = standing(&cluster).unwrap();
    let rest = Vec::from_iter((1..=3).filter(|number| *number != candidate));
    // Its requests for votes are lost, and so are the pre-votes that wait for the leader.
    others(leader).into_iter().for_each(|other| cluster.kill(other));
    (1..=3).for_each(|number| _ = cluster.world.network.reset(&cluster.host(number)));
    cluster.world.network.heal();
    rest.iter().filter(|it| **it != leader).for_each(|&it| cluster.start(it));
    assert_eq!((cluster.settle(&rest), cluster.term(leader)), (leader, term));
    cluster.remove_voter(leader, candidate).unwrap();

    cluster.start(candidate);
    let leader = cluster.settle(&[1, 2, 3]);
    assert!(cluster.term(leader) > term);
    assert_eq!(cluster.voter_ids(candidate), rest);
}
