//! For each request that is forwarded: how long its client waits, and where its response keeps errors.

use std::collections::BTreeSet;

use kasen_wire::messages::alter_configs_response::AlterConfigsResourceResponse;
use kasen_wire::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kasen_wire::messages::create_acls_response::AclCreationResult;
use kasen_wire::messages::create_partitions_response::CreatePartitionsTopicResult;
use kasen_wire::messages::create_topics_response::CreatableTopicResult;
use kasen_wire::messages::delete_acls_response::DeleteAclsFilterResult;
use kasen_wire::messages::delete_topics_response::DeletableTopicResult;
use kasen_wire::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kasen_wire::messages::*;
use kasen_wire::{ApiError, ErrorCode, Request, TopicId};

use crate::api::alter_client_quotas;

/// A request that only the active controller can answer.
pub trait Forwarded: Request {
    /// Whether it must not be answered as done while this node still goes by the earlier state.
    const CHANGES_ACCESS: bool = false;

    /// Zero or less if the client named no limit.
    fn timeout_ms(&self) -> i32 {
        0
    }

    fn refuse(&self, error: &ApiError) -> Self::Response;

    /// Enough of a response's codes to show a failure of the whole request.
    fn error_codes(response: &Self::Response) -> impl Iterator<Item = ErrorCode>;
}

/// For responses that have one error for the whole request.
macro_rules! refused_at_the_top {
    ($($request:ident $(within $timeout:ident)? => $response:ident,)*) => {$(
        impl Forwarded for $request {
            $(fn timeout_ms(&self) -> i32 {
                self.$timeout
            })?

            fn refuse(&self, error: &ApiError) -> $response {
                let error_message = Some(error.message.clone());
                $response { error_code: error.code, error_message, ..Default::default() }
            }

            fn error_codes(response: &$response) -> impl Iterator<Item = ErrorCode> {
                [response.error_code].into_iter()
            }
        }
    )*};
}

refused_at_the_top! {
    AddRaftVoterRequest within timeout_ms => AddRaftVoterResponse,
    AlterPartitionReassignmentsRequest within timeout_ms => AlterPartitionReassignmentsResponse,
    DescribeQuorumRequest => DescribeQuorumResponse,
    ListPartitionReassignmentsRequest within timeout_ms => ListPartitionReassignmentsResponse,
    RemoveRaftVoterRequest => RemoveRaftVoterResponse,
    UnregisterBrokerRequest => UnregisterBrokerResponse,
    UnregisterControllerRequest => UnregisterControllerResponse,
    UpdateFeaturesRequest within timeout_ms => UpdateFeaturesResponse,
}

impl Forwarded for CreateTopicsRequest {
    fn timeout_ms(&self) -> i32 {
        self.timeout_ms
    }

    fn refuse(&self, error: &ApiError) -> CreateTopicsResponse {
        let topics = self.topics.iter().map(|topic| CreatableTopicResult {
            name: topic.name.clone(),
            error_code: error.code,
            error_message: Some(error.message.clone()),
            ..Default::default()
        });
        CreateTopicsResponse { topics: topics.collect(), throttle_time_ms: 0 }
    }

    fn error_codes(response: &CreateTopicsResponse) -> impl Iterator<Item = ErrorCode> {
        response.topics.iter().map(|topic| topic.error_code)
    }
}

impl Forwarded for CreatePartitionsRequest {
    fn timeout_ms(&self) -> i32 {
        self.timeout_ms
    }

    fn refuse(&self, error: &ApiError) -> CreatePartitionsResponse {
        let names = self.topics.iter().map(|topic| topic.name.clone());
        let results = names.map(|name| CreatePartitionsTopicResult {
            name,
            error_code: error.code,
            error_message: Some(error.message.clone()),
        });
        CreatePartitionsResponse { results: results.collect(), throttle_time_ms: 0 }
    }

    fn error_codes(response: &CreatePartitionsResponse) -> impl Iterator<Item = ErrorCode> {
        response.results.iter().map(|topic| topic.error_code)
    }
}

impl Forwarded for DeleteTopicsRequest {
    fn timeout_ms(&self) -> i32 {
        self.timeout_ms
    }

    fn refuse(&self, error: &ApiError) -> DeleteTopicsResponse {
        let by_name = self.topic_names.iter().map(|name| (Some(name.clone()), TopicId::ZERO));
        let topics = self.topics.iter().map(|topic| (topic.name.clone(), topic.topic_id)).chain(by_name);
        let responses = topics.map(|(name, topic_id)| DeletableTopicResult {
            name,
            topic_id,
            error_code: error.code,
            error_message: Some(error.message.clone()),
        });
        DeleteTopicsResponse { responses: responses.collect(), throttle_time_ms: 0 }
    }

    fn error_codes(response: &DeleteTopicsResponse) -> impl Iterator<Item = ErrorCode> {
        response.responses.iter().map(|topic| topic.error_code)
    }
}

impl Forwarded for AlterConfigsRequest {
    fn refuse(&self, error: &ApiError) -> AlterConfigsResponse {
        let responses = self.resources.iter().map(|resource| AlterConfigsResourceResponse {
            resource_type: resource.resource_type,
            resource_name: resource.resource_name.clone(),
            error_code: error.code,
            error_message: Some(error.message.clone()),
        });
        AlterConfigsResponse { responses: responses.collect(), throttle_time_ms: 0 }
    }

    fn error_codes(response: &AlterConfigsResponse) -> impl Iterator<Item = ErrorCode> {
        response.responses.iter().map(|resource| resource.error_code)
    }
}

impl Forwarded for IncrementalAlterConfigsRequest {
    fn refuse(&self, error: &ApiError) -> IncrementalAlterConfigsResponse {
        use incremental_alter_configs_response::AlterConfigsResourceResponse;
        let responses = self.resources.iter().map(|resource| AlterConfigsResourceResponse {
            resource_type: resource.resource_type,
            resource_name: resource.resource_name.clone(),
            error_code: error.code,
            error_message: Some(error.message.clone()),
        });
        IncrementalAlterConfigsResponse { responses: responses.collect(), throttle_time_ms: 0 }
    }

    fn error_codes(response: &IncrementalAlterConfigsResponse) -> impl Iterator<Item = ErrorCode> {
        response.responses.iter().map(|resource| resource.error_code)
    }
}

impl Forwarded for ElectLeadersRequest {
    fn timeout_ms(&self) -> i32 {
        self.timeout_ms
    }

    /// Each partition repeats the error, because only they have room for a message.
    fn refuse(&self, error: &ApiError) -> ElectLeadersResponse {
        let results = self.topic_partitions.iter().flatten().map(|asked| {
            let partitions = asked.partitions.iter().map(|&partition_id| PartitionResult {
                partition_id,
                error_code: error.code,
                error_message: Some(error.message.clone()),
            });
            ReplicaElectionResult { topic: asked.topic.clone(), partition_result: partitions.collect() }
        });
        ElectLeadersResponse {
            error_code: error.code,
            replica_election_results: results.collect(),
            throttle_time_ms: 0,
        }
    }

    fn error_codes(response: &ElectLeadersResponse) -> impl Iterator<Item = ErrorCode> {
        let partitions = response.replica_election_results.iter().flat_map(|topic| &topic.partition_result);
        partitions.map(|partition| partition.error_code).chain([response.error_code])
    }
}

impl Forwarded for CreateAclsRequest {
    const CHANGES_ACCESS: bool = true;

    fn refuse(&self, error: &ApiError) -> CreateAclsResponse {
        let result = AclCreationResult { error_code: error.code, error_message: Some(error.message.clone()) };
        CreateAclsResponse { results: vec![result; self.creations.len()], throttle_time_ms: 0 }
    }

    fn error_codes(response: &CreateAclsResponse) -> impl Iterator<Item = ErrorCode> {
        response.results.iter().map(|acl| acl.error_code)
    }
}

impl Forwarded for DeleteAclsRequest {
    const CHANGES_ACCESS: bool = true;

    fn refuse(&self, error: &ApiError) -> DeleteAclsResponse {
        let result = DeleteAclsFilterResult {
            error_code: error.code,
            error_message: Some(error.message.clone()),
            matching_acls: Vec::new(),
        };
        DeleteAclsResponse { filter_results: vec![result; self.filters.len()], throttle_time_ms: 0 }
    }

    fn error_codes(response: &DeleteAclsResponse) -> impl Iterator<Item = ErrorCode> {
        response.filter_results.iter().map(|filter| filter.error_code)
    }
}

impl Forwarded for AlterUserScramCredentialsRequest {
    const CHANGES_ACCESS: bool = true;

    fn refuse(&self, error: &ApiError) -> AlterUserScramCredentialsResponse {
        let names = self.deletions.iter().map(|it| &it.name).chain(self.upsertions.iter().map(|it| &it.name));
        let results = BTreeSet::from_iter(names).into_iter().map(|user| AlterUserScramCredentialsResult {
            user: user.clone(),
            error_code: error.code,
            error_message: Some(error.message.clone()),
        });
        AlterUserScramCredentialsResponse { results: results.collect(), throttle_time_ms: 0 }
    }

    fn error_codes(response: &AlterUserScramCredentialsResponse) -> impl Iterator<Item = ErrorCode> {
        response.results.iter().map(|user| user.error_code)
    }
}

impl Forwarded for AlterClientQuotasRequest {
    fn refuse(&self, error: &ApiError) -> AlterClientQuotasResponse {
        let refusal = Err(error.clone());
        let entries = self.entries.iter().map(|entry| alter_client_quotas::result(entry, &refusal));
        AlterClientQuotasResponse { entries: entries.collect(), throttle_time_ms: 0 }
    }

    fn error_codes(response: &AlterClientQuotasResponse) -> impl Iterator<Item = ErrorCode> {
        response.entries.iter().map(|entity| entity.error_code)
    }
}
