//! Turning tiering off. Every replica takes back what is to be kept, and only then do the objects go.

use kasen_metadata::Tiered;
use kasen_metadata::controller::TierStep;

use super::keeper::{HasMore, Pass, Trouble};
use super::leading::Lead;

impl Pass<'_> {
    fn awaits_cut(&self, tiered: &Tiered) -> bool {
        self.settings.tiering.delete_on_disable && tiered.has_records() && !tiered.is_cut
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
            // The lowest, since a new replica has less than `local.retention.*` promises.
            let Some((lowest, _)) = starts else { return Ok(false) };
            TierStep::Replace(Tiered { start: lowest, is_cut: true, ..Tiered::clone(&tiered) })
        } else if tiered.manifest.is_some() {
            if tiered.has_records() && starts.is_none_or(|(_, highest)| highest > tiered.start) {
                return self.collect().await.map(|_| false);
            }
            TierStep::Clear { revision }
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
