use std::time::Duration;

use futures_util::FutureExt;
use kasen_env::sim::{Crash, START_MS};
use kasen_log::LogConfig;
use kasen_wire::{ErrorCode, Offset};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn age_removes_whole_segments_but_never_passes_the_high_watermark() {
    let mut node = Node::start(LogConfig { retention_time: Some(MINUTE), ..tiny_segments() }).await;
    node.put([0, 0, 0, 30_000, 0].map(|age| item("v").at(START_MS + age))).await;
    assert!(committed(&node.log, Offset(2)).enforce_retention().now_or_never().is_some(), "nothing is due");

    node.machine.clock.advance(MINUTE + Duration::from_millis(1));
    node.log.enforce_retention().await.unwrap();
    assert_eq!(node.offsets().await, [2, 3, 4]);
    committed(&node.log, ALL).enforce_retention().await.unwrap();
    assert_eq!((node.offsets().await, node.files(".log").len()), (vec![3, 4], 2));

    node.machine.clock.advance(MINUTE);
    committed(&node.log, ALL).enforce_retention().await.unwrap();
    node.crash(Crash::PowerLoss).await;
    node.put([item("next")]).await;
    assert_eq!(node.offsets().await, [5]);
}

#[tokio::test(start_paused = true)]
async fn records_without_a_timestamp_age_from_their_arrival() {
    let node = Node::start(LogConfig { retention_time: Some(MINUTE), ..LogConfig::default() }).await;
    node.put([item("v").at(-1)]).await;
    for expected in [1, 0] {
        node.machine.clock.advance(MINUTE);
        committed(&node.log, ALL).enforce_retention().await.unwrap();
        assert_eq!(node.items().await.len(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn size_keeps_at_least_retention_bytes_and_only_under_the_delete_policy() {
    let forever = Some(Duration::from_millis(i64::MAX as u64));
    let node = Node::start(LogConfig { delete: false, retention_time: forever, ..tiny_segments() }).await;
    node.put((0..5).map(item)).await;
    node.configure(|config| config.retention_bytes = Some(node.log.size() / 5 * 2 + 1));
    committed(&node.log, ALL).enforce_retention().await.unwrap();
    assert_eq!(node.offsets().await.len(), 5);

    node.configure(|config| config.delete = true);
    committed(&node.log, ALL).enforce_retention().await.unwrap();
    assert_eq!(node.offsets().await, [2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn deleting_records_is_durable_and_may_stop_inside_a_batch() {
    let mut node = Node::start(tiny_segments()).await;
    node.put([item("a")]).await;
    node.append(&batch(&[item("b"), item("c")])).await.unwrap();
    assert_eq!(node.log.delete_before(Offset(4)).await.unwrap_err().code(), ErrorCode::OFFSET_OUT_OF_RANGE);

    assert_eq!(node.log.delete_before(Offset(2)).await.unwrap(), Offset(2));
    assert_eq!(node.log.delete_before(Offset(1)).await.unwrap(), Offset(2));

    node.crash(Crash::PowerLoss).await;
    assert_eq!((node.items().await, node.files(".log").len()), (vec![(2, item("c"))], 1));
}

#[tokio::test(start_paused = true)]
async fn producers_outlive_their_records_and_a_crash() {
    let mut node = Node::start(LogConfig { retention_bytes: Some(0), ..tiny_segments() }).await;
    let sent = |sequence| batch_with(producer(1, 0, sequence), &[item("v")]);
    for sequence in 0..3 {
        node.append(&sent(sequence)).await.unwrap();
    }
    committed(&node.log, ALL).enforce_retention().await.unwrap();
    node.crash(Crash::PowerLoss).await;

    assert_eq!(node.log.size(), 0);
    assert_eq!(node.append(&sent(1)).await.unwrap().base_offset, Offset(1));
    assert_eq!(node.append(&sent(4)).await.unwrap_err().code(), ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
}
