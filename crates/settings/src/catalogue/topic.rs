//! The keys of a topic.

use super::*;
use crate::topic::throttled_replica;

const REPLICAS: Allowed = Allowed::Form(
    |item| item == "*" || throttled_replica(item).is_some(),
    "a list of PARTITION:BROKER, or *",
);

const DEPTHS: &[&str] = &["none", "id", "full"];
const BY_TOPIC: &str = "io.confluent.kafka.serializers.subject.TopicNameStrategy";
const STRATEGIES: &[&str] = &[
    BY_TOPIC,
    "io.confluent.kafka.serializers.subject.RecordNameStrategy",
    "io.confluent.kafka.serializers.subject.TopicRecordNameStrategy",
];

pub(super) const SECTIONS: &[Section] = &[
    honoured(
        "Topic settings",
        &[
            list("cleanup.policy")
                .default("delete")
                .one_of(CLEANUP_POLICIES)
                .from(&["log.cleanup.policy"])
                .means("Whether old records are deleted, compacted by key, or both"),
            long("retention.ms")
                .default("604800000")
                .min(-1)
                .from(&["log.retention.ms", "log.retention.minutes", "log.retention.hours"])
                .means("Age at which a segment is deleted; -1 for never"),
            long("retention.bytes")
                .default("-1")
                .from(&["log.retention.bytes"])
                .means("Size of a partition above which its oldest segments are deleted; -1 for none"),
            int("segment.bytes")
                .default("1073741824")
                .min(1048576)
                .from(&["log.segment.bytes"])
                .means("Size at which a new segment starts"),
            int("internal.segment.bytes")
                .min(1)
                .hidden()
                .means("Replaces segment.bytes and may be tiny, for tests"),
            long("segment.ms")
                .default("604800000")
                .min(1)
                .from(&["log.roll.ms", "log.roll.hours"])
                .means("Age at which a new segment starts"),
            long("segment.jitter.ms")
                .default("0")
                .min(0)
                .from(&["log.roll.jitter.ms", "log.roll.jitter.hours"])
                .means("Most that is taken off segment.ms at random"),
            int("index.interval.bytes")
                .default("4096")
                .min(0)
                .from(&["log.index.interval.bytes"])
                .means("Least distance between two entries of the offset index"),
            long("flush.messages")
                .default(LONG_MAX)
                .min(1)
                .from(&["log.flush.interval.messages"])
                .means("Records between syncs to disk; with 1, a write is on disk before it is answered"),
            long("flush.ms")
                .default(LONG_MAX)
                .min(0)
                .from(&["log.flush.interval.ms", "log.flush.scheduler.interval.ms"])
                .means("Longest time that a record stays unsynced"),
            int("min.insync.replicas").default("1").min(1).from(&["min.insync.replicas"]).means(
                "Fewest replicas in sync, up to all that the partition has, for acks=all to succeed and for new \
                 records to be read",
            ),
            boolean("unclean.leader.election.enable")
                .default("false")
                .from(&["unclean.leader.election.enable"])
                .means("Whether a replica that may lack acknowledged records leads when no other can"),
            list("leader.replication.throttled.replicas")
                .default("")
                .allow(REPLICAS)
                .means("Leaders that obey leader.replication.throttled.rate"),
            list("follower.replication.throttled.replicas")
                .default("")
                .allow(REPLICAS)
                .means("Followers that obey follower.replication.throttled.rate"),
            int("max.message.bytes")
                .default("1048588")
                .min(0)
                .from(&["message.max.bytes"])
                .means("Largest batch, as stored"),
            int("max.decompressed.message.bytes")
                .default("2147483639")
                .between(1, 2147483639)
                .from(&["max.decompressed.message.bytes"])
                .means("Largest record in a compressed batch, once inflated"),
            string("compression.type")
                .default("producer")
                .one_of(CODECS)
                .from(&["compression.type"])
                .means("Codec of stored batches; producer keeps each as it came"),
            int("compression.gzip.level")
                .default("-1")
                .allow(GZIP_LEVEL)
                .from(&["compression.gzip.level"])
                .means("Level at which the broker compresses with gzip"),
            int("compression.zstd.level")
                .default("3")
                .between(-131072, 22)
                .from(&["compression.zstd.level"])
                .means("Level at which the broker compresses with zstd"),
            string("message.timestamp.type")
                .default("CreateTime")
                .one_of(TIMESTAMP_TYPES)
                .from(&["log.message.timestamp.type"])
                .means("Whether records carry the producer's time or the broker's"),
            long("message.timestamp.before.max.ms")
                .default(LONG_MAX)
                .min(0)
                .from(&["log.message.timestamp.before.max.ms"])
                .means("How far in the past a producer's timestamp may lie"),
            long("message.timestamp.after.max.ms")
                .default("3600000")
                .min(0)
                .from(&["log.message.timestamp.after.max.ms"])
                .means("How far in the future a producer's timestamp may lie"),
            long("delete.retention.ms")
                .default("86400000")
                .min(0)
                .from(&["log.cleaner.delete.retention.ms"])
                .means("How long compaction keeps a tombstone"),
            long("min.compaction.lag.ms")
                .default("0")
                .min(0)
                .from(&["log.cleaner.min.compaction.lag.ms"])
                .means("Age below which a record is never compacted away"),
            long("max.compaction.lag.ms")
                .default(LONG_MAX)
                .min(1)
                .from(&["log.cleaner.max.compaction.lag.ms"])
                .means("Age at which an uncompacted record forces a compaction"),
            double("min.cleanable.dirty.ratio")
                .default("0.5")
                .allow(RATIO)
                .from(&["log.cleaner.min.cleanable.ratio"])
                .means("Uncompacted share of a log at which compaction starts"),
        ],
    ),
    honoured(
        "Tiered topics",
        &[
            boolean("remote.storage.enable")
                .default("false")
                .means("Whether closed segments go to the object store"),
            long("local.retention.ms")
                .default("-2")
                .min(-2)
                .from(&["log.local.retention.ms"])
                .means("Age at which an uploaded segment leaves the disk; -2 for retention.ms, -1 for never"),
            long("local.retention.bytes")
                .default("-2")
                .min(-2)
                .from(&["log.local.retention.bytes"])
                .means("Local size above which uploaded segments leave the disk; -2 for retention.bytes, -1 for none"),
            long("remote.copy.lag.ms")
                .default("0")
                .min(-1)
                .from(&["log.remote.copy.lag.ms"])
                .means("Age at which a closed segment is uploaded; -1 for local.retention.ms"),
            long("remote.copy.lag.bytes")
                .default("-1")
                .min(-1)
                .from(&["log.remote.copy.lag.bytes"])
                .means("Size of the log after a segment at which it is uploaded sooner; -1 for local.retention.bytes"),
            boolean("remote.log.copy.disable")
                .default("false")
                .means("Whether uploads stop, while what is in the store stays readable"),
            boolean("remote.log.delete.on.disable")
                .default("false")
                .means("Whether turning tiering off deletes the records that only the store has"),
            boolean("remote.log.restore.on.disable")
                .default("false")
                .hidden()
                .means("Whether turning tiering off brings them back to the brokers' disks"),
        ],
    ),
    harmless(
        "they tune how Kafka handles files, and Kasen does that another way",
        &[
            int("segment.index.bytes").default("10485760").min(4).from(&["log.index.size.max.bytes"]),
            boolean("preallocate").default("false").from(&["log.preallocate"]),
            long("file.delete.delay.ms").default("60000").min(0).from(&["log.segment.delete.delay.ms"]),
        ],
    ),
    harmless(
        "they tune share groups, which Kasen does not offer",
        &[boolean("errors.deadletterqueue.group.enable").default("false")],
    ),
    refused(
        "Kasen compresses with lz4 at one level",
        &[int("compression.lz4.level").default("9").between(1, 17).from(&["compression.lz4.level"])],
    ),
    honoured(
        "Schema validation",
        &[
            string("value.schema.validation").default("none").one_of(DEPTHS).hidden().means("`id` refuses a value whose schema is not registered for the topic, and `full` also one that does not fit it"),
            string("key.schema.validation").default("none").one_of(DEPTHS).hidden().means("The same for keys"),
            boolean("confluent.value.schema.validation").default("false").hidden().means("Asks for `id` at least"),
            boolean("confluent.key.schema.validation").default("false").hidden().means("The same for keys"),
            string("confluent.value.subject.name.strategy").default(BY_TOPIC).one_of(STRATEGIES).hidden().means("Under which subject a value's schema must be registered"),
            string("confluent.key.subject.name.strategy").default(BY_TOPIC).one_of(STRATEGIES).hidden().means("The same for keys"),
        ],
    ),
];
