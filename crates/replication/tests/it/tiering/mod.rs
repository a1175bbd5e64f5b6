//! Replicas whose older records are in a bucket. The test plays the bucket too.

mod histories;
mod rules;

use std::ops::Range;

use bytes::Bytes;
use kasen_log::{LogConfig, Prefix};
use kasen_replication::{CopyError, Tiering};
use kasen_wire::{LeaderEpoch, Offset};

use crate::rig::Rig;

struct Bucket {
    /// One for each offset.
    batches: Vec<Bytes>,
    snapshot: Bytes,
    tiering: Tiering,
}

/// A segment holds two records. Only the leader is in sync, so whatever it writes is committed.
async fn start() -> (Rig, Bucket) {
    let mut rig = Rig::new(LogConfig { is_tiered: true, segment_bytes: 200, ..LogConfig::default() }).await;
    rig.min_isr = 1;
    rig.commit_isr(&[0]);
    let (start, end, last_epoch) = (Offset(0), Offset(0), LeaderEpoch::NONE);
    let tiering = Tiering { start, end, last_epoch, is_returning: false, is_in_doubt: false, revision: 0 };
    let bucket = Bucket { batches: Vec::new(), snapshot: Bytes::new(), tiering };
    bucket.announce(&rig);
    (rig, bucket)
}

fn held(rig: &Rig, index: usize) -> Range<i64> {
    let offsets = rig.replicas[index].log().offsets();
    offsets.start.0..offsets.end.0
}

impl Bucket {
    fn announce(&self, rig: &Rig) {
        rig.replicas.iter().for_each(|replica| replica.set_tiering(Some(self.tiering)));
    }

    fn commit(&mut self, rig: &Rig, change: impl FnOnce(&mut Tiering)) {
        change(&mut self.tiering);
        self.tiering.revision += 1;
        self.announce(rig);
    }

    /// From the leader.
    async fn upload(&mut self, rig: &Rig, until: i64) {
        let (log, until) = (rig.leader().log(), Offset(until));
        self.batches.extend(rig.batches(rig.leader, self.tiering.end).await);
        self.batches.truncate(until.0 as usize);
        self.snapshot = log.snapshot_at(until).await.unwrap();
        self.commit(rig, |it| (it.end, it.last_epoch) = (until, log.epoch_before(until)));
    }

    async fn skip(&self, rig: &Rig, follower: usize) -> Result<(), CopyError> {
        let replica = &rig.replicas[follower];
        replica.skip_to_bucket(replica.tenure().unwrap(), self.tiering.end, self.snapshot.clone()).await
    }

    async fn adopt(&self, rig: &Rig) {
        rig.leader().adopt(self.tiering.end, self.snapshot.clone()).await.unwrap();
    }

    fn prefix(&self, Range { start, end }: Range<i64>) -> Prefix {
        let batches = self.batches[start as usize..end as usize].concat().into();
        Prefix { offsets: Offset(start)..Offset(end), batches, aborted: Vec::new() }
    }
}
