// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    consumer_protocol_subscription::ConsumerProtocolSubscription [0..=3]
    ConsumerProtocolSubscription {
        topics: Vec<String> [0..]
        user_data: Option<Bytes> [0.., null 0..]
        owned_partitions: Vec<TopicPartition> [1..]
        generation_id: i32 [2.., default -1]
        rack_id: Option<String> [3.., null 3..]
    }
    TopicPartition {
        topic: String [1..]
        partitions: Vec<i32> [1..]
    }
}

message! {
    consumer_protocol_assignment::ConsumerProtocolAssignment [0..=3]
    ConsumerProtocolAssignment {
        assigned_partitions: Vec<TopicPartition> [0..]
        user_data: Option<Bytes> [0.., null 0..]
    }
    TopicPartition {
        topic: String [0..]
        partitions: Vec<i32> [0..]
    }
}
