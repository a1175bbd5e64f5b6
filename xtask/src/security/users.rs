//! The users of a secured cluster, their ACLs, and the proof that everybody else stays out.

use std::io::{BufRead, BufReader, Write};
use std::num::NonZero;

use anyhow::{Result, ensure};
use aws_lc_rs::pbkdf2;
use base64::prelude::{BASE64_STANDARD, Engine};
use kasen_wire::ErrorCode;
use kasen_wire::access::{
    ANY, CLUSTER_NAME, Operation, PatternType, Permission, ResourceType, ScramMechanism,
};
use kasen_wire::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kasen_wire::messages::create_acls_request::AclCreation;
use kasen_wire::messages::*;

use super::Security;
use crate::ask::{Conversation, connect_tls};
use crate::broker::{Broker, TIMEOUT};
use crate::cluster::Cluster;
use crate::process::wait_for;

const ITERATIONS: NonZero<u32> = NonZero::new(4096).unwrap();

#[derive(Clone, Copy, PartialEq)]
pub enum User {
    /// The only super user: the nodes, and xtask where it looks on.
    Node,
    /// May use topics, groups and transactional ids, and describe the cluster.
    Application,
    /// May also change the cluster, but not act as a node.
    Operator,
    /// Has a password and no ACL.
    Stranger,
}

impl User {
    pub(super) const ALL: [User; 4] = [User::Node, User::Application, User::Operator, User::Stranger];

    pub fn name(self) -> &'static str {
        ["node", "application", "operator", "stranger"][self as usize]
    }

    pub fn password(self) -> String {
        format!("{}-secret", self.name())
    }

    pub(super) fn jaas_options(self) -> String {
        format!("username=\"{}\" password=\"{}\"", self.name(), self.password())
    }

    fn acls(self) -> Vec<AclCreation> {
        use Operation::*;
        let on_cluster: &[Operation] = match self {
            User::Application => &[Describe, DescribeConfigs],
            User::Operator => &[Alter, AlterConfigs],
            User::Node | User::Stranger => return Vec::new(),
        };
        let grants: [(ResourceType, &str, &[Operation]); 4] = [
            (ResourceType::Cluster, CLUSTER_NAME, on_cluster),
            (ResourceType::Topic, "*", &[Read, Write, Create, Delete, Alter, AlterConfigs]),
            (ResourceType::Group, "*", &[Read, Delete, AlterConfigs]),
            (ResourceType::TransactionalId, "*", &[Write]),
        ];
        let acl = |resource_type: ResourceType, name: &str, operation: Operation| AclCreation {
            resource_type: resource_type.code(),
            resource_name: name.into(),
            resource_pattern_type: PatternType::Literal.code(),
            principal: format!("User:{}", self.name()),
            host: "*".into(),
            operation: operation.code(),
            permission_type: Permission::Allow.code(),
        };
        grants
            .iter()
            .flat_map(|&(kind, name, all)| all.iter().map(move |&operation| acl(kind, name, operation)))
            .collect()
    }

    fn scram_credential(self) -> ScramCredentialUpsertion {
        let (salt, mut salted) = (rand::random::<[u8; 16]>(), vec![0; 64]);
        pbkdf2::derive(
            pbkdf2::PBKDF2_HMAC_SHA512,
            ITERATIONS,
            &salt,
            self.password().as_bytes(),
            &mut salted,
        );
        ScramCredentialUpsertion {
            name: self.name().into(),
            mechanism: ScramMechanism::Sha512.code(),
            iterations: ITERATIONS.get() as i32,
            salt: salt.to_vec().into(),
            salted_password: salted.into(),
        }
    }
}

impl Cluster {
    /// Gives the users of a secured cluster their passwords and ACLs, and waits until every node has them.
    pub fn admit_users(&self) -> Result<()> {
        let Some(security) = self.security() else { return Ok(()) };
        let upsertions = User::ALL.map(User::scram_credential).into();
        let answer =
            self.nodes[0].ask(&AlterUserScramCredentialsRequest { upsertions, deletions: Vec::new() })?;
        ensure!(answer.results.iter().all(|result| !result.error_code.is_error()), "no users: {answer:?}");

        // Nodes learn of changes in order, so one that has the ACLs has the passwords.
        let creations = User::ALL.map(User::acls).concat();
        let count = creations.len();
        let answer = self.nodes[0].ask(&CreateAclsRequest { creations })?;
        ensure!(answer.results.iter().all(|result| !result.error_code.is_error()), "no ACLs: {answer:?}");
        self.nodes.iter().try_for_each(|node| {
            wait_for("the ACLs to arrive", TIMEOUT, || {
                let resources = node.ask(&every_acl())?.resources;
                Ok((resources.iter().map(|resource| resource.acls.len()).sum::<usize>() == count)
                    .then_some(()))
            })?;
            node.ensure_closed(security)
        })
    }
}

fn every_acl() -> DescribeAclsRequest {
    DescribeAclsRequest {
        resource_type_filter: ANY,
        resource_name_filter: None,
        pattern_type_filter: ANY,
        principal_filter: None,
        host_filter: None,
        operation: ANY,
        permission_type: ANY,
    }
}

impl Broker {
    /// Without this, a node that ignored its security settings would pass every suite.
    fn ensure_closed(&self, security: &Security) -> Result<()> {
        let anonymous = Conversation::over_tls(self.address, &security.tls)?.ask(&MetadataRequest::default());
        ensure!(anonymous.is_err(), "node {} answers without a login", self.id);
        let mut stranger = Conversation::over_tls(self.address, &security.tls)?;
        stranger.log_in(User::Stranger)?;
        let code = stranger.ask(&every_acl())?.error_code;
        ensure!(code == ErrorCode::CLUSTER_AUTHORIZATION_FAILED, "node {} gives a stranger {code}", self.id);

        if self.name == "kasen" {
            for (user, status) in
                [(None, " 401 "), (Some(User::Stranger), " 403 "), (Some(User::Application), " 200 ")]
            {
                let line = self.metrics_status(security, user)?;
                ensure!(
                    line.contains(status),
                    "node {} answers {line:?} instead of{status}over HTTPS",
                    self.id
                );
            }
        }
        Ok(())
    }

    fn metrics_status(&self, security: &Security, user: Option<User>) -> Result<String> {
        let basic = user.map(|user| BASE64_STANDARD.encode(format!("{}:{}", user.name(), user.password())));
        let login = basic.map(|basic| format!("Authorization: Basic {basic}\r\n")).unwrap_or_default();
        let mut stream = connect_tls(self.http, &security.tls)?;
        stream
            .write_all(format!("GET /metrics HTTP/1.1\r\nHost: {}\r\n{login}\r\n", self.http).as_bytes())?;
        let mut line = String::new();
        BufReader::new(stream).read_line(&mut line)?;
        Ok(line)
    }
}
