// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    list_transactions_request::ListTransactionsRequest [0..=2, flexible 0..]
    ListTransactionsRequest {
        state_filters: Vec<String> [0..]
        producer_id_filters: Vec<i64> [0..]
        duration_filter: i64 [1.., default -1]
        transactional_id_pattern: Option<String> [2.., null 2..]
    }
}

message! {
    list_transactions_response::ListTransactionsResponse [0..=2, flexible 0..]
    ListTransactionsResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        unknown_state_filters: Vec<String> [0..]
        transaction_states: Vec<TransactionState> [0..]
    }
    TransactionState {
        transactional_id: String [0..]
        producer_id: i64 [0..]
        transaction_state: String [0..]
    }
}
