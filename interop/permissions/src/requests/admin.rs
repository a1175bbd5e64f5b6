//! Requests that describe or change topics, settings, users and nodes.

use kasen_wire::Uuid;
use kasen_wire::access::{ANY, Operation, PatternType, Permission, ResourceType, ScramMechanism};
use kasen_wire::messages::*;

use super::{Scene, TIMEOUT_MS};

/// A node that is not in the cluster.
pub const STRANGER: i32 = 99;

/// What has settings.
#[derive(Clone, Copy)]
pub enum Owner {
    Topic = 2,
    /// The defaults of all brokers.
    Cluster = 4,
    Group = 32,
}

impl Owner {
    /// Its name, and a key with a value that no earlier scene has used.
    fn setting(self, scene: &Scene) -> (String, String, Option<String>) {
        let (name, key) = match self {
            Owner::Topic => (&*scene.topic, "max.message.bytes"),
            Owner::Cluster => ("", "message.max.bytes"),
            Owner::Group => (&*scene.group, "consumer.session.timeout.ms"),
        };
        (name.into(), key.into(), Some((50_000 + scene.number).to_string()))
    }
}

pub fn create_topic(scene: &Scene) -> CreateTopicsRequest {
    use create_topics_request::*;
    let name = scene.topic.clone();
    let topic = CreatableTopic { name, num_partitions: 1, replication_factor: 1, ..Default::default() };
    CreateTopicsRequest { topics: vec![topic], ..Default::default() }
}

pub fn delete_topic(scene: &Scene) -> DeleteTopicsRequest {
    let topic =
        delete_topics_request::DeleteTopicState { name: Some(scene.topic.clone()), topic_id: Uuid::ZERO };
    DeleteTopicsRequest {
        topics: vec![topic],
        topic_names: vec![scene.topic.clone()],
        timeout_ms: TIMEOUT_MS,
    }
}

pub fn delete_topic_by_id(scene: &Scene) -> DeleteTopicsRequest {
    let topic = delete_topics_request::DeleteTopicState { name: None, topic_id: scene.topic_id };
    DeleteTopicsRequest { topics: vec![topic], ..delete_topic(scene) }
}

pub fn grow_topic(scene: &Scene) -> CreatePartitionsRequest {
    let name = scene.topic.clone();
    let topic = create_partitions_request::CreatePartitionsTopic { name, count: 2, assignments: None };
    CreatePartitionsRequest { topics: vec![topic], timeout_ms: TIMEOUT_MS, validate_only: false }
}

pub fn describe_setting(owner: Owner) -> impl Fn(&Scene) -> DescribeConfigsRequest {
    use describe_configs_request::*;
    move |scene| {
        let (resource_name, key, _) = owner.setting(scene);
        let configuration_keys = Some(vec![key]);
        let resource =
            DescribeConfigsResource { resource_type: owner as i8, resource_name, configuration_keys };
        DescribeConfigsRequest { resources: vec![resource], ..Default::default() }
    }
}

pub fn replace_settings(owner: Owner) -> impl Fn(&Scene) -> AlterConfigsRequest {
    use alter_configs_request::*;
    move |scene| {
        let (resource_name, name, value) = owner.setting(scene);
        let mut configs = vec![AlterableConfig { name, value }];
        if let Owner::Cluster = owner {
            // Kafka does not let this default go.
            configs.push(AlterableConfig { name: "min.insync.replicas".into(), value: Some("1".into()) });
        }
        let resource = AlterConfigsResource { resource_type: owner as i8, resource_name, configs };
        AlterConfigsRequest { resources: vec![resource], validate_only: false }
    }
}

pub fn change_setting(owner: Owner) -> impl Fn(&Scene) -> IncrementalAlterConfigsRequest {
    use incremental_alter_configs_request::*;
    move |scene| {
        let (resource_name, name, value) = owner.setting(scene);
        let configs = vec![AlterableConfig { name, value, config_operation: 0 }];
        let resource = AlterConfigsResource { resource_type: owner as i8, resource_name, configs };
        IncrementalAlterConfigsRequest { resources: vec![resource], validate_only: false }
    }
}

pub fn move_to_directory(scene: &Scene) -> AlterReplicaLogDirsRequest {
    use alter_replica_log_dirs_request::*;
    let topics = vec![AlterReplicaLogDirTopic { name: scene.topic.clone(), partitions: vec![0] }];
    AlterReplicaLogDirsRequest {
        dirs: vec![AlterReplicaLogDir { path: "/not-a-log-directory".into(), topics }],
    }
}

pub fn elect_leader(scene: &Scene) -> ElectLeadersRequest {
    let topic = elect_leaders_request::TopicPartitions { topic: scene.topic.clone(), partitions: vec![0] };
    ElectLeadersRequest { topic_partitions: Some(vec![topic]), ..Default::default() }
}

/// To the scene's node.
pub fn reassign(scene: &Scene) -> AlterPartitionReassignmentsRequest {
    use alter_partition_reassignments_request::*;
    let partitions = vec![ReassignablePartition { partition_index: 0, replicas: Some(vec![scene.node]) }];
    let topics = vec![ReassignableTopic { name: scene.topic.clone(), partitions }];
    AlterPartitionReassignmentsRequest { topics, ..Default::default() }
}

pub fn describe_quorum(_: &Scene) -> DescribeQuorumRequest {
    let (topic_name, partitions) = ("__cluster_metadata".into(), vec![Default::default()]);
    DescribeQuorumRequest { topics: vec![describe_quorum_request::TopicData { topic_name, partitions }] }
}

pub fn set_group_version(level: i16) -> UpdateFeaturesRequest {
    let update = update_features_request::FeatureUpdateKey {
        feature: "group.version".into(),
        max_version_level: level,
        allow_downgrade: level == 0,
        upgrade_type: if level == 0 { 2 } else { 1 },
    };
    UpdateFeaturesRequest { feature_updates: vec![update], ..Default::default() }
}

pub fn create_acl(scene: &Scene) -> CreateAclsRequest {
    let acl = create_acls_request::AclCreation {
        resource_type: ResourceType::Group.code(),
        resource_name: scene.group.clone(),
        resource_pattern_type: PatternType::Literal.code(),
        principal: format!("User:{}", scene.subject),
        host: "*".into(),
        operation: Operation::Read.code(),
        permission_type: Permission::Allow.code(),
    };
    CreateAclsRequest { creations: vec![acl] }
}

pub fn all_acls() -> DescribeAclsRequest {
    DescribeAclsRequest {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: None,
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    }
}

pub fn describe_acl(scene: &Scene) -> DescribeAclsRequest {
    DescribeAclsRequest { principal_filter: Some(format!("User:{}", scene.subject)), ..all_acls() }
}

/// All of the subject's.
pub fn delete_acls(scene: &Scene) -> DeleteAclsRequest {
    let filter = delete_acls_request::DeleteAclsFilter {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: describe_acl(scene).principal_filter,
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    };
    DeleteAclsRequest { filters: vec![filter] }
}

pub fn set_quota(scene: &Scene) -> AlterClientQuotasRequest {
    use alter_client_quotas_request::*;
    let entity = vec![EntityData { entity_type: "user".into(), entity_name: Some(scene.subject.clone()) }];
    let ops = vec![OpData { key: "producer_byte_rate".into(), value: 1000.0, remove: false }];
    AlterClientQuotasRequest { entries: vec![EntryData { entity, ops }], validate_only: false }
}

pub fn describe_quota(scene: &Scene) -> DescribeClientQuotasRequest {
    use describe_client_quotas_request::*;
    let user =
        ComponentData { entity_type: "user".into(), match_type: 0, r#match: Some(scene.subject.clone()) };
    DescribeClientQuotasRequest { components: vec![user], strict: true }
}

pub fn set_password(scene: &Scene) -> AlterUserScramCredentialsRequest {
    let upsertion = alter_user_scram_credentials_request::ScramCredentialUpsertion {
        name: scene.subject.clone(),
        mechanism: ScramMechanism::Sha256.code(),
        iterations: 4096,
        salt: vec![1; 16].into(),
        salted_password: vec![2; 32].into(),
    };
    AlterUserScramCredentialsRequest { upsertions: vec![upsertion], deletions: Vec::new() }
}

pub fn describe_users(_: &Scene) -> DescribeUserScramCredentialsRequest {
    // Null means all too, but Kafka never answers a caller that it denies.
    DescribeUserScramCredentialsRequest { users: Some(Vec::new()) }
}
