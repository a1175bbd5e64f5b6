//! The broker keys of tiered storage.

use super::*;

const JITTER: Allowed = Allowed::Form(
    |text| text.parse().is_ok_and(|share: f64| (0.0..=0.5).contains(&share)),
    "a number from 0 to 0.5",
);

pub(super) const SECTIONS: &[Section] = &[
    honoured(
        "Tiered storage",
        &[
            string("remote.storage.url").hidden().means(
                "The object store: s3://, gs://, az://, webhdfs:// or file://; topics may then be tiered",
            ),
            password("remote.storage.option.*").hidden().means("Its endpoint, region, keys and the like"),
            boolean("remote.log.storage.system.enable")
                .default("false")
                .means("Follows remote.storage.url, and must agree with it if set"),
            long("remote.storage.cache.bytes")
                .default("268435456")
                .min(1)
                .hidden()
                .live()
                .means("Memory for records and manifests read from the store"),
            long("remote.storage.collection.grace.ms")
                .default("600000")
                .min(0)
                .hidden()
                .means("How long an object is kept once nothing refers to it"),
            long("remote.log.manager.task.interval.ms")
                .default("30000")
                .min(1)
                .means("Time between looks for segments to upload, expire or drop locally"),
            long("remote.log.manager.task.retry.backoff.ms")
                .default("500")
                .min(1)
                .hidden()
                .means("First pause after such work has failed"),
            long("remote.log.manager.task.retry.backoff.max.ms")
                .default("30000")
                .min(1)
                .hidden()
                .means("Longest such pause"),
            int("remote.log.manager.copier.thread.pool.size")
                .default("10")
                .min(1)
                .live()
                .means("Partitions that upload at once"),
            long("remote.log.manager.copy.max.bytes.per.second")
                .default(LONG_MAX)
                .min(1)
                .live()
                .means("Limit on this node's uploads"),
            long("remote.log.manager.fetch.max.bytes.per.second")
                .default(LONG_MAX)
                .min(1)
                .live()
                .means("Limit on what this node reads from the store for consumers"),
            int("remote.log.reader.max.pending.tasks")
                .default("100")
                .min(1)
                .means("Reads from the store that may be under way"),
            int("remote.fetch.max.wait.ms")
                .default("500")
                .min(1)
                .live()
                .means("Longest time that a fetch waits for the store"),
            long("remote.list.offsets.request.timeout.ms")
                .default("30000")
                .min(1)
                .live()
                .means("The same for a lookup by time that names no limit"),
        ],
    ),
    honoured(
        "Defaults for tiered topics",
        &[
            long("log.local.retention.bytes").default("-2").min(-2).live(),
            long("log.local.retention.ms").default("-2").min(-2).live(),
            long("log.remote.copy.lag.bytes").default("-1").min(-1).live(),
            long("log.remote.copy.lag.ms").default("0").min(-1).live(),
        ],
    ),
    harmless(
        "they tune the threads and the index files of Kafka's tiered storage, and Kasen's has neither",
        &[
            long("remote.log.index.file.cache.total.size.bytes").default("1073741824").min(1).live(),
            long("remote.log.index.file.cache.ttl.ms").default("900000").min(-1).hidden(),
            int("remote.log.manager.expiration.thread.pool.size").default("10").min(1).live(),
            int("remote.log.manager.follower.thread.pool.size").default("2").min(1).live(),
            double("remote.log.manager.task.retry.jitter").default("0.2").allow(JITTER).hidden(),
            int("remote.log.manager.thread.pool.size").default("2").min(1),
            int("remote.log.reader.threads").default("10").min(1).live(),
        ],
    ),
    harmless(
        "they set up Kafka's plug-ins for tiered storage, and Kasen needs only remote.storage.url",
        &[
            int("remote.log.metadata.custom.metadata.max.bytes").default("128").min(0),
            string("remote.log.metadata.manager.class.name").default(
                "org.apache.kafka.server.log.remote.metadata.storage.TopicBasedRemoteLogMetadataManager",
            ),
            string("remote.log.metadata.manager.class.path"),
            string("remote.log.metadata.manager.impl.prefix").default("rlmm.config."),
            string("remote.log.metadata.manager.listener.name"),
            string("remote.log.storage.manager.class.name"),
            string("remote.log.storage.manager.class.path"),
            string("remote.log.storage.manager.impl.prefix").default("rsm.config."),
        ],
    ),
    harmless(
        "a new replica always starts where the bucket ends, and can serve all that lies before",
        &[boolean("follower.fetch.last.tiered.offset.enable").default("false").live()],
    ),
];
