// Written by `cargo xtask codegen` from Apache Kafka's message definitions. Do not edit.

message! {
    update_features_request::UpdateFeaturesRequest [0..=2, flexible 0..]
    UpdateFeaturesRequest {
        timeout_ms: i32 [0.., default 60000]
        feature_updates: Vec<FeatureUpdateKey> [0..]
        validate_only: bool [1..]
    }
    FeatureUpdateKey {
        feature: String [0..]
        max_version_level: i16 [0..]
        allow_downgrade: bool [0..=0]
        upgrade_type: i8 [1.., default 1]
    }
}

message! {
    update_features_response::UpdateFeaturesResponse [0..=2, flexible 0..]
    UpdateFeaturesResponse {
        throttle_time_ms: i32 [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
        results: Vec<UpdatableFeatureResult> [0..=1]
    }
    UpdatableFeatureResult {
        feature: String [0..]
        error_code: ErrorCode [0..]
        error_message: Option<String> [0.., null 0..]
    }
}
