//! Translates settings into the terms of the log, which knows nothing of Kafka's keys.

use std::time::Duration;

use kasen_env::Env;
use kasen_log::{DirectoryConfig, LogConfig};
use kasen_settings::{Compression as Setting, Settings, TopicSettings};
use kasen_wire::records::Compression;

pub fn directory_config(env: &Env, settings: &Settings, is_upgrading: bool) -> DirectoryConfig {
    DirectoryConfig {
        is_upgrading,
        producer_id_expiration: settings.log.producer_id_expiration,
        producer_id_expiration_check_interval: settings.log.producer_id_check_interval,
        // Half of the descriptors are left to connections.
        max_open_files: (env.fs.descriptor_limit() / 2).div_ceil(settings.log_dirs.len()),
        checkpoint_interval: settings.log.checkpoint_interval,
        ..DirectoryConfig::default()
    }
}

pub fn log_config(topic: &TopicSettings) -> LogConfig {
    LogConfig {
        delete: topic.delete,
        compact: topic.compact,
        is_tiered: topic.tiering.enabled,
        segment_bytes: topic.segment_bytes,
        segment_time: topic.segment_age,
        segment_jitter: topic.segment_jitter,
        retention_bytes: topic.retention_bytes,
        retention_time: topic.retention,
        max_message_bytes: topic.max_message_bytes,
        max_decompressed_bytes: topic.max_decompressed_bytes,
        flush_messages: topic.flush_messages.unwrap_or(u64::MAX),
        flush_time: topic.flush_interval,
        log_append_time: topic.log_append_time,
        timestamp_before_max: topic.timestamp_before_max,
        timestamp_after_max: topic.timestamp_after_max,
        compression: match topic.compression {
            Setting::Producer => None,
            Setting::Uncompressed => Some(Compression::None),
            Setting::Gzip => Some(Compression::Gzip),
            Setting::Snappy => Some(Compression::Snappy),
            Setting::Lz4 => Some(Compression::Lz4),
            Setting::Zstd => Some(Compression::Zstd),
        },
        gzip_level: topic.gzip_level,
        zstd_level: topic.zstd_level,
        delete_retention: topic.delete_retention,
        min_compaction_lag: topic.min_compaction_lag,
        max_compaction_lag: topic.max_compaction_lag.unwrap_or(Duration::MAX),
        min_cleanable_dirty_ratio: topic.min_cleanable_dirty_ratio,
        index_interval_bytes: topic.index_interval_bytes,
    }
}
