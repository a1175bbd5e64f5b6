//! Listeners' protocols, and the settings for TLS, logins and permissions.

use kasen_settings::{Notice, Protocol, Scope, Settings, Sources, is_secret, validate_live_values};

use crate::{load, stored};

const SECURED: &str = "listeners=OUT://:1,IN://:2,QUORUM://:3\ncontroller.listener.names=QUORUM\n\
    listener.security.protocol.map=OUT:SASL_SSL,IN:SSL,QUORUM:SSL\ninter.broker.listener.name=IN\n";

fn secured(more: &str) -> Settings {
    load(&format!("{SECURED}{more}"), &[]).0
}

fn value(settings: &Settings, listener: &str, mechanism: Option<&str>, key: &str) -> Option<String> {
    settings.security_values(listener, mechanism).remove(key)
}

#[test]
fn a_listener_has_the_protocol_of_the_map_or_of_its_name() {
    let node = secured("");
    assert_eq!(["out", "IN"].map(|name| node.protocol_of(name)), [Protocol::SaslSsl, Protocol::Ssl]);
    assert_eq!(load("listeners=ssl://:1", &[]).0.listeners[0].protocol, Protocol::Ssl);

    let broker = secured("process.roles=broker\nlisteners=IN://:2\ncontroller.quorum.voters=2@localhost:3");
    assert_eq!(broker.protocol_of(broker.controller_listener.as_deref().unwrap()), Protocol::Ssl);
}

#[test]
fn the_protocol_between_brokers_picks_their_listener() {
    let chosen = |file: &str| load(file, &[]).0.replication.inter_broker_listener;
    assert_eq!(chosen("listeners=PLAINTEXT://:1,SSL://:2\nsecurity.inter.broker.protocol=SSL"), "SSL");
    assert_eq!(
        chosen(&format!("{SECURED}inter.broker.listener.name=\nsecurity.inter.broker.protocol=SSL")),
        "IN"
    );
    assert_eq!(chosen(&format!("{SECURED}security.inter.broker.protocol=SSL")), "IN");
}

#[test]
fn a_mechanisms_value_wins_over_its_listeners_and_that_over_the_nodes() {
    const KEY: &str = "connections.max.reauth.ms";
    let file = format!("{SECURED}{KEY}=1\nlistener.name.OUT.{KEY}=2");
    let (node, _) =
        load(&file, &[("KAFKA_LISTENER_NAME_OUT_SCRAM___SHA___256_CONNECTIONS_MAX_REAUTH_MS", "3")]);
    let asked = [("IN", None), ("OUT", None), ("OUT", Some("PLAIN")), ("OUT", Some("SCRAM-SHA-256"))];
    assert_eq!(
        asked.map(|(listener, mechanism)| value(&node, listener, mechanism, KEY).unwrap()),
        ["1", "2", "2", "3"]
    );
}

#[test]
fn a_jaas_line_counts_only_for_the_mechanism_that_it_names() {
    let node = secured(
        "sasl.jaas.config=a\nlistener.name.out.sasl.jaas.config=b\nlistener.name.out.PLAIN.sasl.jaas.config=c",
    );
    let line = |mechanism| value(&node, "OUT", mechanism, "sasl.jaas.config");
    assert_eq!([line(None), line(Some("GSSAPI")), line(Some("PLAIN"))], [None, None, Some("c".into())]);
}

#[test]
fn a_jaas_file_is_taken_from_the_options_for_a_jvm() {
    let options = "-Xmx1G -Djava.security.auth.login.config=/etc/jaas.conf -Dother=1";
    let (node, notices) = load(SECURED, &[("KAFKA_OPTS", options)]);
    assert_eq!(value(&node, "OUT", None, "java.security.auth.login.config").unwrap(), "/etc/jaas.conf");
    assert_eq!(notices, []);
}

#[test]
fn sasl_ssl_asks_for_certificates_only_by_its_own_key() {
    let auth = |node: &Settings| ["IN", "OUT"].map(|listener| value(node, listener, None, "ssl.client.auth"));
    assert_eq!(auth(&secured("ssl.client.auth=required")), [Some("required".into()), None]);
    assert_eq!(auth(&secured("listener.name.out.ssl.client.auth=required")), [None, Some("required".into())]);
}

#[test]
fn https_borrows_from_the_listener_that_takes_certificates() {
    let file = "http.listeners=https://:8443\nssl.keystore.location=all\nssl.truststore.location=all\n\
                listener.name.in.ssl.truststore.location=in\nlistener.name.http.ssl.key.password=own\n";
    let keys = ["ssl.keystore.location", "ssl.truststore.location", "ssl.key.password", "ssl.client.auth"];
    let values = |more| keys.map(|key| value(&secured(&format!("{file}{more}")), "HTTP", None, key).unwrap());
    assert_eq!(values(""), ["all", "all", "own", "none"]);
    // The certificates of the inter-broker listener count only if they are asked to.
    assert_eq!(values("ssl.client.auth=required"), ["all", "all", "own", "none"]);
    assert_eq!(
        values("ssl.client.auth=required\nhttp.login.listeners=in"),
        ["all", "in", "own", "requested"]
    );
    assert_eq!(values("listener.name.http.ssl.client.auth=required")[3], "required");
}

#[test]
fn http_demands_a_login_once_a_listener_for_callers_does() {
    let quorum = "controller.listener.names=SSL\nssl.client.auth=required\nlisteners=SSL://:2";
    for (file, is_demanded) in [
        ("ssl.client.auth=required", false),
        ("listeners=SSL://:1\nssl.client.auth=requested", false),
        ("listeners=PLAINTEXT://:1,SSL://:2\nssl.client.auth=required", true),
        ("listeners=PLAINTEXT://:1,SASL_PLAINTEXT://:2", true),
        (&format!("{quorum},PLAINTEXT://:1"), false),
        (&format!("{quorum}\nprocess.roles=controller"), true),
    ] {
        assert_eq!(load(file, &[]).0.http.demands_login, is_demanded, "{file}");
    }
}

#[test]
fn semicolons_separate_super_users_and_a_resource_without_acls_is_closed() {
    let file = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
                super.users=User:admin ; User:CN=node,O=Example;";
    let authorizer = load(file, &[]).0.security.authorizer.unwrap();
    assert_eq!(authorizer.super_users, ["User:admin", "User:CN=node,O=Example"]);
    assert!(!authorizer.allow_if_no_acl);
}

#[test]
fn security_that_cannot_work_stops_the_start() {
    let cases = [
        (SECURED, "listener.security.protocol.map=OUT:SSL,IN:SSL", "add QUORUM:SASL_SSL to"),
        (SECURED, "listener.security.protocol.map=OUT:SSL,OUT:PLAINTEXT", "two protocols"),
        (SECURED, "security.inter.broker.protocol=SASL_SSL", "IN, which uses SSL"),
        ("", "security.inter.broker.protocol=SSL", "add a listener with this protocol"),
        (
            SECURED,
            "inter.broker.listener.name=OUT\nsasl.enabled.mechanisms=PLAIN",
            "inter.broker.protocol=GSSAPI",
        ),
        (
            "listeners=PLAINTEXT://:1,SASL_SSL://:2\ncontroller.listener.names=SASL_SSL\n",
            "listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN",
            "controller.protocol=GSSAPI",
        ),
        (
            "listener.security.protocol.map=HTTP:SSL\nlisteners=HTTP://:1\n",
            "http.listeners=https://:2",
            "choose another",
        ),
        ("", "authorizer.class.name=kafka.security.authorizer.AclAuthorizer", "StandardAuthorizer"),
        ("", "super.users=admin", "User:admin"),
        ("", "principal.builder.class=com.example.Builder", "Java plug-ins"),
        ("", "delegation.token.secret.key=k", "no delegation tokens"),
    ];
    for (context, setting, remedy) in cases {
        let sources = Sources { file: format!("{context}{setting}").into(), ..Sources::default() };
        let error = Settings::load(&sources).expect_err(setting).to_string();
        assert!(error.contains(remedy), "{error}");
    }
}

#[test]
fn a_setting_that_protects_nothing_gets_a_warning() {
    let authorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n";
    for (context, setting, warning) in [
        ("", "ssl.keystore.location=node.p12", "no effect without TLS"),
        ("", "sasl.enabled.mechanisms=PLAIN", "no effect without SASL"),
        ("", "super.users=User:admin", "set authorizer.class.name"),
        (authorizer, "super.users=User:a, User:b", "with semicolons"),
        ("listeners=SASL_SSL://:1\n", "ssl.client.auth=required", "listener.name.NAME.ssl.client.auth"),
        (SECURED, "sasl.jaas.config=line", "without a listener and a mechanism"),
        (SECURED, "listener.name.in.plain.sasl.jaas.config=line", "no effect without SASL"),
        (SECURED, "listener.name.oot.ssl.client.auth=required", "names no listener"),
        (SECURED, "listener.name.out.scram.sasl.jaas.config=line", "not a setting"),
    ] {
        let notices = load(&format!("{context}{setting}"), &[]).1;
        let warnings =
            Vec::from_iter(notices.iter().filter(|notice| notice.is_warning()).map(Notice::to_string));
        assert!(matches!(&warnings[..], [only] if only.contains(warning)), "{setting}: {warnings:?}");
    }
}

#[test]
fn a_listeners_stores_change_live() {
    let node = secured("ssl.keystore.location=old");
    let change = stored(&[("listener.name.out.ssl.keystore.location", "new")]);
    node.validate_dynamic(Scope::Broker, &change).unwrap();
    let changed = node.with_stored(Scope::Broker, &change);
    assert_eq!(
        ["OUT", "IN"].map(|at| value(&changed, at, None, "ssl.keystore.location").unwrap()),
        ["new", "old"]
    );
}

#[test]
fn a_live_change_that_would_not_take_effect_fails() {
    let node = secured("ssl.client.auth=required\nlistener.name.out.plain.sasl.jaas.config=line");
    for (name, text, remedy, is_so_on_every_node) in [
        ("ssl.keystore.location", "new", "one listener at a time", true),
        ("listener.name.out.ssl.client.auth", "required", "restart", true),
        ("listener.name.out.sasl.enabled.mechanisms", "PLAIN", "restart", true),
        ("listener.name.out.plain.sasl.jaas.config", "line", "restart", true),
        ("listener.name.out.sasl.oauthbearer.jwks.endpoint.url", "file:keys", "restart", true),
        ("config.providers", "file", "restart", true),
        ("listener.name.in.ssl.client.auth", "none", "restart", false),
        ("listener.name.other.ssl.keystore.location", "new", "names no listener", false),
        ("listener.name.out.ssl.key.password", "${file:secrets:password}", "give the value itself", false),
    ] {
        let change = stored(&[(name, text)]);
        let error = node.validate_dynamic(Scope::Broker, &change).expect_err(name).to_string();
        assert!(error.contains(remedy), "{error}");
        assert_eq!(validate_live_values(Scope::Broker, &change).is_err(), is_so_on_every_node, "{name}");
    }
}

#[test]
fn a_default_that_an_open_node_stored_neither_blocks_changes_nor_opens_a_listener() {
    let earlier = stored(&[("ssl.client.auth", "none"), ("config.providers", "")]);
    Settings::default().validate_dynamic(Scope::Broker, &earlier).unwrap();

    let node = secured("ssl.client.auth=required").with_stored(Scope::Broker, &earlier);
    assert_eq!(value(&node, "IN", None, "ssl.client.auth").unwrap(), "required");
    let mut more = earlier;
    more.insert("max.connections".into(), "7".into());
    node.validate_dynamic(Scope::Broker, &more).unwrap();
}

#[test]
fn passwords_and_unknown_keys_are_secret() {
    for name in ["ssl.key.password", "listener.name.a.plain.sasl.jaas.config", "ssl.key.pasword"] {
        assert!(is_secret(name), "{name}");
    }
    for name in ["listener.name.a.ssl.keystore.location", "retention.ms", "consumer.session.timeout.ms"] {
        assert!(!is_secret(name), "{name}");
    }
}
