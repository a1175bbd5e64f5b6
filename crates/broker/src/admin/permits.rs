//! Permission checks in the form that handlers need: a denial becomes the error that Kafka gives.

use kasen_metadata::Image;
use kasen_wire::access::{CLUSTER_NAME, Operation, ResourceType};
use kasen_wire::{ApiError, ErrorCode, TopicId};

use crate::api::Caller;

/// Stands for the operations when the client did not ask for them.
const OPERATIONS_OMITTED: i32 = i32::MIN;

/// It has no name, which a caller that asked by id must not learn.
#[derive(Clone, Copy)]
pub struct Denial {
    operation: Operation,
    kind: ResourceType,
}

impl From<Denial> for ErrorCode {
    fn from(denial: Denial) -> ErrorCode {
        match denial.kind {
            ResourceType::Topic => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            ResourceType::Group => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            ResourceType::TransactionalId => ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            _ => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        }
    }
}

impl From<Denial> for ApiError {
    fn from(denial @ Denial { operation, kind }: Denial) -> ApiError {
        let message = format!("Not authorized; ask for an ACL that allows {operation} on this {kind}.");
        ApiError::new(denial.into(), message)
    }
}

impl Caller {
    pub fn require(&self, operation: Operation, kind: ResourceType, name: &str) -> Result<(), Denial> {
        if self.may(operation, kind, name) { Ok(()) } else { Err(Denial { operation, kind }) }
    }

    pub fn require_on_cluster(&self, operation: Operation) -> Result<(), Denial> {
        self.require(operation, ResourceType::Cluster, CLUSTER_NAME)
    }

    /// For a permission that is one of two ways in, so that lacking it is not yet a denial.
    pub fn has_on_cluster(&self, operation: Operation) -> bool {
        self.may_quietly(operation, ResourceType::Cluster, CLUSTER_NAME)
    }

    pub fn require_creation(&self, topic: &str) -> Result<(), Denial> {
        if self.has_on_cluster(Operation::Create) {
            return Ok(());
        }
        self.require(Operation::Create, ResourceType::Topic, topic)
    }

    /// The name of a topic that is asked for by `id`, or else by `name`. A name is checked whether or not
    /// it exists, so that a denial tells nothing.
    pub fn permitted_topic<'a>(
        &self,
        operation: Operation,
        image: &'a Image,
        name: &'a str,
        id: Option<TopicId>,
    ) -> Result<&'a str, ErrorCode> {
        let name = match id {
            Some(id) => &image.topic_by_id(id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID)?.name,
            None => name,
        };
        self.require(operation, ResourceType::Topic, name)?;
        Ok(name)
    }

    /// For a response's `cluster_authorized_operations`.
    pub fn cluster_operations(&self, is_wanted: bool) -> i32 {
        match is_wanted {
            false => OPERATIONS_OMITTED,
            true if !self.may_on_cluster(Operation::Describe) => 0,
            true => self.allowed_operations(ResourceType::Cluster, CLUSTER_NAME),
        }
    }
}
