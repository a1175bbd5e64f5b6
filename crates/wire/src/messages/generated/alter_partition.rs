// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    alter_partition_request::AlterPartitionRequest [2..=3, flexible 0..]
    AlterPartitionRequest {
        broker_id: i32 [0..]
        broker_epoch: i64 [0.., default -1]
        topics: Vec<TopicData> [0..]
    }
    TopicData {
        topic_id: Uuid [2..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition_index: i32 [0..]
        leader_epoch: i32 [0..]
        new_isr: Vec<i32> [0..=2]
        new_isr_with_epochs: Vec<BrokerState> [3..]
        leader_recovery_state: i8 [1..]
        partition_epoch: i32 [0..]
    }
    BrokerState {
        broker_id: i32 [3..]
        broker_epoch: i64 [3.., default -1]
    }
}

message! {
    alter_partition_response::AlterPartitionResponse [2..=3, flexible 0..]
    AlterPartitionResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        topics: Vec<TopicData> [0..]
    }
    TopicData {
        topic_id: Uuid [2..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition_index: i32 [0..]
        error_code: ErrorCode [0..]
        leader_id: i32 [0..]
        leader_epoch: i32 [0..]
        isr: Vec<i32> [0..]
        leader_recovery_state: i8 [1..]
        partition_epoch: i32 [0..]
    }
}
