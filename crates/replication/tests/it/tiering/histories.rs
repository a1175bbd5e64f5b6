//! Random uploads, unclean elections and crashes, after which every replica must hold one history.

use kasen_env::sim::{Crash, SimRandom};
use kasen_wire::records::BatchHeader;

use super::*;
use crate::rig::BROKER_EPOCH;

struct Run {
    rig: Rig,
    bucket: Bucket,
    random: SimRandom,
    restarts: usize,
    crashes: usize,
}

impl Run {
    fn pick(&self, Range { start, end }: Range<i64>) -> i64 {
        start + self.random.below((end - start) as u64) as i64
    }

    async fn elect(&mut self, leader: usize) {
        self.rig.elect(leader, &[leader]);
        self.bucket.adopt(&self.rig).await;
    }

    /// The disk may crash at any step of `act`, which says whether it succeeded.
    async fn risk(&mut self, index: usize, act: impl AsyncFnOnce(&Rig, &Bucket) -> bool) {
        let (disk, before) = (self.rig.machines[index].disk.clone(), held(&self.rig, index));
        let crash = if self.random.one_in(3) { Crash::Kill } else { Crash::PowerLoss };
        let crashes = disk.counters().crashes;
        if self.random.one_in(2) {
            disk.crash_after(self.random.below(25), crash);
        }
        let is_done = act(&self.rig, &self.bucket).await;
        disk.heal();
        self.restarts += usize::from(held(&self.rig, index).start > before.end);
        if disk.counters().crashes == crashes {
            return assert!(is_done);
        }
        self.crashes += 1;
        self.rig.crash(index, crash).await;
        self.bucket.announce(&self.rig);
        self.elect(self.rig.leader).await;
    }

    async fn step(&mut self) {
        let (any, follower) = (self.pick(0..3) as usize, (self.rig.leader + self.pick(1..3) as usize) % 3);
        let Tiering { start, end, .. } = self.bucket.tiering;
        match self.pick(0..20) {
            0 | 1 => self.elect(any).await,
            2..6 => self.rig.write(self.pick(1..5) as usize).await,
            6..9 => self.bucket.upload(&self.rig, self.pick(end.0..self.rig.high_watermark() + 1)).await,
            9..12 => self.risk(any, async |rig, _| rig.replicas[any].offload_before(end).await.is_ok()).await,
            12 => self.risk(follower, async |rig, bucket| bucket.skip(rig, follower).await.is_ok()).await,
            13 => {
                let start = Offset(self.pick(start.0..(start.0 + end.0) / 2 + 1));
                self.bucket.commit(&self.rig, |it| it.start = start);
            }
            _ => {
                self.risk(follower, async |rig, _| rig.try_fetch_as(follower, BROKER_EPOCH).await.is_ok())
                    .await
            }
        }
    }

    async fn bring_back(&mut self, index: usize) {
        let start = self.bucket.tiering.start;
        self.rig.replicas[index].offload_before(start).await.unwrap();
        while held(&self.rig, index).start > start.0 {
            let end = held(&self.rig, index).start;
            let prefix = self.bucket.prefix(self.pick(start.0..end)..end);
            self.risk(index, async |rig, _| rig.replicas[index].prepend(prefix).await.is_ok()).await;
        }
    }

    async fn catch_up(&self) {
        for follower in [1, 2] {
            self.rig.catch_up((self.rig.leader + follower) % 3).await;
        }
    }

    /// The bucket and the leader's log make one history, of which each replica has its part and all the epochs.
    async fn check(&self, seed: u64) {
        let (rig, Tiering { start, end, .. }) = (&self.rig, self.bucket.tiering);
        let history = [self.bucket.batches.clone(), rig.batches(rig.leader, end).await].concat();
        for (index, replica) in rig.replicas.iter().enumerate() {
            let (own, story) =
                (replica.log().offsets().start.max(start), format!("seed {seed}, node {index}"));
            assert!(own <= end && replica.start() == start, "{story}");
            assert_eq!(rig.batches(index, own).await, history[own.0 as usize..], "{story}");
            for (offset, batch) in (0..).zip(&history).skip(start.0 as usize) {
                let epoch = BatchHeader::parse(batch).unwrap().leader_epoch();
                assert_eq!(replica.log().epoch_at(Offset(offset)), Some(epoch), "{story}, offset {offset}");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn replicas_agree_with_the_bucket_and_get_it_all_back_through_elections_and_crashes() {
    let (mut restarts, mut crashes) = (0, 0);
    for seed in 0..100 {
        let (rig, bucket) = start().await;
        let mut run = Run { rig, bucket, random: SimRandom::new(seed), restarts: 0, crashes: 0 };
        for _ in 0..80 {
            run.step().await;
        }
        run.catch_up().await;
        run.check(seed).await;

        run.bucket.commit(&run.rig, |it| it.is_returning = true);
        for index in 0..3 {
            run.bring_back(index).await;
            run.catch_up().await;
        }
        run.check(seed).await;
        (restarts, crashes) = (restarts + run.restarts, crashes + run.crashes);
    }
    assert!(restarts > 100 && crashes > 100, "only {restarts} restarts and {crashes} crashes");
}
