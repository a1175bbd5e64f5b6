// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    update_raft_voter_request::UpdateRaftVoterRequest [0..=0, flexible 0..]
    UpdateRaftVoterRequest {
        cluster_id: Option<String> [0.., null 0.., default Some(Default::default())]
        current_leader_epoch: i32 [0..]
        voter_id: i32 [0..]
        voter_directory_id: Uuid [0..]
        listeners: Vec<Listener> [0..]
        k_raft_version_feature: KRaftVersionFeature [0..]
    }
    Listener {
        name: String [0..]
        host: String [0..]
        port: u16 [0..]
    }
    KRaftVersionFeature {
        min_supported_version: i16 [0..]
        max_supported_version: i16 [0..]
    }
}

message! {
    update_raft_voter_response::UpdateRaftVoterResponse [0..=0, flexible 0..]
    UpdateRaftVoterResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
    } + tagged {
        0 => current_leader: CurrentLeader [0..]
    }
    CurrentLeader {
        leader_id: i32 [0.., default -1]
        leader_epoch: i32 [0.., default -1]
        host: String [0..]
        port: i32 [0..]
    }
}
