//! Turning tiering off. Every replica takes back what is to be kept, and only then do the objects go.

use kasen_metadata::Tiered;
use kasen_metadata::controller::TierStep;
use kasen_wire::LeaderEpoch;

use super::keeper::{HasMore, Pass, Trouble};
use super::leading::Lead;

impl Pass<'_> {
    pub fn awaits_cut(&self, tiered: &Tiered) -> bool {
        let tiering = &self.settings.tiering;
        !tiering.enabled && tiering.delete_on_disable && tiered.has_records() && !tiered.is_cut
    }

    /// Gives up what only the bucket has. Says whether the partition has changed.
    pub async fn cut(&self, epoch: LeaderEpoch, tiered: &Tiered) -> bool {
        // The lowest, since a new replica has less than `local.retention.*` promises.
        let Some((lowest, _)) = self.replica.starts() else { return false };
        let step = TierStep::Replace(Tiered { start: lowest, is_cut: true, ..tiered.clone() });
        self.settle(epoch, step).await.is_some_and(|now| now.revision != tiered.revision)
    }

    /// Whether a replica may lack records that the bucket has.
    pub fn is_needed(&self, tiered: &Tiered) -> bool {
        tiered.has_records() && self.replica.starts().is_none_or(|(_, highest)| highest > tiered.start)
    }

    /// Puts one more piece of the bucket in front of the log.
    pub async fn bring_back(&self) -> Result<HasMore, Trouble> {
        let Some((tiered, pointer)) = self.committed() else { return Ok(false) };
        self.replica.offload_before(tiered.start).await?;
        let lacking = tiered.start..self.replica.log().offsets().start;
        let is_due = !lacking.is_empty() && lacking.end <= tiered.end && !self.awaits_cut(&tiered);
        let Some(pointer) = pointer.filter(|_| is_due) else { return Ok(false) };
        let _place = self.shared.transfers.acquire().await;
        let prefix = self.shared.tier.prefix_before(&pointer, lacking.clone()).await?;
        self.replica.prepend(prefix).await?;
        Ok(self.replica.log().offsets().start < lacking.end)
    }
}

impl Lead<'_> {
    pub async fn wind_down(&mut self) -> Result<HasMore, Trouble> {
        let (tiered, starts) = (self.tiered.clone(), self.pass.replica.starts());
        let revision = tiered.revision;
        let step = if self.pass.awaits_cut(&tiered) {
            return Ok(self.pass.cut(self.epoch, &tiered).await);
        } else if tiered.manifest.is_some() {
            // First, since a replica that is added meanwhile may still need the bucket.
            let partition_epoch = self.pass.replica.partition_epoch().ok_or(Trouble::Overtaken)?;
            if self.pass.is_needed(&tiered) {
                return self.collect().await.map(|_| false);
            }
            TierStep::Clear { revision, partition_epoch }
        } else if self.collect().await? && starts.is_some_and(|(lowest, _)| lowest >= tiered.start) {
            // Afterwards a leader's own start is the partition's, so none may still have deleted records.
            TierStep::Close { revision }
        } else {
            return Ok(false);
        };
        let settled = self.pass.settle(self.epoch, step).await;
        Ok(settled.is_some_and(|now| now.revision != revision))
    }
}
