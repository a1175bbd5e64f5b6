//! Settings, with Kafka's meanings and defaults.

use std::time::Duration;

use kasen_wire::records::Compression;

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug, PartialEq)]
pub struct DirectoryConfig {
    pub producer_id_expiration: Duration,
    pub producer_id_expiration_check_interval: Duration,
    /// How long after a change a log is flushed and checkpointed, and how long an unused file stays open.
    pub checkpoint_interval: Duration,
    pub max_open_files: usize,
    /// In one file of a log's aborted index. At least 1.
    pub aborts_per_file: usize,
    /// The node may yet go back to the last release, so logs that it could read stay readable to it.
    pub is_upgrading: bool,
}

impl Default for DirectoryConfig {
    fn default() -> DirectoryConfig {
        DirectoryConfig {
            producer_id_expiration: DAY,
            producer_id_expiration_check_interval: Duration::from_secs(600),
            checkpoint_interval: Duration::from_secs(60),
            max_open_files: 512,
            aborts_per_file: 32_768,
            is_upgrading: false,
        }
    }
}

/// A topic's settings, as far as they concern storage.
#[derive(Clone, Debug, PartialEq)]
pub struct LogConfig {
    /// `cleanup.policy` includes `delete`.
    pub delete: bool,
    /// `cleanup.policy` includes `compact`.
    pub compact: bool,
    /// Older records may be in a bucket. The log's own retention is off, and it keeps tombstones and markers.
    pub is_tiered: bool,
    pub segment_bytes: u64,
    pub segment_time: Duration,
    pub segment_jitter: Duration,
    pub retention_bytes: Option<u64>,
    pub retention_time: Option<Duration>,
    pub max_message_bytes: usize,
    /// The limit for one record of a compressed batch, once it is inflated.
    pub max_decompressed_bytes: usize,
    /// `i64::MAX` or more means never.
    pub flush_messages: u64,
    pub flush_time: Option<Duration>,
    pub log_append_time: bool,
    pub timestamp_before_max: Duration,
    pub timestamp_after_max: Duration,
    /// `None` keeps what the producer chose.
    pub compression: Option<Compression>,
    /// -1 is the codec's default.
    pub gzip_level: i32,
    pub zstd_level: i32,
    pub delete_retention: Duration,
    pub min_compaction_lag: Duration,
    pub max_compaction_lag: Duration,
    pub min_cleanable_dirty_ratio: f64,
    pub index_interval_bytes: u64,
}

impl Default for LogConfig {
    fn default() -> LogConfig {
        LogConfig {
            delete: true,
            compact: false,
            is_tiered: false,
            segment_bytes: 1 << 30,
            segment_time: WEEK,
            segment_jitter: Duration::ZERO,
            retention_bytes: None,
            retention_time: Some(WEEK),
            max_message_bytes: 1_048_588,
            max_decompressed_bytes: usize::MAX,
            flush_messages: u64::MAX,
            flush_time: None,
            log_append_time: false,
            timestamp_before_max: Duration::MAX,
            timestamp_after_max: HOUR,
            compression: None,
            gzip_level: -1,
            zstd_level: 3,
            delete_retention: DAY,
            min_compaction_lag: Duration::ZERO,
            max_compaction_lag: Duration::MAX,
            min_cleanable_dirty_ratio: 0.5,
            index_interval_bytes: 4096,
        }
    }
}

impl LogConfig {
    /// Whether `flush.messages` is set, so that only synced records can be committed.
    pub fn flushes_by_count(&self) -> bool {
        self.flush_messages < i64::MAX as u64
    }

    pub(crate) fn level_of(&self, compression: Compression) -> Option<i32> {
        match compression {
            Compression::Gzip => Some(self.gzip_level).filter(|level| *level >= 0),
            Compression::Zstd => Some(self.zstd_level),
            _ => None,
        }
    }
}
