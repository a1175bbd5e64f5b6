// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    allocate_producer_ids_request::AllocateProducerIdsRequest [0..=0, flexible 0..]
    AllocateProducerIdsRequest {
        broker_id: i32 [0..]
        broker_epoch: i64 [0.., default -1]
    }
}

message! {
    allocate_producer_ids_response::AllocateProducerIdsResponse [0..=0, flexible 0..]
    AllocateProducerIdsResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        producer_id_start: i64 [0..]
        producer_id_len: i32 [0..]
    }
}
