//! Decisions about the life of a broker.

use std::collections::{BTreeMap, BTreeSet};

use kasen_env::planted::{self, Bug};
use kasen_wire::{ApiError, ErrorCode, NodeId, Uuid};
use serde::{Deserialize, Serialize};

use super::Decision;
use super::decommission::forget_predecessor;
use super::features::admit;
use crate::{BrokerDefaults, BrokerEpoch, BrokerInfo, Endpoint, FeatureRanges, Image, MetadataRecord, Start};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    pub id: NodeId,
    pub incarnation: Uuid,
    pub directory_id: Uuid,
    pub log_directories: BTreeMap<Uuid, String>,
    pub rack: Option<String>,
    pub endpoints: BTreeMap<String, Endpoint>,
    pub defaults: BrokerDefaults,
    pub features: FeatureRanges,
    /// The epoch of the run that flushed and closed every log, if the last run did.
    pub clean_shutdown_of: Option<BrokerEpoch>,
}

impl Registration {
    fn start_after(&self, previous: Option<&BrokerInfo>) -> Start {
        let has_disks_of = |previous: &&BrokerInfo| {
            previous.disks_intact
                && previous.log_directories.keys().all(|id| self.log_directories.contains_key(id))
        };
        match previous.filter(has_disks_of) {
            None => Start::OtherDisks,
            Some(previous) if self.clean_shutdown_of == Some(previous.epoch) => Start::Clean,
            Some(_) if planted::has(Bug::TrustUncleanRestart) => Start::Clean,
            Some(_) => Start::Unclean,
        }
    }
}

/// The broker starts fenced, which ends whatever its last run led. Asking again gives the same epoch.
pub fn register_broker(image: &Image, registration: Registration) -> Decision<BrokerEpoch> {
    let id = registration.id;
    let previous = image.broker(id);
    if let Some(previous) = previous {
        if previous.incarnation == registration.incarnation {
            return Ok((Vec::new(), previous.epoch));
        }
        // With the same directory it is a restart, because a running node keeps its directory locked.
        if !previous.fenced && previous.directory_id != registration.directory_id {
            let message = format!(
                "Node id {id} belongs to a running broker with another data directory; give this node its \
                 own node.id, or stop that broker."
            );
            return Err(ApiError::new(ErrorCode::DUPLICATE_BROKER_REGISTRATION, message));
        }
    }
    let mut records = admit(image, id, &registration.features)?;
    records.extend(forget_predecessor(image, id, registration.directory_id));
    let start = registration.start_after(previous);
    let epoch = BrokerEpoch(image.index().cast_signed().max(previous.map_or(0, |it| it.epoch.0)) + 1);
    records.push(MetadataRecord::BrokerRegistered(BrokerInfo {
        id,
        epoch,
        incarnation: registration.incarnation,
        directory_id: registration.directory_id,
        log_directories: registration.log_directories,
        rack: registration.rack,
        endpoints: registration.endpoints,
        fenced: true,
        shutting_down: false,
        disks_intact: start != Start::OtherDisks,
        defaults: registration.defaults,
        features: registration.features,
    }));
    records.push(MetadataRecord::BrokerStarted(id, start));
    Ok((records, epoch))
}

/// The broker, if `epoch` is that of its latest run.
pub fn check_registration(image: &Image, id: NodeId, epoch: BrokerEpoch) -> Result<&BrokerInfo, ApiError> {
    let broker = registered(image, id)?;
    if broker.epoch != epoch {
        let message = format!(
            "Broker {id} has registered again since this process did; check that no two nodes share a \
             node.id."
        );
        return Err(ApiError::new(ErrorCode::STALE_BROKER_EPOCH, message));
    }
    Ok(broker)
}

fn registered(image: &Image, id: NodeId) -> Result<&BrokerInfo, ApiError> {
    image.broker(id).ok_or_else(|| {
        ApiError::new(ErrorCode::BROKER_ID_NOT_REGISTERED, format!("Broker {id} is not registered."))
    })
}

/// Fences them together, so that none is elected only to be fenced next.
pub fn fence_brokers(image: &Image, ids: &[NodeId]) -> Decision<()> {
    let unfenced: BTreeSet<NodeId> = ids.iter().copied().filter(|&id| image.is_unfenced(id)).collect();
    record_if(!unfenced.is_empty(), MetadataRecord::BrokersFenced(Vec::from_iter(unfenced)))
}

pub fn unfence_broker(image: &Image, id: NodeId, epoch: BrokerEpoch) -> Decision<()> {
    let broker = check_registration(image, id, epoch)?;
    record_if(broker.fenced && !broker.shutting_down, MetadataRecord::BrokerUnfenced(id))
}

/// The broker leaves every ISR that has another active member, and keeps the rest until it is fenced.
pub fn shut_down_broker(image: &Image, id: NodeId, epoch: BrokerEpoch) -> Decision<()> {
    let broker = check_registration(image, id, epoch)?;
    record_if(!broker.shutting_down, MetadataRecord::BrokerShuttingDown(id))
}

/// Its replicas stay assigned to it but count as lost, so that nothing waits for it any more.
pub fn unregister_broker(image: &Image, id: NodeId) -> Decision<()> {
    registered(image, id)?;
    Ok((vec![MetadataRecord::BrokerUnregistered(id)], ()))
}

fn record_if(is_needed: bool, record: MetadataRecord) -> Decision<()> {
    Ok((Vec::from_iter(is_needed.then_some(record)), ()))
}
