//! Where a replica may begin, what it may drop, and when it may lead.

use kasen_env::sim::Operation;
use kasen_replication::{Acks, Mismatch, Reader};
use kasen_wire::records::BatchOptions;
use kasen_wire::{ErrorCode, ProducerId};

use super::*;

const ALL: Offset = Offset(i64::MAX);

/// Node 0 has offsets 0 to 10, from two epochs, and the bucket has those before 7.
async fn uploaded() -> (Rig, Bucket) {
    let (mut rig, mut bucket) = start().await;
    send_first(&mut rig).await;
    rig.write(2).await;
    rig.elect(0, &[0]);
    rig.write(7).await;
    bucket.upload(&rig, 7).await;
    (rig, bucket)
}

/// A producer's first batch. Returns its offset.
async fn send_first(rig: &mut Rig) -> i64 {
    let options = BatchOptions {
        producer_id: ProducerId(1),
        producer_epoch: 0,
        base_sequence: 0,
        ..Default::default()
    };
    rig.try_write_with(options, Acks::Leader).await.unwrap().base_offset.0
}

#[tokio::test(start_paused = true)]
async fn a_follower_begins_at_the_buckets_end_or_the_leaders_start_and_can_lead() {
    let (mut rig, bucket) = uploaded().await;
    rig.leader().offload_before(Offset(4)).await.unwrap();
    assert!(rig.replicas[1].can_skip_to_bucket());
    bucket.skip(&rig, 1).await.unwrap();
    for (follower, start) in [(1, 7), (2, 4)] {
        rig.catch_up(follower).await;
        assert_eq!((held(&rig, follower), rig.replicas[follower].start()), (start..10, Offset(0)));
        assert!(!rig.replicas[follower].can_skip_to_bucket());
    }
    assert_eq!(rig.proposed(), Some(vec![1]), "one change at a time");

    for leader in [1, 2] {
        rig.elect(leader, &[leader]);
        assert_eq!(send_first(&mut rig).await, 0);
        assert_eq!(rig.leader().log().end_of_epoch(LeaderEpoch(0)), Some((LeaderEpoch(0), Offset(3))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_snapshot_takes_nothing_from_a_replica_that_has_passed_it_or_has_another_role() {
    let (mut rig, bucket) = uploaded().await;
    rig.catch_up(1).await;
    bucket.skip(&rig, 1).await.unwrap();
    bucket.adopt(&rig).await;
    assert_eq!([held(&rig, 0), held(&rig, 1)], [0..10, 0..10]);

    let (late, tenure) = (rig.replicas[2].clone(), rig.replicas[2].tenure().unwrap());
    rig.elect(1, &[1]);
    let outcome = late.skip_to_bucket(tenure, Offset(7), bucket.snapshot.clone()).await;
    assert!(matches!(outcome, Err(CopyError::RoleEnded)) && held(&rig, 2).end == 0);
}

#[tokio::test(start_paused = true)]
async fn only_whole_segments_that_the_bucket_holds_are_dropped() {
    let (rig, _) = uploaded().await;
    rig.leader().enforce_retention().await.unwrap();
    for (asked, start) in [(Offset(1), 0), (Offset(5), 4), (ALL, 6)] {
        rig.leader().offload_before(asked).await.unwrap();
        assert_eq!(held(&rig, 0), start..10);
    }
    let reader = Reader { epoch: LeaderEpoch::NONE, offset: Offset(1), last_epoch: LeaderEpoch(0) };
    let bounds = rig.leader().locate(reader, false).unwrap();
    assert_eq!((bounds.log_start, bounds.local_start), (Offset(0), Offset(6)));
}

#[tokio::test(start_paused = true)]
async fn followers_keep_what_their_leader_offloads_but_not_what_is_deleted() {
    let (rig, mut bucket) = uploaded().await;
    rig.catch_up(1).await;
    rig.leader().offload_before(ALL).await.unwrap();
    rig.catch_up(1).await;
    assert_eq!(held(&rig, 1), 0..10);

    bucket.commit(&rig, |it| it.start = Offset(3));
    rig.catch_up(1).await;
    assert_eq!(held(&rig, 1), 3..10);
    let reader = Reader { epoch: LeaderEpoch::NONE, offset: Offset(2), last_epoch: LeaderEpoch::NONE };
    assert!(matches!(rig.leader().locate(reader, false), Err(Mismatch::OutOfRange(_))));
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_lacks_or_contradicts_the_bucket_drops_nothing_and_leads_only_from_its_end() {
    for own in [3, 9] {
        let (mut rig, mut bucket) = start().await;
        rig.write(own).await;
        rig.elect(1, &[1]);
        send_first(&mut rig).await;
        rig.write(7).await;
        bucket.upload(&rig, 6).await;
        rig.replicas[0].offload_before(ALL).await.unwrap();
        assert_eq!(held(&rig, 0), 0..own as i64);

        rig.elect(0, &[0]);
        assert!(rig.leader().lacks_bucket());
        assert_eq!(rig.try_write(Acks::Leader).await.err(), Some(ErrorCode::NOT_LEADER_OR_FOLLOWER));
        bucket.adopt(&rig).await;
        assert_eq!((send_first(&mut rig).await, held(&rig, 0), rig.high_watermark()), (0, 6..6, 6));
        rig.write(1).await;
        rig.catch_up(1).await;
        assert_eq!(rig.batches(1, Offset(6)).await, rig.batches(0, Offset(6)).await);
    }
}

#[tokio::test(start_paused = true)]
async fn offsets_that_neither_the_bucket_nor_the_log_has_are_an_error() {
    let (mut rig, bucket) = uploaded().await;
    rig.lose_segments(0, &[0, 2, 4, 6]).await;
    bucket.announce(&rig);
    rig.elect(0, &[0]);
    let locate = |offset| {
        let reader =
            Reader { epoch: LeaderEpoch::NONE, offset: Offset(offset), last_epoch: LeaderEpoch::NONE };
        rig.leader().locate(reader, false).err()
    };
    assert_eq!([6, 7, 8].map(locate), [None, Some(ErrorCode::KAFKA_STORAGE_ERROR.into()), None]);
}

#[tokio::test(start_paused = true)]
async fn a_return_counts_only_starts_that_are_durable_and_can_no_longer_rise() {
    let (rig, mut bucket) = uploaded().await;
    let starts = async || {
        rig.catch_up(1).await;
        rig.catch_up(2).await;
        rig.leader().starts().map(|(lowest, highest)| (lowest.0, highest.0))
    };
    assert_eq!(rig.leader().starts(), None);
    assert_eq!(starts().await, Some((0, 0)));
    let follower = &rig.replicas[1];
    follower.offload_before(ALL).await.unwrap();
    follower.prepend(bucket.prefix(0..6)).await.unwrap();
    assert_eq!(starts().await, Some((0, 6)), "nothing returns while tiering is on");

    bucket.tiering.is_returning = true;
    rig.leader().set_tiering(Some(bucket.tiering));
    assert_eq!(starts().await, None, "the followers may still offload");
    bucket.announce(&rig);
    rig.replicas[2].offload_before(ALL).await.unwrap();
    assert_eq!((starts().await, held(&rig, 2)), (Some((0, 6)), 0..10));

    rig.machines[1].disk.fail_always(Operation::Rename, ".checkpoint");
    assert!(follower.prepend(bucket.prefix(0..6)).await.is_err());
    assert!(follower.position(follower.tenure().unwrap()).await.is_err());
    rig.machines[1].disk.heal();
    assert_eq!(starts().await, Some((0, 0)));
}
