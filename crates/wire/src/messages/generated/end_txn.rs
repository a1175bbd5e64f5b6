// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    end_txn_request::EndTxnRequest [0..=5, flexible 3..]
    EndTxnRequest {
        transactional_id: String [0..]
        producer_id: i64 [0..]
        producer_epoch: i16 [0..]
        committed: bool [0..]
    }
}

message! {
    end_txn_response::EndTxnResponse [0..=5, flexible 3..]
    EndTxnResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        producer_id: i64 [5.., default -1]
        producer_epoch: i16 [5.., default -1]
    }
}
