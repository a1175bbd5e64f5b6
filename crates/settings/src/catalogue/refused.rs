//! The broker keys that ask for something which Kasen cannot give.

use super::*;

pub(super) const SECTIONS: &[Section] = &[
    refused(
        "Kasen cannot load Java plug-ins",
        &[
            class("alter.config.policy.class.name"),
            class("create.topic.policy.class.name"),
            class("client.quota.callback.class"),
            class("principal.builder.class")
                .default("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder")
                .live_per_broker(),
            string("security.providers"),
        ],
    ),
    refused(
        "Kasen's transactions take no part in another system's two-phase commit",
        &[boolean("transaction.two.phase.commit.enable").default("false")],
    ),
    refused(
        "Kasen takes as long to start as recovery needs",
        &[long("server.max.startup.time.ms").default(LONG_MAX).min(0).hidden()],
    ),
    refused(
        "Kasen uses every directory in log.dirs",
        &[list("cordoned.log.dirs").default("").live_per_broker()],
    ),
    refused(
        "Kasen compresses with lz4 at one level",
        &[int("compression.lz4.level").default("9").between(1, 17).live()],
    ),
    refused(
        "Kasen stores committed offsets uncompressed",
        &[int("offsets.topic.compression.codec").default("0")],
    ),
    refused(
        "Kasen has none of the unreleased features of Kafka",
        &[
            boolean("unstable.api.versions.enable").default("false").hidden(),
            boolean("unstable.feature.versions.enable").default("false").hidden(),
        ],
    ),
];
