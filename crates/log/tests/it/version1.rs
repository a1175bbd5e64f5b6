//! Files that Kasen 0.1.0 wrote: a record each in epochs 0, 0, 1 and 2, the last after the checkpoint.

use std::path::Path;

use kasen_env::sim::{Crash, Machine};
use kasen_log::{DirectoryConfig, LogConfig, LogDirectory};
use kasen_wire::{LeaderEpoch, NodeId, Offset};

use crate::support::*;

const TOPIC_ID: &str = "Wat2F20lSfqzJfA9mg3zdw";

/// The log takes the topic id that the other tests use, which only the names of its files hold.
async fn open(has_checkpoint: bool) -> Node {
    let (machine, fixture) =
        (Machine::new(1), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1"));
    let (fs, id) = (machine.disk.fs(), log_id("t", 0, 1).topic_id.to_string());
    fs.create_dir_durably(&Path::new(ROOT).join("t-0")).unwrap();
    let (checkpoint, hint) = (format!("t-0/{TOPIC_ID}.checkpoint"), format!("t-0/{TOPIC_ID}.synced"));
    for name in ["kasen.identity", "t-0/00000000000000000000.log", &checkpoint, &hint] {
        let mut bytes = std::fs::read(fixture.join(name)).unwrap();
        if name == checkpoint && !has_checkpoint {
            bytes.clear();
        }
        fs.replace(&Path::new(ROOT).join(name.replace(TOPIC_ID, &id)), &bytes).unwrap();
    }
    let directory =
        LogDirectory::open(&machine.env(), Path::new(ROOT), NodeId(1), DirectoryConfig::default()).await;
    assert_eq!(directory.unwrap().found(), [log_id("t", 0, 1)]);
    Node::on(machine, DirectoryConfig::default(), LogConfig::default()).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_log_opens_whole_and_only_what_it_held_then_counts_as_committed() {
    for has_checkpoint in [true, false] {
        let mut node = open(has_checkpoint).await;
        let values: Vec<String> = node.items().await.into_iter().filter_map(|(_, item)| item.value).collect();
        assert_eq!(values, ["a", "b", "c", "d"]);
        assert_eq!((node.position(), node.log.committed()), ((2, 4), Offset(4)));
        assert_eq!(node.log.end_of_epoch(LeaderEpoch(0)), Some((LeaderEpoch(0), Offset(2))));
        assert!(!node.log.was_cut() && !node.log.is_corrupt());

        node.log.append(&batch(&[item("e")]), LeaderEpoch(3)).await.unwrap();
        node.crash(Crash::Kill).await;
        assert_eq!((node.position(), node.log.committed()), ((3, 5), Offset(4)));
        for (offset, id) in (0..).zip([0, 1, 1000, 2000]) {
            let retried = node.append(&batch_with(producer(id, 0, 0), &[item("again")])).await.unwrap();
            assert_eq!((retried.base_offset, retried.duplicate), (Offset(offset), true));
        }
    }
}
