//! Logins, permissions and the audit log.

pub mod acls;
pub mod audit;
mod http;
mod nodes;
mod passwords;
mod permissions;
mod secrets;
mod sessions;
mod tls;
pub mod tokens;
pub mod users;

use kasen_wire::ErrorCode;
use kasen_wire::access::{Operation, PatternType, Permission, ResourceType};
use kasen_wire::messages::create_acls_request::AclCreation;
use kasen_wire::messages::{
    CreateAclsRequest, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
};

use self::tokens::issuer::{Issuer, MODULE};
use crate::harness::{Connection, Node};

pub const AUTHORIZER: (&str, &str) =
    ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");

/// Each password is the user's name and `-secret`. Nodes log in as `admin`.
pub const PLAIN_USERS: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required \
    username=\"admin\" password=\"admin-secret\" user_admin=\"admin-secret\" user_alice=\"alice-secret\" \
    user_bob=\"bob-secret\" user_carol=\"carol-secret\";";

/// Makes the harness's two listeners ask for PLAIN, and turns ACLs on with `admin` as the super user.
pub fn sasl_settings() -> Vec<(&'static str, &'static str)> {
    vec![
        ("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT"),
        ("inter.broker.listener.name", "PLAINTEXT"),
        ("sasl.enabled.mechanisms", "PLAIN"),
        ("sasl.mechanism.inter.broker.protocol", "PLAIN"),
        ("sasl.mechanism.controller.protocol", "PLAIN"),
        ("listener.name.plaintext.plain.sasl.jaas.config", PLAIN_USERS),
        ("listener.name.controller.plain.sasl.jaas.config", PLAIN_USERS),
        AUTHORIZER,
        ("super.users", "User:admin"),
    ]
}

/// A lone node with `sasl_settings`, and these on top.
pub fn node_with(settings: &[(&str, &str)]) -> Node {
    Node::with(&[&sasl_settings(), settings].concat())
}

/// The same, with OAUTHBEARER beside PLAIN.
pub fn node_trusting(issuer: &Issuer) -> Node {
    let (trust, module) = (issuer.settings(), format!("{MODULE};"));
    let mut settings = Vec::from_iter(trust.iter().map(|(key, value)| (*key, value.as_str())));
    settings.push(("sasl.enabled.mechanisms", "PLAIN,OAUTHBEARER"));
    settings.push(("listener.name.plaintext.oauthbearer.sasl.jaas.config", &module));
    node_with(&settings)
}

/// `resource` is `TYPE:NAME`.
pub fn acl(user: &str, operation: Operation, resource: &str) -> AclCreation {
    let (kind, name) = resource.split_once(':').unwrap();
    AclCreation {
        resource_type: ResourceType::ALL.iter().find(|known| known.to_string() == kind).unwrap().code(),
        resource_name: name.into(),
        resource_pattern_type: PatternType::Literal.code(),
        principal: format!("User:{user}"),
        host: "*".into(),
        operation: operation.code(),
        permission_type: Permission::Allow.code(),
    }
}

#[track_caller]
pub fn allow(admin: &mut Connection, user: &str, operation: Operation, resource: &str) {
    let response = admin.call(3, &CreateAclsRequest { creations: vec![acl(user, operation, resource)] });
    assert_eq!(response.results[0].error_code, ErrorCode::NONE, "{response:?}");
}

#[track_caller]
pub fn log_in(address: &str, user: &str) -> Connection {
    let mut connection = Connection::open(address);
    let response = send_password(&mut connection, user, &format!("{user}-secret"));
    assert_eq!(response.error_code, ErrorCode::NONE, "{response:?}");
    connection
}

#[track_caller]
pub fn send_password(connection: &mut Connection, user: &str, password: &str) -> SaslAuthenticateResponse {
    let handshake = connection.call(1, &SaslHandshakeRequest { mechanism: "PLAIN".into() });
    assert_eq!(handshake.error_code, ErrorCode::NONE, "{handshake:?}");
    connection.call(2, &SaslAuthenticateRequest { auth_bytes: format!("\0{user}\0{password}").into() })
}

/// A line of the node's status under `/proc`.
pub fn memory_bytes(node: &Node, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * 1024
}
