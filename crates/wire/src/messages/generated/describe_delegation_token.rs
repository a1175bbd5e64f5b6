// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    describe_delegation_token_request::DescribeDelegationTokenRequest [1..=3, flexible 2..]
    DescribeDelegationTokenRequest {
        owners: Option<Vec<DescribeDelegationTokenOwner>> [0.., null 0.., default Some(Default::default())]
    }
    DescribeDelegationTokenOwner {
        principal_type: String [0..]
        principal_name: String [0..]
    }
}

message! {
    describe_delegation_token_response::DescribeDelegationTokenResponse [1..=3, flexible 2..]
    DescribeDelegationTokenResponse {
        error_code: ErrorCode [0..]
        tokens: Vec<DescribedDelegationToken> [0..]
        throttle_time_ms: i32 [0..]
    }
    DescribedDelegationToken {
        principal_type: String [0..]
        principal_name: String [0..]
        token_requester_principal_type: String [3..]
        token_requester_principal_name: String [3..]
        issue_timestamp: i64 [0..]
        expiry_timestamp: i64 [0..]
        max_timestamp: i64 [0..]
        token_id: String [0..]
        hmac: Bytes [0..]
        renewers: Vec<DescribedDelegationTokenRenewer> [0..]
    }
    DescribedDelegationTokenRenewer {
        principal_type: String [0..]
        principal_name: String [0..]
    }
}
