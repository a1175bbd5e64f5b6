// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    init_producer_id_request::InitProducerIdRequest [0..=5, flexible 2..]
    InitProducerIdRequest {
        transactional_id: Option<String> [0.., null 0.., default Some(Default::default())]
        transaction_timeout_ms: i32 [0..]
        producer_id: i64 [3.., default -1]
        producer_epoch: i16 [3.., default -1]
        enable2_pc: bool [6..]
        keep_prepared_txn: bool [6..]
    }
}

message! {
    init_producer_id_response::InitProducerIdResponse [0..=5, flexible 2..]
    InitProducerIdResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        producer_id: i64 [0.., default -1]
        producer_epoch: i16 [0..]
        ongoing_txn_producer_id: i64 [6.., default -1]
        ongoing_txn_producer_epoch: i16 [6.., default -1]
    }
}
