// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    write_share_group_state_request::WriteShareGroupStateRequest [0..=1, flexible 0..]
    WriteShareGroupStateRequest {
        group_id: String [0..]
        topics: Vec<WriteStateData> [0..]
    }
    WriteStateData {
        topic_id: Uuid [0..]
        partitions: Vec<PartitionData> [0..]
    }
    PartitionData {
        partition: i32 [0..]
        state_epoch: i32 [0..]
        leader_epoch: i32 [0..]
        start_offset: i64 [0..]
        delivery_complete_count: i32 [1.., default -1]
        state_batches: Vec<StateBatch> [0..]
    }
    StateBatch {
        first_offset: i64 [0..]
        last_offset: i64 [0..]
        delivery_state: i8 [0..]
        delivery_count: i16 [0..]
    }
}

message! {
    write_share_group_state_response::WriteShareGroupStateResponse [0..=1, flexible 0..]
    WriteShareGroupStateResponse {
        results: Vec<WriteStateResult> [0..]
    }
    WriteStateResult {
        topic_id: Uuid [0..]
        partitions: Vec<PartitionResult> [0..]
    }
    PartitionResult {
        partition: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
