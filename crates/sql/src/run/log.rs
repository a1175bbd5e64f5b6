//! The processing log, whose records have the fields of ksqlDB's.

use kasen_streams::report::Letter;
use kasen_streams::{Config, OnError, RecordError};
use serde_json::json;

use crate::clock;

pub const LOG_TOPIC: &str = "default_ksql_processing_log";
pub const LOG_STREAM: &str = "KSQL_PROCESSING_LOG";

/// What defines the stream.
pub fn log_statement() -> String {
    let error = "errorMessage STRING, record STRING, cause ARRAY<STRING>";
    let coding = |record| {
        format!(
            "STRUCT<target STRING, errorMessage STRING, {record} STRING, cause ARRAY<STRING>, topic STRING>"
        )
    };
    format!(
        "CREATE STREAM IF NOT EXISTS {LOG_STREAM} (logger STRING, level STRING, time BIGINT, message STRUCT<type INT, \
         deserializationError {}, recordProcessingError STRUCT<{error}>, serializationError {}>, \
         error STRING, topic STRING, partition INT, offset BIGINT) \
         WITH (KAFKA_TOPIC = '{LOG_TOPIC}', KEY_FORMAT = 'NONE', VALUE_FORMAT = 'JSON', PARTITIONS = 1);",
        coding("recordB64"),
        coding("record"),
    )
}

/// Has a query's bad records told of there. The records themselves stay where they are, behind their own ACLs.
pub fn configure(config: &mut Config, query_id: &str, memory_bytes: usize) {
    (config.max_fan_out_bytes, config.warns_of_late) = (memory_bytes, true);
    let logger = format!("processing.{query_id}");
    config.on_error = OnError::DeadLetter(LOG_TOPIC.to_owned());
    config.letter =
        Some(Letter::new(move |RecordError { operator, partition, offset, cause, is_warning, .. }| {
            let (topic, target) =
                (&*partition.topic, if cause.starts_with("the key") { "key" } else { "value" });
            let detail = json!({ "errorMessage": cause, "cause": [], "topic": topic, "target": target });
            let message = match operator.split_once('-') {
                Some(("read", _)) if !is_warning => json!({ "type": 0, "deserializationError": detail }),
                Some(("write", _)) if !is_warning => {
                    json!({ "type": 3, "serializationError": { "errorMessage": cause, "cause": [] } })
                }
                _ => json!({ "type": 1, "recordProcessingError": { "errorMessage": cause, "cause": [] } }),
            };
            let record = json!({
                "logger": logger,
                "level": if *is_warning { "WARN" } else { "ERROR" },
                "time": clock::now(),
                "message": message,
                "error": cause,
                "topic": topic,
                "partition": partition.partition,
                "offset": offset.map(|offset| offset.0),
            });
            record.to_string().into_bytes()
        }));
}
