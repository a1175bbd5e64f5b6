// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    streams_group_describe_request::StreamsGroupDescribeRequest [0..=1, flexible 0..]
    StreamsGroupDescribeRequest {
        group_ids: Vec<String> [0..]
        include_authorized_operations: bool [0..]
        include_topology_description: bool [1..]
    }
}

message! {
    streams_group_describe_response::StreamsGroupDescribeResponse [0..=1, flexible 0..]
    StreamsGroupDescribeResponse {
        throttle_time_ms: i32 [0..]
        groups: Vec<DescribedGroup> [0..]
    }
    DescribedGroup {
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        group_id: String [0..]
        group_state: String [0..]
        group_epoch: i32 [0..]
        assignment_epoch: i32 [0..]
        topology: Option<Topology> [0.., null 0..]
        members: Vec<Member> [0..]
        authorized_operations: i32 [0.., default -2147483648]
        topology_description: Option<TopologyDescription> [1.., null 1..]
        topology_description_status: i8 [1..]
        assignor_name: Option<String> [1.., null 1..]
    }
    Topology {
        epoch: i32 [0..]
        subtopologies: Option<Vec<Subtopology>> [0.., null 0..]
    }
    Subtopology {
        subtopology_id: String [0..]
        source_topics: Vec<String> [0..]
        repartition_sink_topics: Vec<String> [0..]
        state_changelog_topics: Vec<TopicInfo> [0..]
        repartition_source_topics: Vec<TopicInfo> [0..]
    }
    Member {
        member_id: String [0..]
        member_epoch: i32 [0..]
        instance_id: Option<String> [0.., null 0..]
        rack_id: Option<String> [0.., null 0..]
        client_id: String [0..]
        client_host: String [0..]
        topology_epoch: i32 [0..]
        process_id: String [0..]
        user_endpoint: Option<Endpoint> [0.., null 0..]
        client_tags: Vec<KeyValue> [0..]
        task_offsets: Vec<TaskOffset> [0..]
        task_end_offsets: Vec<TaskOffset> [0..]
        assignment: Assignment [0..]
        target_assignment: Assignment [0..]
        is_classic: bool [0..]
    }
    Endpoint {
        host: String [0..]
        port: u16 [0..]
    }
    TaskOffset {
        subtopology_id: String [0..]
        partition: i32 [0..]
        offset: i64 [0..]
    }
    Assignment {
        active_tasks: Vec<TaskIds> [0..]
        standby_tasks: Vec<TaskIds> [0..]
        warmup_tasks: Vec<TaskIds> [0..]
    }
    TaskIds {
        subtopology_id: String [0..]
        partitions: Vec<i32> [0..]
    }
    KeyValue {
        key: String [0..]
        value: String [0..]
    }
    TopicInfo {
        name: String [0..]
        partitions: i32 [0..]
        replication_factor: i16 [0..]
        topic_configs: Vec<KeyValue> [0..]
    }
    TopologyDescription {
        subtopologies: Vec<TopologyDescriptionSubtopology> [1..]
        global_stores: Vec<TopologyDescriptionGlobalStore> [1..]
    }
    TopologyDescriptionSubtopology {
        subtopology_id: String [1..]
        nodes: Vec<TopologyDescriptionNode> [1..]
    }
    TopologyDescriptionNode {
        name: String [1..]
        node_type: i8 [1..]
        source_topics: Vec<String> [1..]
        sink_topic: Option<String> [1.., null 1..]
        stores: Vec<String> [1..]
        successors: Vec<String> [1..]
    }
    TopologyDescriptionGlobalStore {
        source: TopologyDescriptionNode [1..]
        processor: TopologyDescriptionNode [1..]
    }
}
