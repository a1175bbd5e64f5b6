// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    describe_cluster_request::DescribeClusterRequest [0..=2, flexible 0..]
    DescribeClusterRequest {
        include_cluster_authorized_operations: bool [0..]
        endpoint_type: i8 [1.., default 1]
        include_fenced_brokers: bool [2..]
    }
}

message! {
    describe_cluster_response::DescribeClusterResponse [0..=2, flexible 0..]
    DescribeClusterResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        endpoint_type: i8 [1.., default 1]
        cluster_id: String [0..]
        controller_id: i32 [0.., default -1]
        brokers: Vec<DescribeClusterBroker> [0..]
        cluster_authorized_operations: i32 [0.., default -2147483648]
    }
    DescribeClusterBroker {
        broker_id: i32 [0..]
        host: String [0..]
        port: i32 [0..]
        rack: Option<String> [0.., null 0..]
        is_fenced: bool [2..]
    }
}
