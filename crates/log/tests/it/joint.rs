//! Several batches in one write leave the log as if each had been appended alone.

use bytes::Bytes;
use kasen_env::sim::{Crash, START_MS};
use kasen_log::{Appended, LogConfig};
use kasen_wire::records::BatchOptions;
use kasen_wire::{LeaderEpoch, Timestamp};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::support::*;

fn jointly(node: &Node, batches: &[Bytes]) -> Vec<Appended> {
    let vetted = Vec::from_iter(batches.iter().map_while(|batch| node.log.vet(batch, Timestamp(START_MS))));
    node.log.append_jointly(&Vec::from_iter(&vetted), LeaderEpoch(0))
}

fn segments(node: &Node) -> Vec<Vec<u8>> {
    node.files(".log").iter().map(|path| node.disk().fs().read(path).unwrap()).collect()
}

/// Mostly the next batch of one of three producers, and now and then anything else.
fn draw(random: &mut Xoshiro256PlusPlus, next: &mut [(i16, i32); 3]) -> Bytes {
    let id = random.random_range(0..next.len());
    let (epoch, sequence) = &mut next[id];
    let own = |epoch, sequence| producer(id as i64, epoch, sequence);
    let options = match random.random_range(0..24) {
        0 => own(*epoch, (*sequence - 2).max(0)),
        1 => own(*epoch, *sequence + 2),
        2 => own((*epoch - 1).max(0), *sequence),
        3 => BatchOptions { transactional: true, ..own(*epoch, *sequence) },
        4 => return batch(&[item("cut")]).slice(..65),
        5..8 => BatchOptions::default(),
        roll => {
            if roll == 8 {
                (*epoch, *sequence) = (*epoch + 1, 0);
            }
            *sequence += 2;
            own(*epoch, *sequence - 2)
        }
    };
    batch_with(options, &[item(random.random::<u16>()), item(id)])
}

#[tokio::test(start_paused = true)]
async fn a_joint_write_stores_and_answers_as_single_ones_do() {
    let config = LogConfig { segment_bytes: 2000, ..LogConfig::default() };
    let (mut shared_writes, mut left_over) = (0, 0);
    for seed in 0..20 {
        let (mut random, mut next) = (Xoshiro256PlusPlus::seed_from_u64(seed), [(0, 0); 3]);
        let (mut joint, single) = (Node::start(config.clone()).await, Node::start(config.clone()).await);
        for _ in 0..25 {
            let batches =
                Vec::from_iter((0..random.random_range(1..12)).map(|_| draw(&mut random, &mut next)));
            let stored = jointly(&joint, &batches);
            shared_writes += usize::from(stored.len() > 1);
            left_over += batches.len() - stored.len();
            for (at, batch) in batches.iter().enumerate() {
                let outcome = match stored.get(at) {
                    Some(&appended) => Ok(appended),
                    None => joint.append(batch).await,
                };
                let text = |error: kasen_log::AppendError| error.to_string();
                assert_eq!(outcome.map_err(text), single.append(batch).await.map_err(text), "seed {seed}");
            }
        }
        assert_eq!(segments(&joint), segments(&single), "seed {seed}");
        joint.crash(Crash::Kill).await;
        assert_eq!(joint.items().await, single.items().await, "seed {seed}");
    }
    assert!(shared_writes > 100 && left_over > 100, "{shared_writes} and {left_over}");
}

#[tokio::test(start_paused = true)]
async fn each_batch_of_a_joint_write_waits_for_the_sync_that_its_topic_asks_for() {
    let node = Node::start(LogConfig { flush_messages: 1, ..LogConfig::default() }).await;
    node.put([item("first")]).await;
    let stored = jointly(&node, &[batch(&[item("second")]), batch(&[item("third")])]);
    assert_eq!(
        Vec::from_iter(stored.iter().map(|it| (it.base_offset.0, it.must_sync))),
        [(1, true), (2, true)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_joint_write_that_fails_leaves_nothing_for_recovery_to_find() {
    let mut node = Node::start(LogConfig::default()).await;
    node.put([item("first")]).await;
    node.disk().set_capacity(Some(node.disk().used_bytes() + 25_000));
    assert_eq!(jointly(&node, &vec![batch(&[item("x".repeat(10_000))]); 5]), []);
    tokio::time::sleep(MINUTE).await;
    node.crash(Crash::Kill).await;
    assert_eq!(node.items().await, [(0, item("first"))]);
}
