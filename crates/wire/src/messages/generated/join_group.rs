// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    join_group_request::JoinGroupRequest [0..=9, flexible 6..]
    JoinGroupRequest {
        group_id: String [0..]
        session_timeout_ms: i32 [0..]
        rebalance_timeout_ms: i32 [1.., default -1]
        member_id: String [0..]
        group_instance_id: Option<String> [5.., null 5..]
        protocol_type: String [0..]
        protocols: Vec<JoinGroupRequestProtocol> [0..]
        reason: Option<String> [8.., null 8..]
    }
    JoinGroupRequestProtocol {
        name: String [0..]
        metadata: Bytes [0..]
    }
}

message! {
    join_group_response::JoinGroupResponse [0..=9, flexible 6..]
    JoinGroupResponse {
        throttle_time_ms: i32 [2..]
        error_code: ErrorCode [0..]
        generation_id: i32 [0.., default -1]
        protocol_type: Option<String> [7.., null 7..]
        protocol_name: Option<String> [0.., null 7.., default Some(Default::default())]
        leader: String [0..]
        skip_assignment: bool [9..]
        member_id: String [0..]
        members: Vec<JoinGroupResponseMember> [0..]
    }
    JoinGroupResponseMember {
        member_id: String [0..]
        group_instance_id: Option<String> [5.., null 5..]
        metadata: Bytes [0..]
    }
}
