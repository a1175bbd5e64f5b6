//! A partition's turning points: being compared with its successor, losing its tail, and being sealed.

use kasen_env::planted::{self, Bug};
use kasen_metadata::{Checkpoint, CopyState, Seam, Stage, Tail};
use kasen_replication::Order;
use kasen_wire::records::{Batch, Marker, Outcome};
use kasen_wire::{ApiError, ErrorCode, LeaderEpoch, Offset, Timestamp};
use tokio::time::sleep;

use super::{Job, Task, pause_after};
use crate::likeness::{Likeness, compare};

type Result<T> = std::result::Result<T, ApiError>;

/// Each turn can be repeated, by this leader or the next.
pub async fn take(task: Task) {
    for failures in 0.. {
        if task.over.run_until_cancelled(sleep(pause_after(failures))).await.is_none() {
            return;
        }
        let next = match (task.job.origin.stage, &task.job.state) {
            (_, CopyState::Sealed(_)) => return,
            (Stage::Promoting, _) => seal(&task).await,
            (_, CopyState::Comparing(seam)) => find_tail(&task, *seam).await,
            (_, CopyState::Cutting(tail)) => cut(&task.job, *tail).await,
            _ => return,
        };
        match next {
            Ok(next) => return task.conclude(next),
            Err(error) => task.note_trouble(error.message),
        }
    }
}

async fn seal(task: &Task) -> Result<CopyState> {
    let Job { replica, epoch, state, .. } = &task.job;
    let log = replica.log();
    replica.established(*epoch).await?;
    let (copied, open) = (log.offsets().end, log.open_transactions());
    let seam = match state {
        CopyState::Sealing(seam) => *seam,
        _ => Seam { stable: log.last_stable(copied), copied, end: copied, at: task.shared.now() },
    };
    // The next leader could not tell this one's markers from the source's.
    if !open.is_empty() && !matches!(state, CopyState::Sealing(_)) {
        return Ok(CopyState::Sealing(seam));
    }
    for transaction in open.iter().filter(|_| !planted::has(Bug::PromoteWithOpenTransactions)) {
        let marker =
            Marker { producer: transaction.producer, outcome: Outcome::Abort, coordinator_epoch: -1 };
        let order = Order::Repair { first_offset: transaction.first_offset };
        replica.append_marker(*epoch, marker, order).await.map_err(|refusal| refusal.error)?;
    }
    let end = log.offsets().end;
    log.sync(end + -1).await?;
    replica.established(*epoch).await?;
    Ok(CopyState::Sealed(Seam { end, ..seam }))
}

async fn find_tail(task: &Task, seam: Seam) -> Result<CopyState> {
    let Job { replica, epoch, .. } = &task.job;
    // Its producer may yet be told that it has committed, and then its records must be saved as such.
    if let Some(open) = replica.log().open_transactions().first() {
        let message =
            format!("it waits for the transaction of producer {} to end or time out", open.producer.id);
        return Err(ApiError::new(ErrorCode::CONCURRENT_TRANSACTIONS, message));
    }
    replica.established(*epoch).await?;
    let _turn = task.shared.comparisons.acquire().await;
    let (source, log, partition) = (task.shared.source()?, replica.log(), task.partition());
    let route = source.routes([partition].into_iter()).await?.of(partition)?;
    let offsets = log.offsets();
    // The seam is only a bound: this log may have lost records that had been copied, and taken others.
    let mut common = seam.copied.min(offsets.end);
    while common > offsets.start {
        let ours = log.read_bytes(common + -1, offsets.end, 1).await?;
        let theirs = source.batch_at(partition, route, common + -1).await?;
        let (Ok(ours), Ok(theirs)) = (Batch::parse(&ours), Batch::parse(&theirs)) else { break };
        let damaged = |error: kasen_wire::records::BatchError| {
            ApiError::new(ErrorCode::CORRUPT_MESSAGE, error.to_string())
        };
        let differs =
            ours.next_offset() > common || compare(&ours, &theirs).map_err(damaged)? == Likeness::Different;
        if ours.base_offset() >= common || !differs {
            break;
        }
        common = ours.base_offset();
    }
    Ok(match common == offsets.end {
        true => resume(common, seam.at),
        false => CopyState::Diverged(Tail {
            stable: seam.stable.min(common),
            common,
            end: offsets.end,
            promoted_at: seam.at,
        }),
    })
}

async fn cut(Job { replica, epoch, .. }: &Job, tail: Tail) -> Result<CopyState> {
    if replica.tiering().is_some() {
        let reason = "a tiered partition cannot be cut; delete the topic here to copy it afresh";
        return Ok(CopyState::Stopped(reason.to_owned()));
    }
    replica.established(*epoch).await?;
    // Compaction may have removed common records for the sake of the tail's.
    if replica.log().may_rely_on(tail.common) {
        replica.begin_at(*epoch, Offset(0)).await?;
    } else {
        replica.cut_at(*epoch, tail.common).await?;
    }
    replica.matched_everywhere(*epoch).await?;
    Ok(resume(replica.log().offsets().end, tail.promoted_at))
}

fn resume(end: Offset, current_at: Timestamp) -> CopyState {
    match end {
        Offset(0) => CopyState::Fresh,
        _ => CopyState::Copying(Checkpoint { from: Offset(0), current_at, source_epoch: LeaderEpoch::NONE }),
    }
}
