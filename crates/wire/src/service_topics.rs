//! The topics in which services keep what describes users' data. Whoever creates one, it is made so as to lose nothing.

pub const SCHEMAS_TOPIC: &str = "_schemas";
pub const SQL_TOPIC: &str = "_kasen-sql";

/// What the groups and the internal topics of SQL's queries start with. Their offsets never expire, since a query
/// that had been stopped for long would then do all its work again.
pub const QUERY_PREFIX: &str = "_kasen-sql-query-";

/// Each is compacted, flushed, of one partition, and grows into its replicas as brokers join.
pub const SERVICE_TOPICS: &[&str] = &[SCHEMAS_TOPIC, SQL_TOPIC];

/// Room for the largest schema, escaped, with its metadata.
pub const MAX_SERVICE_RECORD_BYTES: usize = 4 << 20;
