// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    streams_group_topology_description_update_request::StreamsGroupTopologyDescriptionUpdateRequest [0..=0, flexible 0..]
    StreamsGroupTopologyDescriptionUpdateRequest {
        group_id: String [0..]
        member_id: String [0..]
        topology_epoch: i32 [0..]
        topology_description: TopologyDescription [0..]
    }
    TopologyDescription {
        subtopologies: Vec<TopologyDescriptionSubtopology> [0..]
        global_stores: Vec<TopologyDescriptionGlobalStore> [0..]
    }
    TopologyDescriptionSubtopology {
        subtopology_id: String [0..]
        nodes: Vec<TopologyDescriptionNode> [0..]
    }
    TopologyDescriptionNode {
        name: String [0..]
        node_type: i8 [0..]
        source_topics: Vec<String> [0..]
        sink_topic: Option<String> [0.., null 0..]
        stores: Vec<String> [0..]
        successors: Vec<String> [0..]
    }
    TopologyDescriptionGlobalStore {
        source: TopologyDescriptionNode [0..]
        processor: TopologyDescriptionNode [0..]
    }
}

message! {
    streams_group_topology_description_update_response::StreamsGroupTopologyDescriptionUpdateResponse [0..=0, flexible 0..]
    StreamsGroupTopologyDescriptionUpdateResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
