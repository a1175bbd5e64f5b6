//! ListPartitionReassignments (key 46), version 0.
//!
//! A partition keeps the replicas that it was created with, so none is ever being moved. Kafka's topic
//! tool asks whenever it describes a topic.

use kasen_wire::ApiKey;
use kasen_wire::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};

use crate::api::{Api, Caller};

pub const API: Api = Api::new(ApiKey::ListPartitionReassignments, 0..=0);

pub async fn handle(_: &Caller, _: ListPartitionReassignmentsRequest) -> ListPartitionReassignmentsResponse {
    ListPartitionReassignmentsResponse::default()
}
