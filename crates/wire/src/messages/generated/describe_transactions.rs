// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    describe_transactions_request::DescribeTransactionsRequest [0..=0, flexible 0..]
    DescribeTransactionsRequest {
        transactional_ids: Vec<String> [0..]
    }
}

message! {
    describe_transactions_response::DescribeTransactionsResponse [0..=0, flexible 0..]
    DescribeTransactionsResponse {
        throttle_time_ms: i32 [0..]
        transaction_states: Vec<TransactionState> [0..]
    }
    TransactionState {
        error_code: ErrorCode [0..]
        transactional_id: String [0..]
        transaction_state: String [0..]
        transaction_timeout_ms: i32 [0..]
        transaction_start_time_ms: i64 [0..]
        producer_id: i64 [0..]
        producer_epoch: i16 [0..]
        topics: Vec<TopicData> [0..]
    }
    TopicData {
        topic: String [0..]
        partitions: Vec<i32> [0..]
    }
}
