//! The broker keys for TLS, logins, permissions, secrets and quotas.

use super::*;
use crate::protocol::PROTOCOL_NAMES;
use crate::security::{STANDARD_AUTHORIZER, super_users};

const PRINCIPALS: Allowed = Allowed::Form(
    |text| super_users(text).all(|principal| principal.contains(':')),
    "principals separated by semicolons, such as User:admin;User:CN=kasen-1",
);

pub(super) const SECTIONS: &[Section] = &[
    honoured(
        "TLS",
        &[
            string("ssl.keystore.location")
                .live_per_broker()
                .means("The file with the node's key and certificates"),
            string("ssl.keystore.type")
                .default("JKS")
                .live_per_broker()
                .means("JKS, PKCS12 or PEM; the file must hold PKCS#12 or PEM"),
            password("ssl.keystore.password").live_per_broker().means("Opens the key store"),
            password("ssl.key.password")
                .live_per_broker()
                .means("Opens the key in it, or an encrypted PEM key"),
            password("ssl.keystore.key").live_per_broker().means("The key as PEM text, in place of a file"),
            password("ssl.keystore.certificate.chain")
                .live_per_broker()
                .means("Its certificates as PEM text"),
            string("ssl.truststore.location")
                .live_per_broker()
                .means("The file with the authorities that are trusted"),
            string("ssl.truststore.type")
                .default("JKS")
                .live_per_broker()
                .means("JKS, PKCS12 or PEM; the file must hold PKCS#12 or PEM"),
            password("ssl.truststore.password").live_per_broker().means("Opens the trust store"),
            password("ssl.truststore.certificates")
                .live_per_broker()
                .means("The authorities as PEM text, in place of a file"),
            boolean("ssl.allow.dn.changes")
                .default("false")
                .means("Whether a certificate that replaces the node's may have another subject"),
            boolean("ssl.allow.san.changes")
                .default("false")
                .means("Whether it may lack some of its host names"),
            string("ssl.client.auth")
                .default("none")
                .one_of(&["required", "requested", "none"])
                .live_per_broker()
                .means(
                    "Whether clients show a certificate; SASL_SSL and HTTP read it only with their prefix",
                ),
            string("ssl.principal.mapping.rules")
                .default("DEFAULT")
                .means("How a certificate's subject becomes a user's name"),
            string("ssl.endpoint.identification.algorithm")
                .default("https")
                .live_per_broker()
                .means("Empty, a node does not check the host name in another's certificate"),
            list("ssl.enabled.protocols")
                .default("TLSv1.2,TLSv1.3")
                .live_per_broker()
                .means("The versions of TLS that are offered"),
            string("ssl.protocol")
                .default("TLSv1.3")
                .live_per_broker()
                .means("The newest version in which a node calls another"),
            list("ssl.cipher.suites")
                .default("")
                .live_per_broker()
                .means("The ciphers that are offered; unset, all"),
            class("ssl.engine.factory.class")
                .live_per_broker()
                .means("Only Kafka's own class, which is built in"),
            string("ssl.provider")
                .live_per_broker()
                .means("Kasen has its own TLS, so a FIPS provider is refused"),
        ],
    ),
    honoured(
        "Logins",
        &[
            list("sasl.enabled.mechanisms")
                .default("GSSAPI")
                .live_per_broker()
                .means("Some of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER and GSSAPI"),
            password("sasl.jaas.config").live_per_broker().means(
                "A mechanism's users and the node's own login; needs a listener and a mechanism as prefix",
            ),
            string("java.security.auth.login.config").hidden().means(
                "A JAAS file for mechanisms without sasl.jaas.config; also read from -D in KAFKA_OPTS",
            ),
            password("sasl.scram.initial.users")
                .hidden()
                .means("The first SCRAM users, such as SCRAM-SHA-512=[name=admin,password=secret]"),
            string("security.inter.broker.protocol").default("PLAINTEXT").one_of(PROTOCOL_NAMES).means(
                "Picks the listener that followers fetch from, in place of inter.broker.listener.name",
            ),
            string("sasl.mechanism.inter.broker.protocol")
                .default("GSSAPI")
                .live_per_broker()
                .means("How a node logs in to another broker"),
            string("sasl.mechanism.controller.protocol")
                .default("GSSAPI")
                .means("How it logs in to a controller"),
            long("connections.max.reauth.ms")
                .default("0")
                .means("Longest session before a client must log in again; 0 for no limit"),
            int("connection.failed.authentication.delay.ms")
                .default("100")
                .min(0)
                .means("Pause before a failed login is answered"),
            int("sasl.login.timeout.ms")
                .default("30000")
                .min(1)
                .hidden()
                .means("Time that a new connection has for TLS and its login"),
            int("sasl.server.max.receive.size").default("524288").means("Largest request before a login"),
            class("sasl.server.callback.handler.class").means("Only Kafka's own classes, which are built in"),
            class("sasl.client.callback.handler.class").means("The same"),
            class("sasl.login.callback.handler.class").means("The same"),
            class("sasl.login.class").means("The same"),
        ],
    ),
    honoured(
        "Kerberos",
        &[
            string("sasl.kerberos.service.name")
                .live_per_broker()
                .means("The first part of the nodes' principals"),
            list("sasl.kerberos.principal.to.local.rules")
                .default("DEFAULT")
                .live_per_broker()
                .means("How a Kerberos principal becomes a user's name"),
            string("java.security.krb5.conf")
                .hidden()
                .means("Must be the file that KRB5_CONFIG names; also read from -D in KAFKA_OPTS"),
        ],
    ),
    honoured(
        "OAuth tokens",
        &[
            string("sasl.oauthbearer.jwks.endpoint.url")
                .means("The provider's signing keys: file:, http: or https:"),
            long("sasl.oauthbearer.jwks.endpoint.refresh.ms")
                .default("3600000")
                .means("Time between reads of them"),
            long("sasl.oauthbearer.jwks.endpoint.retry.backoff.ms")
                .default("100")
                .means("First pause after a failed read"),
            long("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms")
                .default("10000")
                .means("Longest such pause"),
            string("sasl.oauthbearer.expected.issuer").means("The issuer that a token must name"),
            list("sasl.oauthbearer.expected.audience")
                .default("")
                .means("The audiences of which it must name one"),
            boolean("sasl.oauthbearer.allow.unverified.issuer")
                .default("false")
                .means("Whether the expected issuer may be unset"),
            boolean("sasl.oauthbearer.allow.unverified.audience")
                .default("false")
                .means("Whether the expected audience may be unset"),
            int("sasl.oauthbearer.clock.skew.seconds")
                .default("30")
                .means("How far the provider's clock may be off"),
            string("sasl.oauthbearer.sub.claim.name").default("sub").means("The claim with the user's name"),
            string("sasl.oauthbearer.scope.claim.name").default("scope").means("The claim with the scopes"),
            string("sasl.oauthbearer.token.endpoint.url").means("Where a node gets its own token"),
            string("sasl.oauthbearer.client.credentials.client.id").means("Its client id there"),
            password("sasl.oauthbearer.client.credentials.client.secret").means("Its client secret"),
            string("sasl.oauthbearer.scope").means("The scope that it asks for"),
            boolean("sasl.oauthbearer.header.urlencode")
                .default("false")
                .hidden()
                .means("Whether it URL-encodes the id and the secret"),
            int("sasl.login.connect.timeout.ms")
                .means("Longest wait to reach the provider; unset, 10 seconds"),
            int("sasl.login.read.timeout.ms").means("Longest wait for its answer; unset, 10 seconds"),
            long("sasl.login.retry.backoff.ms")
                .default("100")
                .means("First pause after a failed call for a token"),
            long("sasl.login.retry.backoff.max.ms").default("10000").means("Longest such pause"),
            double("sasl.login.refresh.window.factor")
                .default("0.8")
                .live_per_broker()
                .means("Share of a token's life after which it is renewed"),
            double("sasl.login.refresh.window.jitter")
                .default("0.05")
                .live_per_broker()
                .means("Most that is added to that share at random"),
            short("sasl.login.refresh.min.period.seconds")
                .default("60")
                .live_per_broker()
                .means("Shortest time before a renewal"),
            short("sasl.login.refresh.buffer.seconds")
                .default("300")
                .live_per_broker()
                .means("Shortest time from a renewal to the expiry"),
            class("sasl.oauthbearer.jwt.retriever.class")
                .default("org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever")
                .means("Only Kafka's own classes, which are built in"),
            class("sasl.oauthbearer.jwt.validator.class")
                .default("org.apache.kafka.common.security.oauthbearer.DefaultJwtValidator")
                .means("The same"),
        ],
    ),
    honoured(
        "Permissions and the audit log",
        &[
            string("authorizer.class.name")
                .default("")
                .refused_if(
                    |class| !class.is_empty() && class != STANDARD_AUTHORIZER,
                    "Kasen cannot load Java plug-ins or read ACLs from ZooKeeper; use \
                     org.apache.kafka.metadata.authorizer.StandardAuthorizer, which is built in",
                )
                .means("With org.apache.kafka.metadata.authorizer.StandardAuthorizer, ACLs are enforced"),
            string("super.users").allow(PRINCIPALS).hidden().means("Who may do anything"),
            boolean("allow.everyone.if.no.acl.found")
                .default("false")
                .hidden()
                .means("Whether a resource that no ACL names is open to all"),
            string("audit.log.file")
                .hidden()
                .means("A file for the audit log; unset, it is part of the node's log"),
            list("http.allowed.hosts")
                .default("")
                .hidden()
                .means("Further host names and origins that HTTP accepts, such as a proxy's"),
            list("http.login.listeners")
                .default("")
                .hidden()
                .means("The listeners whose users may log in over HTTP; empty for those of the clients"),
        ],
    ),
    honoured(
        "Values from files and the environment",
        &[
            list("config.providers").default("").live().means("The names that references may start with"),
            class("config.providers.*.class")
                .hidden()
                .means("Kafka's FileConfigProvider, DirectoryConfigProvider or EnvVarConfigProvider"),
            list("config.providers.*.param.allowed.paths")
                .hidden()
                .means("The only files and directories that it reads"),
            string("config.providers.*.param.allowlist.pattern")
                .hidden()
                .means("A regular expression for the only variables that it reads"),
        ],
    ),
    honoured(
        "Quotas",
        &[
            int("quota.window.size.seconds").default("1").min(1).means(
                "Sizes the bursts of bytes, request time and new connections that a quota lets through",
            ),
            int("quota.window.num")
                .default("11")
                .min(1)
                .means("For how many windows request time is remembered"),
            int("controller.quota.window.size.seconds")
                .default("1")
                .min(1)
                .means("The window for topic changes"),
            int("controller.quota.window.num")
                .default("11")
                .min(1)
                .means("How many such windows' worth of topic changes may come at once"),
            int("max.connection.creation.rate")
                .default(INT_MAX)
                .min(0)
                .refused_if(|rate| rate == "0", "nobody could connect; raise it")
                .live()
                .means("Most new connections a second; with a listener's prefix, on that listener"),
            long("queued.max.request.bytes")
                .default("536870912")
                .means("Most memory for large requests that are being received or handled; -1 for no limit"),
        ],
    ),
    harmless(
        "they pick parts of Java's TLS, and Kasen has its own",
        &[
            string("ssl.keymanager.algorithm").default("SunX509").live_per_broker(),
            string("ssl.trustmanager.algorithm").default("PKIX").live_per_broker(),
            string("ssl.secure.random.implementation").live_per_broker(),
        ],
    ),
    harmless(
        "Kasen gets a Kerberos ticket from the keytab whenever it needs one",
        &[
            string("sasl.kerberos.kinit.cmd").default("/usr/bin/kinit").live_per_broker(),
            long("sasl.kerberos.min.time.before.relogin").default("60000").live_per_broker(),
            double("sasl.kerberos.ticket.renew.jitter").default("0.05").live_per_broker(),
            double("sasl.kerberos.ticket.renew.window.factor").default("0.8").live_per_broker(),
        ],
    ),
    harmless(
        "no listener waits for the ACLs: until they are loaded, only super users are allowed",
        &[list("early.start.listeners")],
    ),
    refused(
        "Kasen gets no token by a signed assertion, only by a client secret or from a file",
        &[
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
        ],
    ),
    refused(
        "Kasen has no delegation tokens",
        &[
            long("delegation.token.expiry.check.interval.ms").default("3600000").min(1),
            long("delegation.token.expiry.time.ms").default("86400000").min(1),
            long("delegation.token.max.lifetime.ms").default("604800000").min(1),
            password("delegation.token.secret.key"),
        ],
    ),
];
