//! WriteTxnMarkers (key 27), versions 1-2.
//!
//! Coordinators use Kasen's own request, so this one comes from operators who abort a transaction by hand.

use kasen_metadata::TRANSACTIONS_TOPIC;
use kasen_replication::Order;
use kasen_wire::access::Operation;
use kasen_wire::messages::write_txn_markers_request::WritableTxnMarker;
use kasen_wire::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kasen_wire::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use kasen_wire::records::{Marker, Outcome, Producer};
use kasen_wire::{ApiKey, ErrorCode, ProducerId};

use crate::Broker;
use crate::api::{Api, Caller};
use crate::markers::Destination;

pub const API: Api = Api::new(ApiKey::WriteTxnMarkers, 1..=2);

pub async fn handle(caller: &Caller, request: WriteTxnMarkersRequest) -> WriteTxnMarkersResponse {
    let permit = match caller.has_on_cluster(Operation::ClusterAction) {
        true => Ok(()),
        false => caller.require_on_cluster(Operation::Alter),
    };
    let mut markers = Vec::new();
    for wanted in &request.markers {
        let mut topics = Vec::new();
        for topic in &wanted.topics {
            let mut partitions = Vec::new();
            for &partition_index in &topic.partition_indexes {
                let outcome = match permit {
                    Ok(()) => write(&caller.broker, wanted, &topic.name, partition_index).await,
                    Err(denial) => Err(denial.into()),
                };
                let error_code = outcome.err().unwrap_or_default();
                partitions.push(WritableTxnMarkerPartitionResult { partition_index, error_code });
            }
            topics.push(WritableTxnMarkerTopicResult { name: topic.name.clone(), partitions });
        }
        markers.push(WritableTxnMarkerResult { producer_id: wanted.producer_id, topics });
    }
    WriteTxnMarkersResponse { markers }
}

async fn write(
    broker: &Broker,
    wanted: &WritableTxnMarker,
    name: &str,
    partition: i32,
) -> Result<(), ErrorCode> {
    let destination = {
        let view = broker.view();
        if !view.image.has_transactions() {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        let topic = view.topic(name)?;
        let epoch = topic.replica(partition)?.leader_epoch().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        Destination { topic: topic.metadata.id, partition, epoch }
    };
    if wanted.producer_id < 0 || wanted.producer_epoch < 0 || name == TRANSACTIONS_TOPIC {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let marker = Marker {
        producer: Producer { id: ProducerId(wanted.producer_id), epoch: wanted.producer_epoch },
        outcome: if wanted.transaction_result { Outcome::Commit } else { Outcome::Abort },
        coordinator_epoch: wanted.coordinator_epoch,
    };
    broker.write_marker(destination, marker, Order::Operator).await.map_err(|error| match error.code {
        // A partition of the offsets topic answers as a coordinator.
        ErrorCode::NOT_COORDINATOR
        | ErrorCode::COORDINATOR_NOT_AVAILABLE
        | ErrorCode::COORDINATOR_LOAD_IN_PROGRESS => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        code => code,
    })
}
