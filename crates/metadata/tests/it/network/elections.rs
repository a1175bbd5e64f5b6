//! Quick elections when they are needed, none when they are not, and no decision without a majority.

use kasen_wire::ErrorCode;

use super::*;

fn successor_takes(cluster: &mut Cluster, leader: i32) -> Duration {
    cluster.until("another leads", |cluster| others(leader).iter().any(|&other| cluster.is_active(other)))
}

/// With its founding long enough ago to play no part.
fn calm(seed: u64) -> (Cluster, i32) {
    let mut cluster = Cluster::of_three(seed);
    cluster.run_for(SECOND);
    let leader = cluster.settle(&[1, 2, 3]);
    (cluster, leader)
}

#[test]
fn a_killed_leader_is_replaced_without_waiting_for_a_timeout() {
    for seed in 0..10 {
        let (mut cluster, leader) = calm(seed);
        cluster.set(leader, "kept").unwrap();
        cluster.kill(leader);
        let took = successor_takes(&mut cluster, leader);
        assert!(took < SECOND / 2, "seed {seed}: {took:?}");
        let successor = cluster.settle(&others(leader));
        assert_eq!(cluster.value(successor), "kept");
    }
}

#[test]
fn a_silent_leader_is_replaced_and_decides_nothing_when_it_wakes() {
    let (mut cluster, leader) = calm(1);
    cluster.set(leader, "old").unwrap();
    cluster.world.pause(&cluster.host(leader));
    assert!(successor_takes(&mut cluster, leader) < SECOND * 3 / 2);
    let successor = cluster.settle(&others(leader));
    cluster.set(successor, "new").unwrap();

    // By its own image there is nothing to do, which would pass for success.
    cluster.world.resume(&cluster.host(leader));
    assert_eq!(cluster.set(leader, "old").unwrap_err().code, ErrorCode::NOT_CONTROLLER);
    assert_eq!(cluster.settle(&[1, 2, 3]), successor);
    assert_eq!(cluster.value(leader), "new");
}

#[test]
fn a_leader_that_shuts_down_hands_over_even_if_its_vote_is_needed() {
    let (mut cluster, leader) = calm(1);
    let [dead, heir] = others(leader);
    cluster.kill(dead);
    cluster.set(leader, "kept").unwrap();
    let term = cluster.term(leader);
    cluster.on(leader, async |quorum| quorum.shutdown().await);
    assert_eq!(cluster.term(heir), term + 1);

    cluster.kill(leader);
    cluster.start(dead);
    cluster.settle(&[dead, heir]);
    assert_eq!(cluster.value(dead), "kept");
}

#[test]
fn one_voter_in_trouble_does_not_disturb_the_leader() {
    type Trouble = fn(&mut Cluster, i32, i32);
    let troubles: [(&str, Trouble); 5] = [
        ("cut off", |cluster, voter, _| cluster.isolate(voter)),
        ("deaf to the leader", |cluster, voter, leader| cluster.cut(leader, voter, FOREVER)),
        ("unheard by the leader", |cluster, voter, leader| cluster.cut(voter, leader, FOREVER)),
        ("paused", |cluster, voter, _| cluster.world.pause(&cluster.host(voter))),
        ("restarted", |cluster, voter, _| {
            cluster.kill(voter);
            cluster.start(voter);
        }),
    ];
    let (mut cluster, leader) = calm(1);
    let term = cluster.term(leader);
    for (name, trouble) in troubles {
        for voter in others(leader) {
            trouble(&mut cluster, voter, leader);
            cluster.run_for(4 * SECOND);
            cluster.world.network.heal();
            cluster.world.resume(&cluster.host(voter));
            assert_eq!(cluster.settle(&[1, 2, 3]), leader, "{name}");
            assert_eq!(cluster.term(voter), term, "{name}");
        }
    }
}

#[test]
fn slow_disks_and_broken_connections_cause_no_election() {
    let (mut cluster, leader) = calm(1);
    let term = cluster.term(leader);
    (1..=3).for_each(|number| cluster.host(number).machine.set_max_job_delay(SECOND));
    for round in 0..10 {
        cluster.set(leader, &round.to_string()).unwrap();
        cluster.world.network.reset(&cluster.host(leader));
    }
    assert_eq!(cluster.settle(&[1, 2, 3]), leader);
    assert_eq!(cluster.term(leader), term);
}

#[test]
fn a_leader_whose_disk_hangs_is_replaced() {
    let (mut cluster, leader) = calm(1);
    cluster.host(leader).machine.set_max_job_delay(FOREVER);
    assert!(cluster.set(leader, "never").is_err());
    successor_takes(&mut cluster, leader);
}

#[test]
fn what_a_cut_off_leader_wrote_is_never_seen() {
    let (mut cluster, leader) = calm(1);
    cluster.add_broker(4);
    cluster.start(4);
    cluster.set(leader, "committed").unwrap();
    cluster.settle(&[1, 2, 3, 4]);
    for other in others(leader) {
        cluster.cut(leader, other, FOREVER);
        cluster.cut(other, leader, FOREVER);
    }
    assert_eq!(cluster.set(leader, "lost").unwrap_err().code, ErrorCode::NOT_CONTROLLER);
    assert_eq!(cluster.quorum(leader).unwrap().status().leader, None);

    let [one, another] = others(leader);
    cluster.settle(&[one, another, 4]);
    cluster.world.network.heal();
    cluster.settle(&[1, 2, 3, 4]);
    let ever_shown = cluster.history.values().filter_map(|image| image.default_broker_configs().get("key"));
    assert!(ever_shown.into_iter().all(|value| value == "committed"));
    assert_eq!(cluster.value(leader), "committed");
}

#[test]
fn no_decision_is_made_while_an_earlier_one_is_undecided() {
    let allocate = async |quorum: &Quorum| {
        quorum.decide(|image| controller::allocate_producer_ids(image, &[].into())).await
    };
    let (mut cluster, leader) = calm(1);
    // With full disks they still answer, so that the leader stays one.
    others(leader).into_iter().for_each(|other| cluster.host(other).machine.disk.fill());
    let stalled = cluster.set(leader, &"x".repeat(200_000)).unwrap_err();
    assert_eq!(stalled.code, ErrorCode::REQUEST_TIMED_OUT);
    assert_eq!(cluster.on(leader, allocate).unwrap_err().code, ErrorCode::REQUEST_TIMED_OUT);
    assert!((1..=3).all(|number| cluster.value(number).is_empty() && cluster.failure(number).is_none()));

    cluster.host(others(leader)[0]).machine.disk.heal();
    assert_eq!(cluster.on(leader, allocate).unwrap(), 0..1000);
    assert_eq!(cluster.value(leader).len(), 200_000);
}
