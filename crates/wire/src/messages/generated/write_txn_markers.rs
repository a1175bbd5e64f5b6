// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    write_txn_markers_request::WriteTxnMarkersRequest [1..=2, flexible 1..]
    WriteTxnMarkersRequest {
        markers: Vec<WritableTxnMarker> [0..]
    }
    WritableTxnMarker {
        producer_id: i64 [0..]
        producer_epoch: i16 [0..]
        transaction_result: bool [0..]
        topics: Vec<WritableTxnMarkerTopic> [0..]
        coordinator_epoch: i32 [0..]
        transaction_version: i8 [2..]
    }
    WritableTxnMarkerTopic {
        name: String [0..]
        partition_indexes: Vec<i32> [0..]
    }
}

message! {
    write_txn_markers_response::WriteTxnMarkersResponse [1..=2, flexible 1..]
    WriteTxnMarkersResponse {
        markers: Vec<WritableTxnMarkerResult> [0..]
    }
    WritableTxnMarkerResult {
        producer_id: i64 [0..]
        topics: Vec<WritableTxnMarkerTopicResult> [0..]
    }
    WritableTxnMarkerTopicResult {
        name: String [0..]
        partitions: Vec<WritableTxnMarkerPartitionResult> [0..]
    }
    WritableTxnMarkerPartitionResult {
        partition_index: i32 [0..]
        error_code: ErrorCode [0..]
    }
}
