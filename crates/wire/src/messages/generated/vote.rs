// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    vote_request::VoteRequest [0..=2, flexible 0..]
    VoteRequest {
        cluster_id: Option<String> [0.., null 0..]
        voter_id: i32 [1.., default -1]
        topics: Vec<TopicData> [0..]
    }
    TopicData {
        topic_name: String [0..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition_index: i32 [0..]
        replica_epoch: i32 [0..]
        replica_id: i32 [0..]
        replica_directory_id: Uuid [1..]
        voter_directory_id: Uuid [1..]
        last_offset_epoch: i32 [0..]
        last_offset: i64 [0..]
        pre_vote: bool [2..]
    }
}

message! {
    vote_response::VoteResponse [0..=2, flexible 0..]
    VoteResponse {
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
        vote_granted: bool [0..]
    }
    NodeEndpoint {
        node_id: i32 [1..]
        host: String [1..]
        port: u16 [1..]
    }
}
