// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    add_offsets_to_txn_request::AddOffsetsToTxnRequest [0..=4, flexible 3..]
    AddOffsetsToTxnRequest {
        transactional_id: String [0..]
        producer_id: i64 [0..]
        producer_epoch: i16 [0..]
        group_id: String [0..]
    }
}

message! {
    add_offsets_to_txn_response::AddOffsetsToTxnResponse [0..=4, flexible 3..]
    AddOffsetsToTxnResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
    }
}
