// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    end_quorum_epoch_request::EndQuorumEpochRequest [0..=1, flexible 1..]
    EndQuorumEpochRequest {
        cluster_id: Option<String> [0.., null 0..]
        topics: Vec<TopicData> [0..]
        leader_endpoints: Vec<LeaderEndpoint> [1..]
    }
    TopicData {
        topic_name: String [0..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition_index: i32 [0..]
        leader_id: i32 [0..]
        leader_epoch: i32 [0..]
        preferred_successors: Vec<i32> [0..=0]
        preferred_candidates: Vec<ReplicaInfo> [1..]
    }
    ReplicaInfo {
        candidate_id: i32 [1..]
        candidate_directory_id: Uuid [1..]
    }
    LeaderEndpoint {
        name: String [1..]
        host: String [1..]
        port: u16 [1..]
    }
}

message! {
    end_quorum_epoch_response::EndQuorumEpochResponse [0..=1, flexible 1..]
    EndQuorumEpochResponse {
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
