//! Where a partition's leader is now, which saves a refused client a Metadata request (KIP-951).

use crate::api::Caller;
use crate::fetch::TopicRef;

pub struct LeaderHint {
    pub node_id: i32,
    pub leader_epoch: i32,
    pub host: String,
    pub port: i32,
    pub rack: Option<String>,
}

impl LeaderHint {
    pub fn find(caller: &Caller, topic: &TopicRef, partition: i32) -> Option<LeaderHint> {
        // A replica changes its role before the view shows why, so the view could name the old leader.
        let image = caller.broker.quorum.image();
        let id = topic.find(&caller.broker.view()).ok()?.metadata.id;
        let partition = image.topic_by_id(id)?.partition(partition)?;
        let leader = image.broker(partition.leader)?;
        let endpoint = leader.endpoints.get(&*caller.listener)?;
        Some(LeaderHint {
            node_id: leader.id.0,
            leader_epoch: partition.leader_epoch.0,
            host: endpoint.host.clone(),
            port: endpoint.port.into(),
            rack: leader.rack.clone(),
        })
    }
}
