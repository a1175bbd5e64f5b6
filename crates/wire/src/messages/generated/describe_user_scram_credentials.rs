// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    describe_user_scram_credentials_request::DescribeUserScramCredentialsRequest [0..=0, flexible 0..]
    DescribeUserScramCredentialsRequest {
        users: Option<Vec<UserName>> [0.., null 0.., default Some(Default::default())]
    }
    UserName {
        name: String [0..]
    }
}

message! {
    describe_user_scram_credentials_response::DescribeUserScramCredentialsResponse [0..=0, flexible 0..]
    DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        results: Vec<DescribeUserScramCredentialsResult> [0..]
    }
    DescribeUserScramCredentialsResult {
        user: String [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        credential_infos: Vec<CredentialInfo> [0..]
    }
    CredentialInfo {
        mechanism: i8 [0..]
        iterations: i32 [0..]
    }
}
