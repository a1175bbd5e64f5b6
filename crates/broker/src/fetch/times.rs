//! Finding records by time, in the local log and in the bucket.

use std::sync::Arc;

use kasen_log::RecordAt;
use kasen_replication::Replica;
use kasen_tier::{Pointer, Tier};
use kasen_wire::{ErrorCode, Offset, Timestamp};

use super::remote::in_bucket;
use crate::Broker;

#[derive(Clone, Copy)]
pub enum Sought {
    AtOrAfter(Timestamp),
    MaxTimestamp,
}

impl Sought {
    /// The first such record of the partition.
    pub async fn find(self, broker: &Broker, replica: &Replica) -> Result<Option<RecordAt>, ErrorCode> {
        let (log, mut start) = (replica.log(), Offset(0));
        loop {
            let (earlier_local_start, tiering) = (log.offsets().start, replica.tiering());
            if tiering.is_some() {
                start = start.max(replica.start());
            }
            let local = match self {
                Sought::AtOrAfter(time) => log.offset_for_time_from(time, start).await,
                Sought::MaxTimestamp => log.max_timestamp().await,
            };
            let local = local.map_err(|error| error.code())?;
            // The local log may have lost or regained records during the search.
            let until = earlier_local_start.max(log.offsets().start);
            if until <= start || (tiering.is_none() && replica.tiering().is_none()) {
                return Ok(local);
            }
            let search = |tier: Arc<Tier>, pointer: Pointer, committed_start: Offset| async move {
                let start = start.max(committed_start);
                let found = match self {
                    Sought::AtOrAfter(time) => tier.offset_for_time(&pointer, start..until, time).await,
                    Sought::MaxTimestamp => tier.max_timestamp(&pointer, start..until).await,
                };
                Ok((found?, start))
            };
            match in_bucket(broker, replica, search).await? {
                // Retention may have passed the local record too.
                Some((None, newer)) if newer > start => start = newer,
                Some((remote, _)) => return Ok(self.better(remote, local)),
                // The records have come back from the bucket.
                None if log.offsets().start < until => {}
                None => return Ok(local),
            }
        }
    }

    fn better(self, remote: Option<RecordAt>, local: Option<RecordAt>) -> Option<RecordAt> {
        match (self, remote, local) {
            (Sought::MaxTimestamp, Some(remote), Some(local)) if local.timestamp > remote.timestamp => {
                Some(local)
            }
            _ => remote.or(local),
        }
    }
}
