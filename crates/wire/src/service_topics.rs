//! The topics in which services keep what describes users' data. Whoever creates one, it is made so as to lose nothing.

pub const SCHEMAS_TOPIC: &str = "_schemas";
pub const SQL_TOPIC: &str = "_kasen-sql";
pub const CONNECTORS_TOPIC: &str = "_kasen-connect";
pub const POSITIONS_TOPIC: &str = "_kasen-connect-offsets";

/// What the groups and the internal topics of SQL's queries start with. Their offsets never expire, since a query
/// that had been stopped for long would then do all its work again.
pub const QUERY_PREFIX: &str = "_kasen-sql-query-";

/// What a sink connector's group starts with, as in Kafka Connect.
pub const SINK_GROUP_PREFIX: &str = "connect-";

/// Each is compacted, flushed, of one partition, and grows into its replicas as brokers join.
pub const SERVICE_TOPICS: &[&str] = &[SCHEMAS_TOPIC, SQL_TOPIC, CONNECTORS_TOPIC, POSITIONS_TOPIC];

/// Room for the largest schema, escaped, with its metadata.
pub const MAX_SERVICE_RECORD_BYTES: usize = 4 << 20;

/// Whether only the cluster itself may write the topic, whatever a query or a connector is told.
pub fn is_internal(topic: &str) -> bool {
    SERVICE_TOPICS.contains(&topic) || topic.starts_with(QUERY_PREFIX) || topic.starts_with("__")
}
