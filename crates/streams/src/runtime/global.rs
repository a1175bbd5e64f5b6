//! Keeping a global table up to date.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::replica::{Replica, Subject};
use super::session::Session;
use crate::Result;

pub(super) async fn run(session: Arc<Session>, index: usize, stop: CancellationToken) -> Result<()> {
    let mut replica = None;
    while !stop.is_cancelled() {
        match follow(&session, index, &mut replica, &stop).await {
            Err(error) if error.may_pass() => {
                tracing::warn!(%error, "a global table cannot be read for now");
                stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await;
            }
            result => result?,
        }
    }
    if let Some(replica) = &mut replica { replica.save(false).await } else { Ok(()) }
}

/// Returns if the table has to be read again. Tasks go on with the old one until the new one is whole.
async fn follow(
    session: &Arc<Session>,
    index: usize,
    slot: &mut Option<Replica>,
    stop: &CancellationToken,
) -> Result<()> {
    let replica = match slot {
        Some(replica) => replica,
        None => slot.insert(Replica::open(session.clone(), Subject::Global(index), Arc::default()).await?),
    };
    if replica.catch_up(|| !stop.is_cancelled()).await? {
        let state = replica.state.clone();
        *session.deployment.job.globals[index].write() = Some(state.clone());
        session.changed.notify_one();
        while Arc::ptr_eq(&state, &replica.state) && !stop.is_cancelled() {
            replica.follow(Duration::from_millis(100)).await?;
        }
    }
    Ok(())
}
