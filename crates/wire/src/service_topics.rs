//! The topics in which services keep what describes users' data. Whoever creates one, it is made so as to lose nothing.

pub const SCHEMAS_TOPIC: &str = "_schemas";

/// Each is compacted, flushed, of one partition, and grows into its replicas as brokers join.
pub const SERVICE_TOPICS: &[&str] = &[SCHEMAS_TOPIC];

/// Room for the largest schema, escaped, with its metadata.
pub const MAX_SERVICE_RECORD_BYTES: usize = 4 << 20;
