// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    leave_group_request::LeaveGroupRequest [0..=5, flexible 4..]
    LeaveGroupRequest {
        group_id: String [0..]
        member_id: String [0..=2]
        members: Vec<MemberIdentity> [3..]
    }
    MemberIdentity {
        member_id: String [3..]
        group_instance_id: Option<String> [3.., null 3..]
        reason: Option<String> [5.., null 5..]
    }
}

message! {
    leave_group_response::LeaveGroupResponse [0..=5, flexible 4..]
    LeaveGroupResponse {
        throttle_time_ms: i32 [1..]
        error_code: ErrorCode [0..]
        members: Vec<MemberResponse> [3..]
    }
    MemberResponse {
        member_id: String [3..]
        group_instance_id: Option<String> [3.., null 3.., default Some(Default::default())]
        error_code: ErrorCode [3..]
    }
}
