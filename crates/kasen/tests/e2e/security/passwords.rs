//! PLAIN and SCRAM logins, by a client that shares no code with the node.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kasen_wire::ErrorCode;
use kasen_wire::messages::{MetadataRequest, SaslAuthenticateRequest, SaslHandshakeRequest};

use super::PLAIN_USERS;
use crate::harness::{Connection, Node, assert_mentions, retry};

const SHA_256: &str = "SCRAM-SHA-256";
const SHA_512: &str = "SCRAM-SHA-512";
const CLIENT_NONCE: &str = "client-nonce";

/// One that asks for a login, beside an open one for the node's own use.
pub(super) const LISTENERS: [(&str, &str); 2] = [
    ("listeners", "PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0"),
    (
        "listener.security.protocol.map",
        "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    ),
];

pub(super) fn node_asking_for(mechanisms: &str, settings: &[(&str, &str)]) -> Node {
    let logins =
        [("sasl.enabled.mechanisms", mechanisms), ("connection.failed.authentication.delay.ms", "0")];
    Node::with(&[&LISTENERS, &logins, settings].concat())
}

/// One login, on a connection of its own.
pub(super) struct Attempt<'a> {
    node: &'a Node,
    connection: Connection,
    logged_before: usize,
}

impl Attempt<'_> {
    #[track_caller]
    pub fn begin<'a>(node: &'a Node, mechanism: &str) -> Attempt<'a> {
        let logged_before = node.logs().len();
        let mut connection = Connection::open(&node.listener("SASL_PLAINTEXT"));
        let handshake = connection.call(1, &SaslHandshakeRequest { mechanism: mechanism.into() });
        assert_eq!(handshake.error_code, ErrorCode::NONE, "{handshake:?}");
        Attempt { node, connection, logged_before }
    }

    /// The node's reply, or the message with which it refuses and hangs up.
    #[track_caller]
    pub fn send(&mut self, token: &str) -> Result<String, String> {
        let response =
            self.connection.call(2, &SaslAuthenticateRequest { auth_bytes: token.to_owned().into() });
        if response.error_code == ErrorCode::NONE {
            return Ok(String::from_utf8(response.auth_bytes.to_vec()).unwrap());
        }
        assert_eq!(response.error_code, ErrorCode::SASL_AUTHENTICATION_FAILED);
        self.connection.expect_close();
        Err(response.error_message.unwrap())
    }

    #[track_caller]
    pub fn expect_user(mut self, user: &str) {
        assert_eq!(self.connection.call(12, &MetadataRequest::default()).brokers.len(), 1);
        self.expect_audit(&format!("\"User:{user}\""));
    }

    #[track_caller]
    pub fn expect_audit(&self, text: &str) {
        retry(&format!("the node logs {text:?}"), || {
            let logged = self.node.logs().split_off(self.logged_before);
            if logged.contains(text) { Ok(()) } else { Err(logged) }
        });
    }
}

fn start() -> Node {
    let users = "SCRAM-SHA-256=[name=alice,password=alice-secret,iterations=5000],\
        SCRAM-SHA-512=[name=alice,password=alice-secret],\
        SCRAM-SHA-256=[name=\"a,b=é\",password=Ⅸ,iterations=5000]";
    node_asking_for(
        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        &[
            ("listener.name.sasl_plaintext.plain.sasl.jaas.config", PLAIN_USERS),
            ("sasl.scram.initial.users", users),
        ],
    )
}

/// A SCRAM login that has been challenged.
struct Scram<'a> {
    attempt: Attempt<'a>,
    mechanism: &'a str,
    transcript: String,
    nonce: String,
    salt: Vec<u8>,
    iterations: NonZeroU32,
}

impl<'a> Scram<'a> {
    fn begin(node: &'a Node, mechanism: &'a str, user: &str) -> Scram<'a> {
        Scram::with(node, mechanism, "n,,", &format!("n={user},r={CLIENT_NONCE}"))
    }

    fn with(node: &'a Node, mechanism: &'a str, header: &str, bare: &str) -> Scram<'a> {
        let mut attempt = Attempt::begin(node, mechanism);
        let challenge = attempt.send(&format!("{header}{bare}")).unwrap();
        let fields = Vec::from_iter(challenge.split(',').map(|field| &field[2..]));
        let (salt, iterations) = (BASE64_STANDARD.decode(fields[1]).unwrap(), fields[2].parse().unwrap());
        Scram {
            attempt,
            mechanism,
            transcript: format!("{bare},{challenge}"),
            nonce: fields[0].into(),
            salt,
            iterations,
        }
    }

    /// The final message that starts with `signed`, and the reply of a server that knows the password.
    fn prove(&self, password: &str, signed: &str) -> (String, String) {
        let (keyed, derivation) = match self.mechanism {
            SHA_256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
            _ => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
        };
        let sign = |key: &[u8], text: &str| {
            hmac::sign(&hmac::Key::new(keyed, key), text.as_bytes()).as_ref().to_vec()
        };
        let mut salted = vec![0; keyed.digest_algorithm().output_len()];
        pbkdf2::derive(derivation, self.iterations, &self.salt, password.as_bytes(), &mut salted);
        let (client_key, transcript) = (sign(&salted, "Client Key"), format!("{},{signed}", self.transcript));
        let signature = sign(digest::digest(keyed.digest_algorithm(), &client_key).as_ref(), &transcript);
        let proof = Vec::from_iter(client_key.iter().zip(signature).map(|(key, mask)| key ^ mask));
        let verifier = sign(&sign(&salted, "Server Key"), &transcript);
        (
            format!("{signed},p={}", BASE64_STANDARD.encode(proof)),
            format!("v={}", BASE64_STANDARD.encode(verifier)),
        )
    }

    fn finish(&mut self, password: &str) -> Result<(), String> {
        self.finish_with(password, &format!("c=biws,r={}", self.nonce))
    }

    fn finish_with(&mut self, password: &str, signed: &str) -> Result<(), String> {
        let (message, verifier) = self.prove(password, signed);
        self.attempt.send(&message).map(|reply| assert_eq!(reply, verifier))
    }
}

#[test]
fn plain_admits_a_user_only_as_itself() {
    let node = start();
    for message in ["\0alice\0alice-secret", "alice\0alice\0alice-secret"] {
        let mut attempt = Attempt::begin(&node, "PLAIN");
        assert_eq!(attempt.send(message).as_deref(), Ok(""));
        attempt.expect_user("alice");
    }
    let invalid = "Authentication failed: Invalid username or password";
    let cases = [
        ("\0alice\0bob-secret", invalid, "wrong password"),
        ("\0alice\0alice-secre", invalid, "wrong password"),
        ("\0ghost\0alice-secret", invalid, "unknown user"),
        ("admin\0alice\0alice-secret", "different from username", "different from username"),
        ("\0\0alice-secret", "username not specified", "username not specified"),
        ("\0alice\0", "password not specified", "password not specified"),
        ("\0alice\0alice-secret\0", "separated by NUL", "separated by NUL"),
        ("", "separated by NUL", "separated by NUL"),
    ];
    for (message, told, audited) in cases {
        let mut attempt = Attempt::begin(&node, "PLAIN");
        let refusal = attempt.send(message).unwrap_err();
        assert!(refusal.ends_with(told), "{refusal}");
        attempt.expect_audit(audited);
    }
    assert!(!node.logs().contains("-secre"), "{}", node.logs());
}

#[test]
fn scram_proves_the_password_to_both_sides() {
    let node = start();
    let cases = [
        (SHA_256, "alice", "alice-secret", "alice"),
        (SHA_512, "alice", "alice-secret", "alice"),
        (SHA_256, "a=2Cb=3Dé", "Ⅸ", "a,b=é"),
    ];
    for (mechanism, sent_name, password, user) in cases {
        let mut scram = Scram::begin(&node, mechanism, sent_name);
        scram.finish(password).unwrap();
        scram.attempt.expect_user(user);
    }
}

#[test]
fn scram_treats_an_unknown_user_as_a_wrong_password() {
    let mut node = start();
    let observe = |node: &Node, mechanism, user, reason| {
        let mut scram = Scram::begin(node, mechanism, user);
        let refusal = scram.finish("guess").unwrap_err();
        scram.attempt.expect_audit(reason);
        let is_text = scram.salt.iter().all(u8::is_ascii_alphanumeric);
        (scram.salt, (refusal, scram.iterations, is_text))
    };
    let mut salts = Vec::new();
    for mechanism in [SHA_256, SHA_512] {
        let (_, real) = observe(&node, mechanism, "alice", "wrong password");
        for user in ["ghost", "phantom"] {
            let (salt, decoy) = observe(&node, mechanism, user, "unknown user");
            assert_eq!(decoy, real);
            assert!(!salts.contains(&salt));
            salts.push(salt);
        }
    }
    node.restart();
    assert_eq!(observe(&node, SHA_256, "ghost", "unknown user").0, salts[0]);
}

#[test]
fn scram_accepts_exactly_two_forms_of_the_final_nonce() {
    let node = start();
    let cases = [
        ("NONCE", true),
        // As librdkafka sends it before 2.6.1.
        ("client-nonceNONCE", true),
        ("client-nonceclient-nonceNONCE", false),
        ("xNONCE", false),
        ("NONCEx", false),
        ("client-nonce", false),
        ("", false),
    ];
    for (form, is_accepted) in cases {
        let mut scram = Scram::begin(&node, SHA_256, "alice");
        let signed = format!("c=biws,r={}", form.replace("NONCE", &scram.nonce));
        assert_eq!(scram.finish_with("alice-secret", &signed).is_ok(), is_accepted, "{form}");
        scram.attempt.expect_audit(if is_accepted { "User:alice" } else { "wrong nonce" });
    }
}

#[test]
fn a_recorded_scram_login_cannot_be_replayed() {
    let node = start();
    let mut first = Scram::begin(&node, SHA_256, "alice");
    let (recorded, _) = first.prove("alice-secret", &format!("c=biws,r={}", first.nonce));
    first.attempt.send(&recorded).unwrap();
    Scram::begin(&node, SHA_256, "alice").attempt.send(&recorded).unwrap_err();
}

#[test]
fn scram_ignores_unknown_extensions() {
    let node = start();
    for extensions in ["x=1", "traceId=a=b,tokenauth=false"] {
        let mut scram = Scram::with(&node, SHA_256, "n,,", &format!("n=alice,r=abc,{extensions}"));
        scram.finish_with("alice-secret", &format!("c=biws,r={},{extensions}", scram.nonce)).unwrap();
        scram.attempt.expect_user("alice");
    }
}

#[test]
fn scram_holds_a_client_to_its_header() {
    let node = start();
    for (header, repeated, is_accepted) in
        [("n,a=alice,", "n,a=alice,", true), ("y,,", "y,,", true), ("y,,", "n,,", false)]
    {
        let mut scram = Scram::with(&node, SHA_256, header, "n=alice,r=abc");
        let signed = format!("c={},r={}", BASE64_STANDARD.encode(repeated), scram.nonce);
        assert_eq!(scram.finish_with("alice-secret", &signed).is_ok(), is_accepted, "{header} {repeated}");
    }
    let cases = [
        ("n,,n=alice,r=abc,tokenauth=true", "delegation tokens are not supported"),
        ("n,a=admin,n=alice,r=abc", "different from username"),
        ("n,a=admin,n=ghost,r=abc", "different from username"),
        ("p=tls-unique,,n=alice,r=abc", "invalid credentials"),
        ("n,,m=needed,n=alice,r=abc", "invalid credentials"),
        ("n,,n=a=b,r=abc", "invalid credentials"),
        ("n,,n=alice,r=", "invalid credentials"),
        ("", "invalid credentials"),
    ];
    for (message, expected) in cases {
        assert_mentions(&Attempt::begin(&node, SHA_256).send(message).unwrap_err(), &[expected]);
    }
}

#[test]
fn users_may_come_from_a_static_jaas_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let module = PLAIN_USERS.split(' ').next().unwrap();
    let own_section =
        format!("sasl_plaintext.KafkaServer {{\r\n  {module} required\r\n  user_dora=\"a \\\"b\";\r\n}};");
    std::fs::write(&file, format!("KafkaServer {{ {PLAIN_USERS} }};\r\n{own_section}")).unwrap();
    let mut node =
        node_asking_for("PLAIN", &[("java.security.auth.login.config", file.path().to_str().unwrap())]);
    Attempt::begin(&node, "PLAIN").send("\0alice\0alice-secret").unwrap_err();
    let mut attempt = Attempt::begin(&node, "PLAIN");
    attempt.send("\0dora\0a \"b").unwrap();
    attempt.expect_user("dora");

    std::fs::write(&file, format!("KafkaServer {{\n{module} required user_dora=two hunter2; }};")).unwrap();
    assert_mentions(&node.restart_fails(), &["java.security.auth.login.config", "line 2", "quote a value"]);
    assert!(!node.logs().contains("hunter2"));
}
