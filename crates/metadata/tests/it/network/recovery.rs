//! Founding a new quorum from what survives of the old.

use std::path::PathBuf;

use kasen_metadata::{Recovery, RecoveryError};

use super::*;

impl Cluster {
    /// Recovers on a stopped node, with copies of the journals of `copied`.
    fn recover(&mut self, number: i32, copied: &[i32]) -> Result<Option<PathBuf>, RecoveryError> {
        let (env, config) = (self.host(number).env(), self.config(number).clone());
        let copies: Vec<PathBuf> = copied.iter().map(|other| format!("/copies/{other}").into()).collect();
        for (&other, copy) in copied.iter().zip(&copies) {
            self.put_journal(number, copy, &self.journal(other));
        }
        Recovery::plan(&env, &config, &copies)?.carry_out(&env, &config)
    }
}

#[test]
fn the_newest_journal_is_used_even_if_it_is_an_observers() {
    let mut cluster = Cluster::of_three(1);
    cluster.add_broker(4);
    cluster.start(4);
    let leader = cluster.settle(&[1, 2, 3, 4]);
    let [survivor, other] = others(leader);
    cluster.kill(survivor);
    cluster.set(leader, "newest").unwrap();
    cluster.settle(&[leader, other, 4]);
    let before = cluster.image(4);
    cluster.crash(4, Crash::PowerLoss);
    [leader, other].into_iter().for_each(|number| cluster.wipe(number));

    let old_journal = cluster.journal(survivor);
    let backup = cluster.recover(survivor, &[4]).unwrap().unwrap();
    assert_eq!(cluster.host(survivor).machine.disk.contents(backup), old_journal);
    cluster.crash(survivor, Crash::PowerLoss);
    (1..=4).for_each(|number| cluster.start(number));
    cluster.settle_voters(&[1, 2, 3]);
    cluster.settle(&[1, 2, 3, 4]);
    let after = cluster.image(4);
    assert_eq!((cluster.value(4).as_str(), after.founding_id()), ("newest", before.founding_id()));
    assert!(after.index() > before.index() + 1_000_000);
    assert!(after.next_producer_id().0 > before.next_producer_id().0 + 1_000_000);
}

#[test]
fn an_old_majority_that_comes_back_joins_the_new_quorum() {
    let mut cluster = Cluster::of_three(1);
    let leader = cluster.settle(&[1, 2, 3]);
    let [survivor, other] = others(leader);
    cluster.kill(survivor);
    cluster.set(leader, "given up").unwrap();
    [leader, other].into_iter().for_each(|number| cluster.kill(number));
    cluster.recover(survivor, &[]).unwrap();
    cluster.start(survivor);
    cluster.settle(&[survivor]);
    cluster.set(survivor, "recovered").unwrap();
    let term = cluster.term(survivor);

    [leader, other].into_iter().for_each(|number| cluster.start(number));
    assert_eq!(cluster.settle_voters(&[1, 2, 3]), survivor);
    assert_eq!((cluster.value(leader).as_str(), cluster.term(survivor)), ("recovered", term));
    let files = cluster.host(leader).machine.disk.files();
    assert!(files.contains(&format!("{DIR}/quorum.journal.before-recovery-1").into()), "{files:?}");
}

#[test]
fn an_old_quorum_that_was_only_cut_off_stops_when_it_meets_the_new_one() {
    let mut cluster = Cluster::of_three(1);
    let leader = cluster.settle(&[1, 2, 3]);
    let [survivor, other] = others(leader);
    cluster.isolate(survivor);
    cluster.kill(survivor);
    cluster.recover(survivor, &[]).unwrap();
    cluster.start(survivor);
    cluster.settle(&[survivor]);
    cluster.set(survivor, "recovered").unwrap();
    cluster.set(leader, "given up").unwrap();

    cluster.world.network.heal();
    for number in [leader, other] {
        cluster.until("it stops", |cluster| cluster.failure(number) == Some(QuorumError::Superseded));
        cluster.kill(number);
        cluster.start(number);
    }
    cluster.settle_voters(&[1, 2, 3]);
    assert_eq!(cluster.value(leader), "recovered");
}

#[test]
fn journals_that_do_not_belong_together_are_refused() {
    let mut cluster = Cluster::new(1);
    for number in 1..=2 {
        cluster.add(number, Vec::new());
        cluster.start(number);
        cluster.settle(&[number]);
        cluster.kill(number);
    }
    assert!(matches!(cluster.recover(1, &[2]), Err(RecoveryError::Unrelated(..))));
    cluster.wipe(1);
    assert!(matches!(cluster.recover(1, &[]), Err(RecoveryError::NoMetadata(_))));
    cluster.config(1).member_of = Some(Uuid([9; 16]));
    assert!(matches!(cluster.recover(1, &[2]), Err(RecoveryError::Foreign(_))));
}

#[test]
fn a_damaged_journal_is_left_out_only_for_a_copy() {
    let mut cluster = Cluster::of_three(1);
    (1..=3).for_each(|number| cluster.kill(number));
    cluster.host(1).machine.disk.flip_byte(format!("{DIR}/quorum.journal"), 30);
    assert!(matches!(cluster.recover(1, &[]), Err(RecoveryError::Journal(QuorumError::Damaged { .. }))));
    cluster.recover(1, &[2]).unwrap();
    cluster.start(1);
    cluster.settle(&[1]);
}

#[test]
fn an_observer_does_not_follow_a_controller_that_was_restored_from_a_backup() {
    let mut cluster = Cluster::new(1);
    cluster.add(1, Vec::new());
    cluster.add_broker(4).peers = voters(&[1]);
    [1, 4].into_iter().for_each(|number| cluster.start(number));
    cluster.settle(&[1, 4]);
    let backup = cluster.journal(1);
    cluster.set(1, "since the backup").unwrap();
    cluster.settle(&[1, 4]);

    cluster.kill(1);
    cluster.put_journal(1, DIR, &backup);
    cluster.history.clear();
    cluster.start(1);
    cluster.until("it stops", |cluster| matches!(cluster.failure(4), Some(QuorumError::Diverged { .. })));
}

#[test]
fn the_second_of_two_recovered_nodes_does_not_start() {
    let mut cluster = Cluster::of_three(1);
    (1..=3).for_each(|number| cluster.kill(number));
    let before = cluster.journal(2);
    (1..=2).for_each(|number| _ = cluster.recover(number, &[]).unwrap());
    cluster.start(1);
    cluster.settle(&[1]);
    cluster.start(2);
    cluster.until("it stops", |cluster| cluster.failure(2) == Some(QuorumError::RecoveredTwice(NodeId(1))));

    cluster.kill(2);
    cluster.put_journal(2, DIR, &before);
    cluster.start(2);
    cluster.settle_voters(&[1, 2]);
}

#[test]
fn an_old_voter_may_crash_at_any_point_of_changing_to_the_new_quorum() {
    let mut cluster = Cluster::of_three(1);
    (1..=3).for_each(|number| cluster.kill(number));
    let old = cluster.journal(2);
    cluster.recover(1, &[]).unwrap();
    cluster.start(1);
    cluster.config(2).peers = bootstrap_servers(&[1]);
    let disk = cluster.host(2).machine.disk;
    let mut crashes = 0;
    for operations in 0.. {
        cluster.put_journal(2, DIR, &old);
        let before = disk.counters().crashes;
        cluster.start(2);
        cluster.until("it has opened its journal", |cluster| cluster.quorum(2).is_some());
        disk.crash_after(operations, Crash::PowerLoss);
        cluster.until("it crashes or joins", |cluster| {
            disk.counters().crashes > before || cluster.has_joined(2)
        });
        if disk.counters().crashes == before {
            break;
        }
        crashes += 1;
        cluster.kill(2);
        cluster.start(2);
        cluster.settle(&[1, 2]);
        cluster.kill(2);
    }
    assert!(crashes > 10, "only {crashes} points were tried");
}
