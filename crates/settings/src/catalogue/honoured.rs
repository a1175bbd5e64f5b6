//! The broker keys that Kasen obeys within one node.

use super::*;
use crate::node::address_limits;

const RETENTION: Allowed = Allowed::Form(|text| text != "0", "a whole number above 0, or -1 for no limit");
const RATE: Allowed =
    Allowed::Form(|text| text.parse().is_ok_and(|rate: f64| rate > 0.0), "a number above 0");
const ADDRESS_LIMITS: Allowed =
    Allowed::Form(|text| address_limits(text).is_some(), "a list of IP:COUNT, such as 10.0.0.7:200");

pub(super) const SECTIONS: &[Section] = &[
    honoured(
        "Identity and storage",
        &[
            int("node.id").default("1").min(0).means("This node's number"),
            int("broker.id").default("-1").min(-1).means("The older name of node.id"),
            string("cluster.id")
                .hidden()
                .means("The cluster that this node founds or joins; unset, a new cluster gets a random id"),
            string("broker.rack")
                .means("This node's rack or zone; a partition's replicas are spread over racks"),
            list("log.dirs").means("Directories for partitions"),
            list("log.dir").default("./kasen-data").means("Used when log.dirs is unset"),
            list("log.dirs.abandoned")
                .default("")
                .hidden()
                .means("Ids of lost log directories to start without; their replicas start again empty"),
            long("log.dir.failure.timeout.ms").default("30000").min(1).means(
                "How long a directory may hang before it has failed, or a log fail before it is rebuilt",
            ),
            long("replica.alter.log.dirs.io.max.bytes.per.second")
                .min(0)
                .live()
                .hidden()
                .means("Most bytes a second that are copied between directories"),
            string("metadata.log.dir")
                .means("Directory for the cluster's metadata; unset, the first of log.dirs"),
            long("metadata.log.max.record.bytes.between.snapshots").default("131072").min(1).means(
                "Growth of the metadata log after which a snapshot is due; the growth is held in memory",
            ),
        ],
    ),
    honoured(
        "Listeners",
        &[
            list("listeners")
                .default("PLAINTEXT://localhost:9092")
                .means("NAME://HOST:PORT to bind; no host for all interfaces, port 0 for a free one"),
            list("advertised.listeners")
                .means("What the clients of each listener are told; unset, the bound address"),
            string("listener.security.protocol.map")
                .default("SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT")
                .means("NAME:PROTOCOL of each listener: PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL"),
            list("controller.listener.names").default("").means(
                "Listeners for other nodes' calls to the quorum, which use the first; not offered to clients",
            ),
            list("http.listeners")
                .default("http://localhost:8080")
                .hidden()
                .means("http:// or https:// addresses; empty for none. Unset, a free port stands in if 8080 is taken"),
            list("services").default("registry,connect,sql,console").one_of(&["registry", "connect", "sql", "console"]).hidden().means("What the node serves over HTTP besides Kasen's own API. Topics are validated either way."),
        ],
    ),
    honoured(
        "Monitoring",
        &[
            long("monitor.interval.ms").default("5000").between(10, 3_600_000).hidden().means("Time between a node's samples of its traffic, lags and disks"),
            long("monitor.window.ms").default("300000").between(150, 86_400_000).hidden().means("How long a fault must last to be a finding. Three times this much history is kept"),
            long("monitor.disk.horizon.ms").default("86400000").min(0).hidden().means("A disk that will be full sooner than this is a finding"),
            int("monitor.max.series").default("50000").min(1000).hidden().means("Most series of one metric in `/metrics`"),
        ],
    ),
    honoured(
        "Connectors",
        &[
            list("connect.file.roots").hidden().means("The only folders that connectors may read and write. Unset, it is `files` in the first log directory"),
            list("connect.secret.roots").hidden().means("The only folders from which connectors' settings may read secrets and certificates"),
        ],
    ),
    honoured(
        "SQL",
        &[
            long("sql.query.memory.bytes").default("134217728").min(1 << 20).hidden().means("What one query may take on this node. A persistent one keeps the rest on disk, and a push query fails"),
            int("sql.max.persistent.queries").default("100").min(0).hidden().means("In the cluster, as checked by the node that gets the statement"),
            int("sql.max.push.queries").default("64").min(0).hidden().means("On this node, counting PRINT and pull queries of streams"),
            long("sql.push.stall.ms").default("300000").min(1).hidden().means("How long a push query waits for a client that has stopped reading, before it ends"),
        ],
    ),
    honoured(
        "Connections and requests",
        &[
            int("socket.request.max.bytes").default("104857600").min(1).means("Largest request"),
            int("socket.send.buffer.bytes")
                .default("-1")
                .min(-1)
                .means("A connection's send buffer; at -1 the kernel sizes it"),
            int("socket.receive.buffer.bytes")
                .default("-1")
                .min(-1)
                .means("A connection's receive buffer; at -1 the kernel sizes it"),
            int("socket.listen.backlog.size")
                .default("1024")
                .min(1)
                .means("Most connections that the kernel holds for a listener until they are accepted"),
            long("connections.max.idle.ms")
                .default("600000")
                .means("Silence after which a connection is closed; negative for never"),
            int("max.connections")
                .default(INT_MAX)
                .min(0)
                .live()
                .means("Most connections; listener.name.NAME.max.connections limits one listener"),
            int("max.connections.per.ip")
                .default(INT_MAX)
                .min(0)
                .live()
                .means("Most connections from one address"),
            string("max.connections.per.ip.overrides")
                .default("")
                .allow(ADDRESS_LIMITS)
                .live()
                .means("Other limits for single addresses"),
            int("fetch.max.bytes")
                .default("57671680")
                .min(1024)
                .means("Most bytes of records in a fetch response"),
            int("max.incremental.fetch.session.cache.slots")
                .default("1000")
                .min(0)
                .means("Most fetch sessions"),
            int("max.request.partition.size.limit")
                .default("2000")
                .min(1)
                .means("Most partitions in a DescribeTopicPartitions response"),
        ],
    ),
    honoured(
        "Topics and their upkeep",
        &[
            boolean("auto.create.topics.enable")
                .default("true")
                .means("Whether asking for an unknown topic creates it"),
            boolean("delete.topic.enable").default("true").means("Whether topics can be deleted"),
            int("num.partitions").default("1").min(1).means("Partitions of a topic created without a count"),
            int("default.replication.factor")
                .default("1")
                .between(1, 32767)
                .means("Replicas of a topic created without a count"),
            long("log.retention.check.interval.ms")
                .default("300000")
                .min(1)
                .means("Time between passes that delete old segments"),
            long("log.initial.task.delay.ms")
                .default("30000")
                .min(0)
                .hidden()
                .means("Time from the start to the first such pass"),
            int("log.flush.offset.checkpoint.interval.ms")
                .default("60000")
                .min(0)
                .means("Time between notes of what is on disk, which shorten recovery"),
            boolean("log.cleaner.enable").default("true").means("Whether logs are compacted"),
            long("log.cleaner.backoff.ms")
                .default("15000")
                .min(0)
                .live()
                .means("Time between looks for logs to compact"),
            long("log.cleaner.dedupe.buffer.size")
                .default("134217728")
                .min(1)
                .live()
                .means("Most memory for the keys of the node's compactions"),
            double("log.cleaner.io.max.bytes.per.second")
                .default("1.7976931348623157E308")
                .allow(RATE)
                .live()
                .means("Most bytes a second that compaction reads and writes"),
            int("producer.id.expiration.ms")
                .default("86400000")
                .min(1)
                .live()
                .means("Silence after which an idempotent producer is forgotten"),
            int("producer.id.expiration.check.interval.ms")
                .default("600000")
                .min(1)
                .hidden()
                .means("Time between looks for such producers"),
        ],
    ),
    honoured(
        "Defaults for topics",
        &[
            list("log.cleanup.policy").default("delete").one_of(CLEANUP_POLICIES).live(),
            long("log.retention.ms").allow(RETENTION).live(),
            int("log.retention.minutes").allow(RETENTION),
            int("log.retention.hours").default("168").allow(RETENTION),
            long("log.retention.bytes").default("-1").live(),
            int("log.segment.bytes").default("1073741824").min(1048576).live(),
            long("log.roll.ms").min(1).live(),
            int("log.roll.hours").default("168").min(1),
            long("log.roll.jitter.ms").min(0).live(),
            int("log.roll.jitter.hours").default("0").min(0),
            int("log.index.interval.bytes").default("4096").min(0).live(),
            long("log.flush.interval.messages").default(LONG_MAX).min(1).live(),
            long("log.flush.interval.ms").min(0).live(),
            long("log.flush.scheduler.interval.ms").default(LONG_MAX).min(0),
            int("min.insync.replicas").default("1").min(1).live(),
            boolean("unclean.leader.election.enable").default("false").live(),
            int("message.max.bytes").default("1048588").min(0).live(),
            int("max.decompressed.message.bytes").default("2147483639").between(1, 2147483639).live(),
            string("compression.type").default("producer").one_of(CODECS).live(),
            int("compression.gzip.level").default("-1").allow(GZIP_LEVEL).live(),
            int("compression.zstd.level").default("3").between(-131072, 22).live(),
            string("log.message.timestamp.type").default("CreateTime").one_of(TIMESTAMP_TYPES).live(),
            long("log.message.timestamp.before.max.ms").default(LONG_MAX).min(0).live(),
            long("log.message.timestamp.after.max.ms").default("3600000").min(0).live(),
            long("log.cleaner.delete.retention.ms").default("86400000").min(0).live(),
            long("log.cleaner.min.compaction.lag.ms").default("0").min(0).live(),
            long("log.cleaner.max.compaction.lag.ms").default(LONG_MAX).min(1).live(),
            double("log.cleaner.min.cleanable.ratio").default("0.5").allow(RATIO).live(),
        ],
    ),
    honoured(
        "Classic groups and offsets",
        &[
            int("group.min.session.timeout.ms")
                .default("6000")
                .min(0)
                .means("Shortest session that a member may ask for"),
            int("group.max.session.timeout.ms")
                .default("1800000")
                .min(0)
                .means("Longest session that a member may ask for"),
            int("group.initial.rebalance.delay.ms").default("0").min(0).means(
                "How long a new group waits for more members; unset, 3000 on a node that names others",
            ),
            int("group.max.size").default(INT_MAX).min(1).means("Most members in a group"),
            int("offsets.retention.minutes")
                .default("10080")
                .min(1)
                .means("How long offsets outlive their use"),
            long("offsets.retention.check.interval.ms")
                .default("600000")
                .min(1)
                .means("Time between looks for expired offsets"),
            int("offset.metadata.max.bytes")
                .default("4096")
                .min(0)
                .means("Longest text beside a committed offset"),
            int("offsets.commit.timeout.ms")
                .default("5000")
                .min(1)
                .means("Longest wait for a commit to be stored"),
            int("offsets.topic.num.partitions")
                .default("50")
                .min(1)
                .means("Partitions of the offsets topic, when it is created"),
            short("offsets.topic.replication.factor")
                .default("3")
                .min(1)
                .means("Its replicas; unset, one for each broker up to 3, growing with the cluster"),
            int("offsets.topic.segment.bytes").default("104857600").min(1).means("Its segment.bytes"),
        ],
    ),
    honoured(
        "Logging",
        &[
            string("logging.level")
                .default("info")
                .any_case(&["error", "warn", "info", "debug", "trace"])
                .hidden()
                .means("The least severe events that are logged"),
            string("logging.format")
                .default("text")
                .any_case(&["text", "json"])
                .hidden()
                .means("How events are written to standard error"),
        ],
    ),
];
