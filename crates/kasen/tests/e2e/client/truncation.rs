//! A log that loses its tail, and is filled again beyond what a consumer had read.

use std::fs;

use kasen_client::{Error, Offset, Position};

use super::*;

/// A node whose partition holds the numbers 0 to 5, of which those from 3 on are not safe on disk.
struct Shaky {
    node: Node,
    client: Client,
    safe_bytes: u64,
}

const SEGMENT: &str = "orders-0/00000000000000000000.log";

impl Shaky {
    async fn start() -> Shaky {
        let node = Node::with(&[
            ("offsets.topic.num.partitions", "1"),
            ("log.flush.offset.checkpoint.interval.ms", "3600000"),
        ]);
        node.connect().create_topic(TOPIC, 1, &[]);
        let client = client_of(&node.address(), |_| {});
        fill(&client, 0, 0..3).await;
        let safe_bytes = fs::metadata(node.data_dir().join(SEGMENT)).unwrap().len();
        fill(&client, 0, 3..6).await;
        Shaky { node, client, safe_bytes }
    }

    fn consumer(&self, group: Option<&str>, reset: OffsetReset) -> Consumer {
        let mut consumer = consumer(&self.client, |config| {
            (config.group_id, config.offset_reset, config.auto_commit) =
                (group.map(Into::into), reset, false);
        });
        consumer.assign([partition(0)]).unwrap();
        consumer
    }

    async fn reader_of_all(&self, group: Option<&str>, reset: OffsetReset) -> Consumer {
        let mut consumer = self.consumer(group, reset);
        consumer.seek(&partition(0), Position::Beginning).unwrap();
        assert_eq!(numbers(&read(&mut consumer, 6).await), [0, 1, 2, 3, 4, 5]);
        consumer
    }

    /// Leaves the numbers 10 to 14 at the offsets 3 to 7.
    async fn lose_power_and_refill(&mut self) {
        self.node.kill();
        let segment = fs::File::options().write(true).open(self.node.data_dir().join(SEGMENT)).unwrap();
        segment.set_len(self.safe_bytes).unwrap();
        self.node.restart();
        fill(&self.client, 0, 10..15).await;
    }
}

async fn assert_reads_the_refill(consumer: &mut Consumer) {
    assert_eq!(numbers(&read(consumer, 1).await), [10, 11, 12, 13, 14]);
}

#[tokio::test]
async fn a_consumer_goes_back_to_where_the_log_agrees() {
    let mut shaky = Shaky::start().await;
    let mut reader = shaky.reader_of_all(None, OffsetReset::Latest).await;
    let mut rewound = shaky.reader_of_all(None, OffsetReset::Earliest).await;
    rewound.pause(&partition(0)).unwrap();
    rewound.seek(&partition(0), Position::At(Offset(5))).unwrap();
    let mut newcomer = shaky.consumer(None, OffsetReset::Latest);
    assert_eq!(newcomer.position(&partition(0)).await.unwrap(), Offset(6));

    shaky.lose_power_and_refill().await;
    rewound.resume(&partition(0)).unwrap();
    for consumer in [&mut reader, &mut rewound, &mut newcomer] {
        assert_reads_the_refill(consumer).await;
    }
}

#[tokio::test]
async fn without_a_reset_policy_it_fails_until_it_seeks() {
    let mut shaky = Shaky::start().await;
    let mut consumer = shaky.reader_of_all(None, OffsetReset::Fail).await;
    shaky.lose_power_and_refill().await;
    for _ in 0..2 {
        let error = poll_error(&mut consumer).await;
        assert!(matches!(error, Error::Truncated { offset: Offset(3), .. }), "{error}");
    }
    consumer.seek(&partition(0), Position::At(Offset(5))).unwrap();
    assert_eq!(numbers(&read(&mut consumer, 1).await), [12, 13, 14]);
}

#[tokio::test]
async fn a_committed_offset_carries_its_epoch_to_the_next_consumer() {
    let mut shaky = Shaky::start().await;
    shaky.reader_of_all(Some("whole"), OffsetReset::Fail).await.commit().await.unwrap();
    let part = [(partition(0), Offset(5))].into();
    shaky.reader_of_all(Some("part"), OffsetReset::Fail).await.commit_offsets(part).await.unwrap();
    shaky.lose_power_and_refill().await;
    for group in ["whole", "part"] {
        assert_reads_the_refill(&mut shaky.consumer(Some(group), OffsetReset::Latest)).await;
    }
}

#[tokio::test]
async fn a_restart_that_loses_nothing_moves_nobody() {
    let mut shaky = Shaky::start().await;
    let mut reader = shaky.reader_of_all(None, OffsetReset::Fail).await;
    shaky.node.restart();
    // It learns an epoch in which nothing is written, and which the log then forgets.
    let mut newcomer = shaky.consumer(None, OffsetReset::Fail);
    newcomer.seek(&partition(0), Position::End).unwrap();
    assert_eq!(newcomer.position(&partition(0)).await.unwrap(), Offset(6));
    shaky.node.restart();
    fill(&shaky.client, 0, 10..15).await;
    for consumer in [&mut reader, &mut newcomer] {
        assert_reads_the_refill(consumer).await;
    }
}
