//! The client against nodes that ask for certificates, logins and permissions, and that enforce quotas.

mod admin;
mod certificates;
mod denials;
mod logins;
mod quotas;
mod sessions;

use kasen_client::{Acl, AclFilter, Error, ErrorCode, Operation, ResourceType, Sasl, ScramMechanism, Tls};
use kasen_wire::ApiKey;

use super::*;
use crate::harness::{Authority, assert_mentions};
use crate::security::node_with;
use crate::security::tokens::issuer::{self, Issuer};

/// A node with `TOPIC`, which asks for a login and checks ACLs.
struct Guarded {
    node: Node,
    /// Of the super user.
    client: Client,
    admin: Admin,
}

impl Guarded {
    async fn start(settings: &[(&str, &str)]) -> Guarded {
        Guarded::with_tls(settings, None).await
    }

    async fn with_tls(settings: &[(&str, &str)], tls: Option<Tls>) -> Guarded {
        let node = node_with(&[SETTINGS, settings].concat());
        let client =
            client_of(&node.address(), |config| (config.tls, config.sasl) = (tls, Some(plain("admin"))));
        let admin = Admin::new(&client);
        admin.create_topic(&NewTopic::new(TOPIC).partitions(1)).await.unwrap();
        Guarded { node, client, admin }
    }

    /// One that takes every mechanism but Kerberos.
    async fn trusting(issuer: &Issuer, settings: &[(&str, &str)], tls: Option<Tls>) -> Guarded {
        let (trust, module) = (issuer.settings(), format!("{};", issuer::MODULE));
        let mut all = Vec::from_iter(trust.iter().map(|(key, value)| (*key, value.as_str())));
        all.push((
            "listener.name.plaintext.sasl.enabled.mechanisms",
            "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        ));
        all.push(("listener.name.plaintext.oauthbearer.sasl.jaas.config", &module));
        Guarded::with_tls(&[&all, settings].concat(), tls).await
    }

    fn alice(&self) -> Client {
        logging_in(&self.node.address(), plain("alice"))
    }

    async fn allow(&self, operation: Operation, kind: ResourceType, name: &str) {
        self.admin.create_acls(&[Acl::allow("User:alice", operation, kind, name)]).await.unwrap();
    }

    async fn revoke(&self, operation: Operation, kind: ResourceType, name: &str) {
        let acl = Acl::allow("User:alice", operation, kind, name);
        assert_eq!(self.admin.delete_acls(&[acl.clone().into()]).await.unwrap(), [acl]);
    }

    async fn stored(&self) -> Vec<i64> {
        read_settled(&self.client, TOPIC, Isolation::ReadCommitted).await
    }
}

fn plain(user: &str) -> Sasl {
    Sasl::plain(user, &format!("{user}-secret"))
}

fn logging_in(address: &str, sasl: Sasl) -> Client {
    client_of(address, |config| config.sasl = Some(sasl))
}

async fn deliver(producer: &Producer, number: i64) -> kasen_client::Result<()> {
    producer.send(Record::new(TOPIC).value(&number.to_string())).await?.await.map(drop)
}

fn count(proxy: &Proxy, api: ApiKey) -> usize {
    proxy.traffic().requests.iter().filter(|(key, _)| *key == api).count()
}

/// The verdict itself, and not a timeout after retries.
#[track_caller]
fn assert_refused(error: &Error, mentions: &[&str]) {
    assert!(matches!(error, Error::Authentication { .. }) && !error.is_retriable(), "{error:?}");
    assert_mentions(&error.to_string(), mentions);
    assert!(!format!("{error:?}").contains("-secret"), "{error:?}");
}

#[track_caller]
fn assert_denied(error: &Error, mentions: &[&str]) {
    assert!(matches!(error, Error::Broker { .. }) && error.is_denied() && !error.is_retriable(), "{error:?}");
    assert_mentions(&error.to_string(), mentions);
}
