// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    add_raft_voter_request::AddRaftVoterRequest [0..=1, flexible 0..]
    AddRaftVoterRequest {
        cluster_id: Option<String> [0.., null 0.., default Some(Default::default())]
        timeout_ms: i32 [0..]
        voter_id: i32 [0..]
        voter_directory_id: Uuid [0..]
        listeners: Vec<Listener> [0..]
        ack_when_committed: bool [1.., default true]
    }
    Listener {
        name: String [0..]
        host: String [0..]
        port: u16 [0..]
    }
}

message! {
    add_raft_voter_response::AddRaftVoterResponse [0..=1, flexible 0..]
    AddRaftVoterResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
