//! Listeners with TLS. The shapes of certificates and stores are tested in `kasen-tls` itself.

mod reload;

use std::io::Read;

use kasen_wire::ErrorCode;
use kasen_wire::access::Operation;
use kasen_wire::messages::{ApiVersionsRequest, MetadataRequest};

use super::{AUTHORIZER, allow, sasl_settings, send_password};
use crate::harness::*;

const PASSWORD: &str = "store-secret";
const TLS_LISTENER: [(&str, &str); 2] = [
    ("listener.security.protocol.map", "PLAINTEXT:SSL,CONTROLLER:PLAINTEXT"),
    ("inter.broker.listener.name", "PLAINTEXT"),
];

fn node(ca: &Authority, own: &Issued, settings: &[(&str, &str)]) -> Node {
    Node::with(&[&TLS_LISTENER, &ca.settings(Some(own))[..], settings].concat())
}

/// What a client is told when it is not served.
fn try_use(node: &Node, tls: &Tls) -> Attempt<Connection> {
    let mut connection = Connection::try_open_tls(&node.address(), tls).map_err(|error| error.to_string())?;
    connection.try_call(0, &ApiVersionsRequest::default()).map_err(|error| error.to_string())?;
    Ok(connection)
}

#[track_caller]
fn refusal(node: &Node, tls: &Tls) -> String {
    try_use(node, tls).err().expect("the connection is refused")
}

#[test]
fn a_node_takes_stores_as_pem_files_pem_text_or_pkcs12() {
    let ca = Authority::new();
    let (own, alice) = (ca.issue("CN=node"), ca.issue("CN=alice"));
    let one_line = |text: &str| text.replace('\n', " ");
    let stores: [&[(&str, &str)]; 3] = [
        &ca.settings(Some(&own)),
        &[
            ("ssl.keystore.type", "PEM"),
            ("ssl.keystore.key", &one_line(&own.key_pem)),
            ("ssl.keystore.certificate.chain", &one_line(&own.certificate_pem)),
            ("ssl.truststore.type", "PEM"),
            ("ssl.truststore.certificates", &one_line(&std::fs::read_to_string(&ca.truststore).unwrap())),
        ],
        &[
            ("ssl.keystore.location", &ca.file(own.pkcs12(PASSWORD))),
            ("ssl.keystore.password", PASSWORD),
            ("ssl.key.password", PASSWORD),
            ("ssl.truststore.location", &ca.file(ca.pkcs12(PASSWORD))),
            ("ssl.truststore.password", PASSWORD),
        ],
    ];
    for store in stores {
        let node = Node::with(&[&TLS_LISTENER, store, &[("ssl.client.auth", "required")]].concat());
        let connection = try_use(&node, &ca.client(Some(&alice))).unwrap();
        assert_eq!(connection.stream.server_certificate(), own.certificate_der);
    }
}

#[test]
fn a_store_that_cannot_be_used_stops_the_start() {
    let ca = Authority::new();
    let (java, archive) =
        (ca.file(b"\xfe\xed\xfe\xed\0\0\0\x02"), ca.file(ca.issue("CN=node").pkcs12(PASSWORD)));
    let conversion = format!("keytool -importkeystore -srckeystore '{java}' -destkeystore '{java}.p12'");
    for (path, remedy) in [(&java, &conversion[..]), (&archive, "ssl.keystore.password")] {
        let store = [("ssl.keystore.location", &path[..]), ("ssl.keystore.password", "wrong-secret")];
        let error = Node::prepare(&[TLS_LISTENER, store].concat()).restart_fails();
        assert_mentions(&error, &["PLAINTEXT", "ssl.keystore.location", remedy]);
        assert!(!error.contains("wrong-secret"), "{error}");
    }
}

#[test]
fn a_mapped_certificate_is_the_user_that_acls_name() {
    let ca = Authority::new();
    let settings = [
        AUTHORIZER,
        ("super.users", "User:CN=root,O=Example"),
        ("ssl.client.auth", "requested"),
        ("ssl.principal.mapping.rules", "RULE:^CN=(.*?),OU=Apps,.*$/$1/L,DEFAULT"),
    ];
    let node = node(&ca, &ca.issue("CN=node"), &settings);
    let connect =
        |subject: Option<&str>| try_use(&node, &ca.client(subject.map(|it| ca.issue(it)).as_ref())).unwrap();
    let mut admin = connect(Some("CN=root,O=Example"));
    admin.create_topic("events", 1, &[]);
    allow(&mut admin, "billing", Operation::Write, "Topic:events");

    let writes = |subject| connect(subject).try_produce("events", 0, batch(&["a"])).error_code;
    eventually("the ACL applies", || writes(Some("CN=Billing,OU=Apps,O=Example")) == ErrorCode::NONE);
    for other in [Some("CN=billing,OU=People,O=Example"), Some("CN=root"), None] {
        assert_eq!(writes(other), ErrorCode::TOPIC_AUTHORIZATION_FAILED, "{other:?}");
    }
}

#[test]
fn missing_expired_untrusted_and_unmapped_client_certificates_are_refused() {
    let (ca, other) = (Authority::new(), Authority::new());
    let own = ca.issue("CN=node,OU=Apps");
    for version in ["TLSv1.2", "TLSv1.3"] {
        let rules = ("ssl.principal.mapping.rules", "RULE:CN=(.*),OU=Apps/$1/");
        let node =
            node(&ca, &own, &[("ssl.client.auth", "required"), ("ssl.enabled.protocols", version), rules]);
        for (shown, logged) in [
            (None, "sent no certificate"),
            (Some(ca.issue_expired("CN=alice,OU=Apps")), "expired on"),
            (Some(other.issue("CN=alice,OU=Apps")), "is not trusted"),
            (Some(ca.issue("CN=alice")), "matches none of ssl.principal.mapping.rules"),
        ] {
            refusal(&node, &ca.client(shown.as_ref()));
            node.wait_for_log(logged);
        }
        try_use(&node, &ca.client(Some(&ca.issue("CN=alice,OU=Apps")))).unwrap();
    }
}

#[test]
fn a_requested_certificate_may_be_absent_but_not_false() {
    let ca = Authority::new();
    let node = node(&ca, &ca.issue("CN=node"), &[("ssl.client.auth", "requested")]);
    try_use(&node, &ca.client(None)).unwrap();
    refusal(&node, &ca.client(Some(&Authority::new().issue("CN=alice"))));
}

#[test]
fn a_sasl_listener_demands_certificates_only_by_its_own_setting() {
    let ca = Authority::new();
    let own = ca.issue("CN=node");
    let protocols = ("listener.security.protocol.map", "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_PLAINTEXT");
    let mut node =
        node(&ca, &own, &[sasl_settings(), vec![protocols, ("ssl.client.auth", "required")]].concat());
    let mut connection = try_use(&node, &ca.client(None)).unwrap();
    assert_eq!(send_password(&mut connection, "alice", "alice-secret").error_code, ErrorCode::NONE);

    node.set("listener.name.plaintext.ssl.client.auth", "required");
    node.restart();
    refusal(&node, &ca.client(None));
    try_use(&node, &ca.client(Some(&own))).unwrap();
}

#[test]
fn a_node_with_an_expired_certificate_says_so_and_is_refused() {
    let ca = Authority::new();
    let node = node(&ca, &ca.issue_expired("CN=node"), &[]);
    node.wait_for_log("expired on");
    assert_mentions(&refusal(&node, &ca.client(None)), &["expired on"]);
}

#[test]
fn plaintext_gets_an_alert_and_a_line_in_the_log() {
    const ALERT: u8 = 21;
    let ca = Authority::new();
    let node = node(&ca, &ca.issue("CN=node"), &[]);
    let (mut connection, mut answer) = (Connection::open(&node.address()), Vec::new());
    connection.send(12, &MetadataRequest::default());
    connection.stream.read_to_end(&mut answer).unwrap();
    assert_eq!(answer[0], ALERT);
    drop(connection);
    node.wait_for_log("does not speak TLS");
}

#[test]
fn tls_to_a_plaintext_listener_gets_a_line_in_the_log() {
    let node = Node::start();
    refusal(&node, &Authority::new().client(None));
    node.wait_for_log("TLS");
}

#[test]
fn large_batches_come_back_whole_from_files() {
    let ca = Authority::new();
    let (mut node, tls) = (node(&ca, &ca.issue("CN=node"), &[]), ca.client(None));
    let text = |length: usize| String::from_iter((0..length).map(|at| char::from(b'a' + (at % 23) as u8)));
    let written = [1, 16_384, 262_144, 900_001, 40, 700_000, 33_000].map(text);
    let mut connection = Connection::open_tls(&node.address(), &tls);
    connection.create_topic("events", 1, &[]);
    let pending =
        written.each_ref().map(|it| connection.send(12, &produce_request("events", 0, -1, batch(&[it]))));
    for answer in pending.map(|pending| connection.receive(pending)) {
        assert_eq!(answer.responses[0].partition_responses[0].error_code, ErrorCode::NONE);
    }
    assert!(values(&connection.fetch_all("events", 0)) == written);

    // A new process checks a range before it sends it straight from the file.
    node.restart();
    for _ in 0..2 {
        assert!(values(&try_use(&node, &tls).unwrap().fetch_all("events", 0)) == written);
    }
}

#[test]
fn the_load_generator_uses_tls_and_logs_in() {
    let ca = Authority::new();
    let protocols = ("listener.security.protocol.map", "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_PLAINTEXT");
    let node = node(&ca, &ca.issue("CN=node"), &[sasl_settings(), vec![protocols]].concat());
    let bench = |password: &str| {
        let file = ca.file(format!(
            "security.protocol=SASL_SSL\nssl.truststore.location={}\nsasl.mechanism=PLAIN\nsasl.jaas.config=\
             org.apache.kafka.common.security.plain.PlainLoginModule required username=\"admin\" \
             password=\"{password}\";",
            ca.truststore
        ));
        let args =
            ["bench", "fetch", "--requests=8", "--json", "-b", &node.address(), "--command-config", &file];
        let output = kasen().args(args).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_mentions(&bench("admin-secret"), &[r#""records_written":2048"#, r#""records_read":8192"#]);
    assert_mentions(&bench("wrong"), &["cannot log in"]);
}
