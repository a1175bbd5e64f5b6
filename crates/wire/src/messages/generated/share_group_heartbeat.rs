// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    share_group_heartbeat_request::ShareGroupHeartbeatRequest [1..=1, flexible 0..]
    ShareGroupHeartbeatRequest {
        group_id: String [0..]
        member_id: String [0..]
        member_epoch: i32 [0..]
        rack_id: Option<String> [0.., null 0..]
        subscribed_topic_names: Option<Vec<String>> [0.., null 0..]
    }
}

message! {
    share_group_heartbeat_response::ShareGroupHeartbeatResponse [1..=1, flexible 0..]
    ShareGroupHeartbeatResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        member_id: Option<String> [0.., null 0..]
        member_epoch: i32 [0..]
        heartbeat_interval_ms: i32 [0..]
        assignment: Option<Assignment> [0.., null 0..]
    }
    Assignment {
        topic_partitions: Vec<TopicPartitions> [0..]
    }
    TopicPartitions {
        topic_id: Uuid [0..]
        partitions: Vec<i32> [0..]
    }
}
