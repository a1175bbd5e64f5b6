//! The broker keys that Kasen obeys between nodes.

use super::*;

pub(super) const SECTIONS: &[Section] = &[
    honoured(
        "The metadata quorum",
        &[
            list("process.roles")
                .default("broker,controller")
                .one_of(&["broker", "controller"])
                .means("A broker holds partitions; a controller holds the metadata and may vote"),
            list("controller.quorum.voters").default("").means(
                "ID@HOST:PORT of the controllers that found the cluster, or through which it is joined",
            ),
            list("controller.quorum.bootstrap.servers")
                .default("")
                .means("The same as HOST:PORT, without ids; used when controller.quorum.voters is unset"),
            boolean("controller.quorum.auto.join.enable")
                .default("false")
                .means("Whether a controller that does not vote asks to become a voter"),
            int("controller.quorum.fetch.timeout.ms")
                .default("1500")
                .min(0)
                .means("Silence of the quorum's leader after which a voter stands for election"),
            int("controller.quorum.election.timeout.ms")
                .default("500")
                .min(0)
                .means("How long an election is left to finish before the next may start"),
            int("controller.quorum.request.timeout.ms")
                .default("2000")
                .min(0)
                .means("Longest wait for another member of the quorum to answer"),
            int("controller.quorum.retry.backoff.ms")
                .default("20")
                .min(0)
                .means("First pause after a failed call to one"),
        ],
    ),
    honoured(
        "Brokers and leaders",
        &[
            int("broker.heartbeat.interval.ms")
                .default("500")
                .means("Time between a broker's heartbeats to the controller"),
            int("broker.session.timeout.ms")
                .default("3000")
                .means("Silence after which the controller fences a broker; unset, at least four heartbeats"),
            int("initial.broker.registration.timeout.ms")
                .default("60000")
                .means("How long a starting broker tries to register; a controller first waits for its quorum, without limit"),
            boolean("controlled.shutdown.enable")
                .default("true")
                .means("Whether a stopping broker first hands over the partitions that it leads"),
            boolean("auto.leader.rebalance.enable")
                .default("true")
                .means("Whether leadership returns to each partition's first replica"),
            long("leader.imbalance.check.interval.seconds")
                .default("300")
                .min(1)
                .means("Time between looks for such partitions"),
        ],
    ),
    honoured(
        "The balancer",
        &[
            boolean("auto.balance.enable")
                .default("true")
                .live()
                .hidden().means("Whether replicas and leaders are evened out, and those of dead nodes rebuilt, unasked"),
            long("auto.balance.interval.ms")
                .default("300000")
                .min(1)
                .live()
                .hidden().means("Time between the balancer's looks at the loads"),
            int("auto.balance.tolerance.percent")
                .default("10")
                .between(1, 100)
                .live()
                .hidden().means("How far a broker's load may be from the mean"),
            long("auto.balance.throttled.rate")
                .default("52428800")
                .min(1)
                .live()
                .hidden().means("Most bytes a second that a broker sends for the balancer's moves, and most that it fetches"),
            int("auto.balance.max.moves")
                .default("4")
                .min(1)
                .live()
                .hidden().means("Replicas that the balancer fills at once on one broker; twice as many to empty a node"),
            int("auto.balance.min.free.percent")
                .default("5")
                .between(0, 100)
                .live()
                .hidden().means("The part of each volume that the balancer leaves free"),
            long("auto.balance.dead.node.timeout.ms")
                .default("1800000")
                .min(-1)
                .live()
                .hidden().means("How long a broker may be down before its replicas are rebuilt on others; -1 for ever"),
        ],
    ),
    honoured(
        "Replication",
        &[
            string("inter.broker.listener.name").means(
                "The listener that followers fetch from; unset, PLAINTEXT or else the first for clients",
            ),
            long("replica.lag.time.max.ms")
                .default("10000")
                .means("How long a follower may stay behind before it is no longer in sync"),
            int("replica.fetch.wait.max.ms")
                .default("500")
                .means("Longest wait of a follower's fetch for records"),
            int("replica.fetch.min.bytes").default("1").means("Bytes for which it waits"),
            int("replica.fetch.max.bytes")
                .default("1048576")
                .min(0)
                .means("Most bytes that it asks of one partition; a larger batch still comes whole"),
            int("replica.fetch.response.max.bytes")
                .default("10485760")
                .min(0)
                .means("Most bytes that it asks of all partitions"),
            int("replica.fetch.backoff.ms")
                .default("1000")
                .min(0)
                .means("Longest pause after a failed fetch"),
            int("replica.socket.timeout.ms")
                .default("30000")
                .means("Longest wait for a leader to answer"),
            int("replica.socket.receive.buffer.bytes")
                .default("-1")
                .means("A follower's receive buffer; at -1 the kernel sizes it"),
            string("replica.selector.class")
                .means(
                    "With org.apache.kafka.common.replica.RackAwareReplicaSelector, a consumer reads from a \
                     replica in its client.rack",
                ),
            long("leader.replication.throttled.rate").min(0).live().hidden().means(
                "Most bytes a second that a leader sends for throttled replicas which are not in sync",
            ),
            long("follower.replication.throttled.rate")
                .min(0)
                .live()
                .hidden()
                .means("Most bytes a second that a follower fetches for them"),
        ],
    ),
];
