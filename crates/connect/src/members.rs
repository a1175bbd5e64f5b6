//! Which nodes run the service, and which of them runs a task.
//!
//! A group tells every node the same list of members, and a task's place follows from that list. A mistake here costs
//! time and never data, since a task that starts fences its predecessor.

use std::time::Duration;

use kasen_client::{Client, ErrorCode, Membership, Share};
use kasen_wire::NodeId;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use twox_hash::XxHash32;

use crate::book::Connector;

const GROUP: &str = "_kasen-connect";
/// The least that a broker allows by default.
const SESSION: Duration = Duration::from_secs(6);
const HEARTBEAT: Duration = Duration::from_millis(500);

/// The nodes are ranked for each connector, so that its tasks spread evenly and no other connector moves them.
pub fn place(members: &[NodeId], name: &str, connector: &Connector, task: usize) -> Option<NodeId> {
    let allowed = members.iter().filter(|it| connector.nodes.is_empty() || connector.nodes.contains(it));
    let mut ranked = Vec::from_iter(allowed.copied());
    ranked.sort_by_key(|node| (XxHash32::oneshot(node.0.cast_unsigned(), name.as_bytes()), *node));
    ranked.get(task.checked_rem(ranked.len())?).copied()
}

pub fn membership(client: &Client) -> Membership {
    Membership::new(client, GROUP, "kasen-connect", SESSION)
}

/// The list is empty while this node may have been given up for lost.
pub async fn follow(membership: &mut Membership, own: NodeId, members: &watch::Sender<Vec<NodeId>>) {
    let (mut heard_at, mut is_member) = (Instant::now(), false);
    loop {
        let outcome = match is_member {
            true => timeout(SESSION, membership.heartbeat()).await.map(|it| it.map(|()| None)),
            false => timeout(3 * SESSION, join(membership, own)).await.map(|it| it.map(Some)),
        };
        match outcome {
            Ok(Ok(listed)) => {
                (heard_at, is_member) = (Instant::now(), true);
                listed.map(|listed| members.send_replace(listed));
            }
            Ok(Err(error)) if error.code() == Some(ErrorCode::REBALANCE_IN_PROGRESS) => {
                (heard_at, is_member) = (Instant::now(), false);
                continue;
            }
            Ok(Err(error))
                if matches!(
                    error.code(),
                    Some(ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION)
                ) =>
            {
                is_member = false;
                members.send_replace(Vec::new());
            }
            _ if heard_at.elapsed() > 2 * SESSION => {
                is_member = false;
                members.send_replace(Vec::new());
            }
            _ => {}
        }
        sleep(if is_member { HEARTBEAT } else { HEARTBEAT / 5 }).await;
    }
}

async fn join(membership: &mut Membership, own: NodeId) -> kasen_client::Result<Vec<NodeId>> {
    let share_all = |members: Vec<bytes::Bytes>| {
        vec![Share { data: members.concat().into(), ..Share::default() }; members.len()]
    };
    let all = membership.join(Vec::new(), own.0.to_be_bytes().to_vec().into(), share_all).await?;
    let ids = all.as_chunks().0.iter().map(|id| NodeId(i32::from_be_bytes(*id)));
    Ok(std::collections::BTreeSet::from_iter(ids).into_iter().collect())
}
