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
        let view = caller.broker.view();
        let partition = topic.find(&view).ok()?.metadata.partition(partition)?;
        let leader = view.image.broker(partition.leader)?;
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
