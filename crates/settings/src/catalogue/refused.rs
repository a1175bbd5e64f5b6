//! The broker keys that ask for something which Kasen cannot give.

use super::*;

pub(super) const SECTIONS: &[Section] = &[
    refused(
        "Kasen has no TLS",
        &[
            boolean("ssl.allow.dn.changes").default("false"),
            boolean("ssl.allow.san.changes").default("false"),
            list("ssl.cipher.suites").default("").live_per_broker(),
            string("ssl.client.auth")
                .default("none")
                .one_of(&["required", "requested", "none"])
                .live_per_broker(),
            list("ssl.enabled.protocols").default("TLSv1.2,TLSv1.3").live_per_broker(),
            string("ssl.endpoint.identification.algorithm").default("https").live_per_broker(),
            class("ssl.engine.factory.class").live_per_broker(),
            password("ssl.key.password").live_per_broker(),
            string("ssl.keymanager.algorithm").default("SunX509").live_per_broker(),
            password("ssl.keystore.certificate.chain").live_per_broker(),
            password("ssl.keystore.key").live_per_broker(),
            string("ssl.keystore.location").live_per_broker(),
            password("ssl.keystore.password").live_per_broker(),
            string("ssl.keystore.type").default("JKS").live_per_broker(),
            string("ssl.principal.mapping.rules").default("DEFAULT"),
            string("ssl.protocol").default("TLSv1.3").live_per_broker(),
            string("ssl.provider").live_per_broker(),
            string("ssl.secure.random.implementation").live_per_broker(),
            string("ssl.trustmanager.algorithm").default("PKIX").live_per_broker(),
            password("ssl.truststore.certificates").live_per_broker(),
            string("ssl.truststore.location").live_per_broker(),
            password("ssl.truststore.password").live_per_broker(),
            string("ssl.truststore.type").default("JKS").live_per_broker(),
            string("security.inter.broker.protocol").default("PLAINTEXT").one_of(&[
                "PLAINTEXT",
                "SSL",
                "SASL_PLAINTEXT",
                "SASL_SSL",
            ]),
            string("security.providers"),
        ],
    ),
    refused(
        "Kasen does not authenticate clients or other nodes",
        &[
            class("sasl.client.callback.handler.class"),
            list("sasl.enabled.mechanisms").default("GSSAPI").live_per_broker(),
            password("sasl.jaas.config").live_per_broker(),
            string("sasl.kerberos.kinit.cmd").default("/usr/bin/kinit").live_per_broker(),
            long("sasl.kerberos.min.time.before.relogin").default("60000").live_per_broker(),
            list("sasl.kerberos.principal.to.local.rules").default("DEFAULT").live_per_broker(),
            string("sasl.kerberos.service.name").live_per_broker(),
            double("sasl.kerberos.ticket.renew.jitter").default("0.05").live_per_broker(),
            double("sasl.kerberos.ticket.renew.window.factor").default("0.8").live_per_broker(),
            class("sasl.login.callback.handler.class"),
            class("sasl.login.class"),
            int("sasl.login.connect.timeout.ms"),
            int("sasl.login.read.timeout.ms"),
            short("sasl.login.refresh.buffer.seconds").default("300").live_per_broker(),
            short("sasl.login.refresh.min.period.seconds").default("60").live_per_broker(),
            double("sasl.login.refresh.window.factor").default("0.8").live_per_broker(),
            double("sasl.login.refresh.window.jitter").default("0.05").live_per_broker(),
            long("sasl.login.retry.backoff.max.ms").default("10000"),
            long("sasl.login.retry.backoff.ms").default("100"),
            string("sasl.mechanism.controller.protocol").default("GSSAPI"),
            string("sasl.mechanism.inter.broker.protocol").default("GSSAPI").live_per_broker(),
            boolean("sasl.oauthbearer.allow.unverified.audience").default("false"),
            boolean("sasl.oauthbearer.allow.unverified.issuer").default("false"),
            string("sasl.oauthbearer.assertion.algorithm").default("RS256").any_case(&["ES256", "RS256"]),
            string("sasl.oauthbearer.assertion.claim.aud"),
            int("sasl.oauthbearer.assertion.claim.exp.seconds").default("300").between(0, 86400),
            string("sasl.oauthbearer.assertion.claim.iss"),
            boolean("sasl.oauthbearer.assertion.claim.jti.include").default("false"),
            int("sasl.oauthbearer.assertion.claim.nbf.seconds").default("60").between(0, 3600),
            string("sasl.oauthbearer.assertion.claim.sub"),
            string("sasl.oauthbearer.assertion.file"),
            string("sasl.oauthbearer.assertion.private.key.file"),
            password("sasl.oauthbearer.assertion.private.key.passphrase"),
            string("sasl.oauthbearer.assertion.template.file"),
            string("sasl.oauthbearer.client.credentials.client.id"),
            password("sasl.oauthbearer.client.credentials.client.secret"),
            int("sasl.oauthbearer.clock.skew.seconds").default("30"),
            list("sasl.oauthbearer.expected.audience").default(""),
            string("sasl.oauthbearer.expected.issuer"),
            long("sasl.oauthbearer.jwks.endpoint.refresh.ms").default("3600000"),
            long("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms").default("10000"),
            long("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms").default("100"),
            string("sasl.oauthbearer.jwks.endpoint.url"),
            class("sasl.oauthbearer.jwt.retriever.class")
                .default("org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever"),
            class("sasl.oauthbearer.jwt.validator.class")
                .default("org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator"),
            string("sasl.oauthbearer.scope"),
            string("sasl.oauthbearer.scope.claim.name").default("scope"),
            string("sasl.oauthbearer.sub.claim.name").default("sub"),
            string("sasl.oauthbearer.token.endpoint.url"),
            class("sasl.server.callback.handler.class"),
            int("sasl.server.max.receive.size").default("524288"),
            long("delegation.token.expiry.check.interval.ms").default("3600000").min(1),
            long("delegation.token.expiry.time.ms").default("86400000").min(1),
            long("delegation.token.max.lifetime.ms").default("604800000").min(1),
            password("delegation.token.secret.key"),
            class("principal.builder.class")
                .default("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder")
                .live_per_broker(),
            long("connections.max.reauth.ms").default("0"),
        ],
    ),
    refused(
        "Kasen does not check permissions",
        &[
            string("authorizer.class.name").default(""),
            string("super.users").hidden(),
            boolean("allow.everyone.if.no.acl.found").default("true").hidden(),
        ],
    ),
    refused(
        "Kasen cannot load Java plug-ins",
        &[
            class("alter.config.policy.class.name"),
            class("create.topic.policy.class.name"),
            class("client.quota.callback.class"),
            list("config.providers").default("").live(),
        ],
    ),
    refused(
        "Kasen has no quotas or rate limits",
        &[
            int("max.connection.creation.rate").default(INT_MAX).min(0).live(),
            double("log.cleaner.io.max.bytes.per.second").default("1.7976931348623157E308").live(),
        ],
    ),
    refused("Kasen has no transactions", &[boolean("transaction.two.phase.commit.enable").default("false")]),
    refused(
        "Kasen takes as long to start as recovery needs",
        &[long("server.max.startup.time.ms").default(LONG_MAX).min(0).hidden()],
    ),
    refused(
        "Kasen has no tiered storage",
        &[
            boolean("remote.log.storage.system.enable").default("false"),
            string("remote.storage.url").hidden(),
            password("remote.storage.option.*").hidden(),
        ],
    ),
    refused(
        "Kasen limits the requests in memory for each connection, not in total",
        &[long("queued.max.request.bytes").default("-1")],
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
    refused(
        "Kasen has no schema registry, connectors, SQL or console",
        &[
            list("services").default("").hidden(),
            list("connect.file.roots").hidden(),
            list("connect.secret.roots").hidden(),
        ],
    ),
];
