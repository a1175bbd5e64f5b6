//! A partition's records: written and read through whichever node leads, and as each replica stores them.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering};

use bytes::Bytes;
use kasen_wire::messages::ProduceRequest;
use kasen_wire::records::batches;

use super::cluster_state::succeeded;
use super::requests::BY_NAME;
use super::{Attempt, Cluster, TestBatch, TestRecord, produce_request, records_in, retry, values};

/// Far above the ids that a cluster hands out.
static NEXT_PRODUCER_ID: AtomicI64 = AtomicI64::new(1 << 40);

fn texts(records: &[TestRecord]) -> Vec<String> {
    values(records).into_iter().map(str::to_owned).collect()
}

impl Cluster {
    fn present_leader(&self, topic: &str, index: i32) -> Attempt<i32> {
        let state = self.partition(topic, index);
        if self.is_in_touch(state.leader) { Ok(state.leader) } else { Err(format!("{state:?}")) }
    }

    /// One batch with acks=all, from a producer of its own, so that a retry adds nothing. Returns its offset.
    #[track_caller]
    pub fn produce(&self, topic: &str, index: i32, values: &[&str]) -> i64 {
        let producer_id = NEXT_PRODUCER_ID.fetch_add(1, Ordering::Relaxed);
        let batch = TestBatch::of(values.iter().map(TestRecord::new)).producer(producer_id, 0, 0).build();
        let request = ProduceRequest { timeout_ms: 5000, ..produce_request(topic, index, -1, batch) };
        retry(&format!("{topic}-{index} takes a batch"), || {
            let mut response = self.ask(self.present_leader(topic, index)?, BY_NAME, &request)?;
            let written = response.responses.remove(0).partition_responses.remove(0);
            succeeded(written.error_code, written.error_message.as_deref()).map(|()| written.base_offset)
        })
    }

    /// From the start of the leader's log to its high watermark.
    #[track_caller]
    pub fn read_all(&self, topic: &str, index: i32) -> Vec<TestRecord> {
        retry(&format!("{topic}-{index} is read"), || {
            let leader = &self[self.present_leader(topic, index)?];
            leader.try_connect().map_err(|error| error.to_string())?.try_fetch_all(topic, index)
        })
    }

    #[track_caller]
    pub fn read_values(&self, topic: &str, index: i32) -> Vec<String> {
        texts(&self.read_all(topic, index))
    }

    /// The whole batches in that node's segment files. While it runs, a file may go before it is read.
    pub fn stored_batches(&self, id: i32, topic: &str, index: i32) -> Vec<Bytes> {
        let folders = self[id].log_dirs().into_iter().map(|dir| dir.join(format!("{topic}-{index}")));
        let files = folders.filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
        let is_segment = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "log");
        let mut segments = Vec::from_iter(files.map(|file| file.path()).filter(is_segment));
        segments.sort();
        let mut stored = Vec::new();
        for segment in segments.iter().filter_map(|path| fs::read(path).ok()).map(Bytes::from) {
            stored.extend(
                batches(&segment).map_while(Result::ok).map(|batch| segment.slice_ref(batch.bytes())),
            );
        }
        stored
    }

    pub fn stored_values(&self, id: i32, topic: &str, index: i32) -> Vec<String> {
        texts(&records_in(&self.stored_batches(id, topic, index).concat()))
    }

    /// Until every replica that is up and not isolated stores what the leader does, byte for byte.
    #[track_caller]
    pub fn wait_for_same_logs(&self, topic: &str, index: i32) {
        retry(&format!("the replicas of {topic}-{index} agree"), || {
            let leader = self.present_leader(topic, index)?;
            let expected = self.stored_batches(leader, topic, index);
            let replicas = self.partition(topic, index).replicas;
            replicas.into_iter().filter(|&id| self.is_in_touch(id)).try_for_each(|id| {
                let stored = self.stored_batches(id, topic, index);
                let same = stored.iter().zip(&expected).take_while(|(ours, theirs)| ours == theirs).count();
                let counts =
                    format!("{} batches and its leader {leader} has {}", stored.len(), expected.len());
                if stored == expected {
                    Ok(())
                } else {
                    Err(format!("node {id} has {counts}; the first {same} agree"))
                }
            })
        });
    }
}
