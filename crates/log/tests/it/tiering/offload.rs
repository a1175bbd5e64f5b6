//! Choosing segments for the bucket, and dropping them.

use super::*;

fn closed_ends(node: &Node) -> Vec<i64> {
    node.log.closed_segments().iter().map(|segment| segment.end.0).collect()
}

#[tokio::test(start_paused = true)]
async fn only_the_records_go_whichever_step_a_crash_hits() {
    let bucket = whole(0).await;
    for start in [4, 5, END] {
        let check = async |node: &Node, is_done: bool, story: &str| {
            let found = node.bounds().0;
            assert!(found == start || !is_done && found == 0, "{story}: {found}");
            assert_eq!(
                records_from(&node.log, found).await,
                records_from(&bucket.log, found).await,
                "{story}"
            );
            assert_eq!(knowledge(&node.log), knowledge(&bucket.log), "{story}");
            let oldest = format!("{:020}.log", found / 2 * 2);
            assert!(node.files(".log").iter().min().unwrap().ends_with(oldest), "{story}");
        };
        crash_at_each_step(whole, async |log| log.offload_before(Offset(start)).await, check).await;
    }
}

#[tokio::test(start_paused = true)]
async fn epochs_stay_until_their_records_are_deleted_from_the_bucket_too() {
    let node = whole(0).await;
    let epochs = || [0, 4, 7].map(|offset| node.log.epoch_at(Offset(offset)).map(|epoch| epoch.0));
    node.log.offload_before(Offset(7)).await.unwrap();
    assert_eq!(epochs(), [Some(1), Some(2), Some(3)]);
    node.log.forget_epochs_before(Offset(4));
    assert_eq!(epochs(), [None, Some(2), Some(3)]);
    node.log.forget_epochs_before(Offset(END));
    assert_eq!(epochs(), [None, None, Some(3)], "records that are still here keep theirs");
}

#[tokio::test(start_paused = true)]
async fn a_tiered_log_says_what_has_expired_but_deletes_nothing_by_itself() {
    let node = empty(0).await;
    node.machine.clock.follow_tokio();
    node.configure(|config| (config.retention_bytes, config.retention_time) = (Some(1), Some(MINUTE)));
    node.follow(&history()).await.unwrap();
    let expirable = |time, bytes| node.log.expirable_before(time, bytes).0;
    node.log.note_committed(Offset(5));
    assert_eq!(expirable(None, Some(0)), 4, "the rest is not committed");

    node.log.note_committed(ALL);
    let but_first = node.log.size() - node.log.closed_segments()[0].size;
    assert_eq!([0, but_first, but_first + 1].map(|bytes| expirable(None, Some(bytes))), [10, 2, 0]);
    node.log.roll_older_than(MINUTE).await.unwrap();
    assert_eq!((expirable(Some(MINUTE), None), closed_ends(&node)), (0, vec![2, 4, 6, 8, 10]));

    tokio::time::sleep(2 * MINUTE).await;
    node.log.roll_older_than(MINUTE).await.unwrap();
    assert_eq!((expirable(Some(MINUTE), None), closed_ends(&node)), (END, vec![2, 4, 6, 8, 10, END]));
    node.log.enforce_retention().await.unwrap();
    assert_eq!(node.bounds(), (0, END));
}

#[tokio::test(start_paused = true)]
async fn a_log_contradicts_a_bucket_whose_last_record_is_of_another_epoch() {
    let node = empty(0).await;
    let records = [(0, 1), (1, 1), (2, 3), (10, 7)];
    node.follow(&records.map(|(offset, epoch)| placed(&batch(&[item("v")]), offset, epoch))).await.unwrap();
    let cases = [
        ("the same", 1, 2, false),
        ("an earlier one", 1, 3, true),
        ("a later one", 2, 2, true),
        ("one that a gap may hide", 5, 8, false),
        ("one that is too late for the gap", 8, 8, true),
        ("unknown", -1, 2, false),
        ("beyond the log", 1, 12, false),
    ];
    for (name, epoch, end, expected) in cases {
        assert_eq!(node.log.contradicts(LeaderEpoch(epoch), Offset(end)), expected, "{name}");
    }
}
