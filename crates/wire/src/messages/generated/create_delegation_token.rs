// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    create_delegation_token_request::CreateDelegationTokenRequest [1..=3, flexible 2..]
    CreateDelegationTokenRequest {
        owner_principal_type: Option<String> [3.., null 3.., default Some(Default::default())]
        owner_principal_name: Option<String> [3.., null 3.., default Some(Default::default())]
        renewers: Vec<CreatableRenewers> [0..]
        max_lifetime_ms: i64 [0..]
    }
    CreatableRenewers {
        principal_type: String [0..]
        principal_name: String [0..]
    }
}

message! {
    create_delegation_token_response::CreateDelegationTokenResponse [1..=3, flexible 2..]
    CreateDelegationTokenResponse {
        error_code: ErrorCode [0..]
        principal_type: String [0..]
        principal_name: String [0..]
        token_requester_principal_type: String [3..]
        token_requester_principal_name: String [3..]
        issue_timestamp_ms: i64 [0..]
        expiry_timestamp_ms: i64 [0..]
        max_timestamp_ms: i64 [0..]
        token_id: String [0..]
        hmac: Bytes [0..]
        throttle_time_ms: i32 [0..]
    }
}
