// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    begin_quorum_epoch_request::BeginQuorumEpochRequest [0..=1, flexible 1..]
    BeginQuorumEpochRequest {
        cluster_id: Option<String> [0.., null 0..]
        voter_id: i32 [1.., default -1]
        topics: Vec<TopicData> [0..]
        leader_endpoints: Vec<LeaderEndpoint> [1..]
    }
    TopicData {
        topic_name: String [0..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition_index: i32 [0..]
        voter_directory_id: Uuid [1..]
        leader_id: i32 [0..]
        leader_epoch: i32 [0..]
    }
    LeaderEndpoint {
        name: String [1..]
        host: String [1..]
        port: u16 [1..]
    }
}

message! {
    begin_quorum_epoch_response::BeginQuorumEpochResponse [0..=1, flexible 1..]
    BeginQuorumEpochResponse {
        error_code: ErrorCode [0..]
        topics: Vec<TopicData> [0..]
    } + tagged {
        0 => node_endpoints: Vec<NodeEndpoint> [1..]
    }
    TopicData {
        topic_name: String [0..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition_index: i32 [0..]
        error_code: ErrorCode [0..]
        leader_id: i32 [0..]
        leader_epoch: i32 [0..]
    }
    NodeEndpoint {
        node_id: i32 [1..]
        host: String [1..]
        port: u16 [1..]
    }
}
