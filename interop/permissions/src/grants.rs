//! The table's users. There is one for each set of ACLs that a row tries, and it is named after them.

use std::collections::BTreeSet;

use kasen_wire::access::{CLUSTER_NAME, Operation, PatternType, Permission, ResourceType};
use kasen_wire::messages::CreateAclsRequest;
use kasen_wire::messages::create_acls_request::AclCreation;

use crate::requests::PREFIX;
use crate::rows;

pub const ADMIN: &str = "admin";
/// Every user's.
pub const PASSWORD: &str = "permissions-secret";

pub type Grant = (ResourceType, Operation);

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct User(pub BTreeSet<Grant>);

impl User {
    pub fn name(&self) -> String {
        let grants = self.0.iter().map(|(kind, operation)| format!("{kind}{operation}"));
        if self.0.is_empty() { "nobody".to_owned() } else { Vec::from_iter(grants).join("-") }
    }

    pub fn knows_topics(&self) -> bool {
        self.0.iter().any(|(kind, _)| *kind == ResourceType::Topic)
    }

    fn acls(&self) -> impl Iterator<Item = AclCreation> {
        self.0.iter().map(|&(kind, operation)| {
            let (pattern, name) = match kind {
                ResourceType::Cluster => (PatternType::Literal, CLUSTER_NAME),
                _ => (PatternType::Prefixed, PREFIX),
            };
            AclCreation {
                resource_type: kind.code(),
                resource_name: name.into(),
                resource_pattern_type: pattern.code(),
                principal: format!("User:{}", self.name()),
                host: "*".into(),
                operation: operation.code(),
                permission_type: Permission::Allow.code(),
            }
        })
    }
}

fn users() -> BTreeSet<User> {
    let rows = rows::all();
    let denied = rows.iter().flat_map(|row| row.denied_users()).map(|(user, _)| user);
    denied.chain(rows.iter().map(|row| row.allowed_user())).collect()
}

pub fn acls() -> CreateAclsRequest {
    CreateAclsRequest { creations: users().iter().flat_map(User::acls).collect() }
}

/// What a node needs to be set to, besides its listeners. Those are named `PLAINTEXT`, `LOGIN` and `CONTROLLER`.
pub fn settings() -> Vec<(&'static str, String)> {
    let names = users().into_iter().map(|user| user.name()).chain([ADMIN.to_owned()]);
    let accounts = Vec::from_iter(names.map(|name| format!("user_{name}=\"{PASSWORD}\""))).join(" ");
    let jaas = format!(
        "org.apache.kafka.common.security.plain.PlainLoginModule required \
         username=\"{ADMIN}\" password=\"{PASSWORD}\" {accounts};"
    );
    let settings = [
        ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
        ("super.users", &format!("User:{ADMIN}")),
        (
            "listener.security.protocol.map",
            "PLAINTEXT:PLAINTEXT,LOGIN:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        ),
        ("inter.broker.listener.name", "LOGIN"),
        ("sasl.enabled.mechanisms", "PLAIN"),
        ("sasl.mechanism.inter.broker.protocol", "PLAIN"),
        ("sasl.mechanism.controller.protocol", "PLAIN"),
        ("listener.name.login.plain.sasl.jaas.config", &jaas),
        ("listener.name.controller.plain.sasl.jaas.config", &jaas),
        ("offsets.topic.replication.factor", "1"),
        ("transaction.state.log.replication.factor", "1"),
        ("transaction.state.log.min.isr", "1"),
        // The rest only spare the table its waits.
        ("connection.failed.authentication.delay.ms", "0"),
        ("offsets.topic.num.partitions", "1"),
        ("transaction.state.log.num.partitions", "1"),
        ("group.initial.rebalance.delay.ms", "0"),
        ("group.consumer.assignment.interval.ms", "0"),
        ("group.consumer.assignor.offload.enable", "false"),
    ];
    settings.map(|(key, value)| (key, value.to_owned())).into()
}
