// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    fetch_request::FetchRequest [4..=18, flexible 12..]
    FetchRequest {
        replica_id: i32 [0..=14, default -1]
        max_wait_ms: i32 [0..]
        min_bytes: i32 [0..]
        max_bytes: i32 [3.., default 0x7fffffff]
        isolation_level: i8 [4..]
        session_id: i32 [7..]
        session_epoch: i32 [7.., default -1]
        topics: Vec<FetchTopic> [0..]
        forgotten_topics_data: Vec<ForgottenTopic> [7..]
        rack_id: String [11..]
    } + tagged {
        0 => cluster_id: Option<String> [12.., null 12..]
        1 => replica_state: ReplicaState [15..]
    }
    ReplicaState {
        replica_id: i32 [15.., default -1]
        replica_epoch: i64 [15.., default -1]
    }
    FetchTopic {
        topic: String [0..=12]
        topic_id: Uuid [13..]
        partitions: Vec<FetchPartition> [0..]
    }
    FetchPartition {
        partition: i32 [0..]
        current_leader_epoch: i32 [9.., default -1]
        fetch_offset: i64 [0..]
        last_fetched_epoch: i32 [12.., default -1]
        log_start_offset: i64 [5.., default -1]
        partition_max_bytes: i32 [0..]
    } + tagged {
        0 => replica_directory_id: Uuid [17..]
        1 => high_watermark: i64 [18.., default 9223372036854775807]
        10000 => cleaned_offset: i64 [18..]
        10001 => horizon_offset: i64 [18..]
        10002 => tier_course: i64 [18..]
        10003 => offloaded_offset: i64 [18..]
    }
    ForgottenTopic {
        topic: String [7..=12]
        topic_id: Uuid [13..]
        partitions: Vec<i32> [7..]
    }
}

message! {
    fetch_response::FetchResponse [4..=18, flexible 12..]
    FetchResponse {
        throttle_time_ms: i32 [1..]
        error_code: ErrorCode [7..]
        session_id: i32 [7..]
        responses: Vec<FetchableTopicResponse> [0..]
    } + tagged {
        0 => node_endpoints: Vec<NodeEndpoint> [16..]
    }
    FetchableTopicResponse {
        topic: String [0..=12]
        topic_id: Uuid [13..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition_index: i32 [0..]
        error_code: ErrorCode [0..]
        high_watermark: i64 [0..]
        last_stable_offset: i64 [4.., default -1]
        log_start_offset: i64 [5.., default -1]
        aborted_transactions: Option<Vec<AbortedTransaction>> [4.., null 4.., default Some(Default::default())]
        preferred_read_replica: i32 [11.., default -1]
        records: Option<Records> [0.., null 0..]
    } + tagged {
        0 => diverging_epoch: EpochEndOffset [12..]
        1 => current_leader: LeaderIdAndEpoch [12..]
        2 => snapshot_id: SnapshotId [12..]
        10000 => cleaned_offset: i64 [18..]
        10001 => horizon_offset: i64 [18..]
        10002 => purged_offset: i64 [18..]
        10003 => awaited_offset: i64 [18..]
        10004 => local_start_offset: i64 [18..]
    }
    EpochEndOffset {
        epoch: i32 [12.., default -1]
        end_offset: i64 [12.., default -1]
    }
    LeaderIdAndEpoch {
        leader_id: i32 [12.., default -1]
        leader_epoch: i32 [12.., default -1]
    }
    SnapshotId {
        end_offset: i64 [0.., default -1]
        epoch: i32 [0.., default -1]
    }
    AbortedTransaction {
        producer_id: i64 [4..]
        first_offset: i64 [4..]
    }
    NodeEndpoint {
        node_id: i32 [16..]
        host: String [16..]
        port: i32 [16..]
        rack: Option<String> [16.., null 16..]
    }
}
