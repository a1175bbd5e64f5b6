// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    remove_raft_voter_request::RemoveRaftVoterRequest [0..=0, flexible 0..]
    RemoveRaftVoterRequest {
        cluster_id: Option<String> [0.., null 0.., default Some(Default::default())]
        voter_id: i32 [0..]
        voter_directory_id: Uuid [0..]
    }
}

message! {
    remove_raft_voter_response::RemoveRaftVoterResponse [0..=0, flexible 0..]
    RemoveRaftVoterResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
