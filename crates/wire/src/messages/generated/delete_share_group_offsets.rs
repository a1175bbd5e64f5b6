// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    delete_share_group_offsets_request::DeleteShareGroupOffsetsRequest [0..=0, flexible 0..]
    DeleteShareGroupOffsetsRequest {
        group_id: String [0..]
        topics: Vec<DeleteShareGroupOffsetsRequestTopic> [0..]
    }
    DeleteShareGroupOffsetsRequestTopic {
        topic_name: String [0..]
    }
}

message! {
    delete_share_group_offsets_response::DeleteShareGroupOffsetsResponse [0..=0, flexible 0..]
    DeleteShareGroupOffsetsResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        responses: Vec<DeleteShareGroupOffsetsResponseTopic> [0..]
    }
    DeleteShareGroupOffsetsResponseTopic {
        topic_name: String [0..]
        topic_id: Uuid [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
