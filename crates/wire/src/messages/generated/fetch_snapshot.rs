// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    fetch_snapshot_request::FetchSnapshotRequest [0..=1, flexible 0..]
    FetchSnapshotRequest {
        replica_id: i32 [0.., default -1]
        max_bytes: i32 [0.., default 0x7fffffff]
        topics: Vec<TopicSnapshot> [0..]
    } + tagged {
        0 => cluster_id: Option<String> [0.., null 0..]
    }
    TopicSnapshot {
        name: String [0..]
        partitions: Vec<PartitionSnapshot> [0..]
    }
    PartitionSnapshot {
        partition: i32 [0..]
        current_leader_epoch: i32 [0..]
        snapshot_id: SnapshotId [0..]
        position: i64 [0..]
    } + tagged {
        0 => replica_directory_id: Uuid [1..]
    }
    SnapshotId {
        end_offset: i64 [0..]
        epoch: i32 [0..]
    }
}

message! {
    fetch_snapshot_response::FetchSnapshotResponse [0..=1, flexible 0..]
    FetchSnapshotResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        topics: Vec<TopicSnapshot> [0..]
    } + tagged {
        0 => node_endpoints: Vec<NodeEndpoint> [1..]
    }
    TopicSnapshot {
        name: String [0..]
        partitions: Vec<PartitionSnapshot> [0..]
    }
    PartitionSnapshot {
        index: i32 [0..]
        error_code: ErrorCode [0..]
        snapshot_id: SnapshotId [0..]
        size: i64 [0..]
        position: i64 [0..]
        unaligned_records: Option<Records> [0..]
    } + tagged {
        0 => current_leader: LeaderIdAndEpoch [0..]
    }
    SnapshotId {
        end_offset: i64 [0..]
        epoch: i32 [0..]
    }
    LeaderIdAndEpoch {
        leader_id: i32 [0..]
        leader_epoch: i32 [0..]
    }
    NodeEndpoint {
        node_id: i32 [1..]
        host: String [1..]
        port: u16 [1..]
    }
}
