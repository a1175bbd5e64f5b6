//! Logins that end while the client is at work.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kasen_client::NewPassword;

use super::*;

const SHORT_SESSIONS: (&str, &str) = ("connections.max.reauth.ms", "2000");

fn renewals(proxy: &Proxy) -> usize {
    count(proxy, ApiKey::SaslHandshake).saturating_sub(count(proxy, ApiKey::ApiVersions))
}

#[tokio::test]
async fn a_stream_of_records_goes_on_in_order_across_renewals() {
    let cluster = Guarded::start(&[SHORT_SESSIONS]).await;
    let proxy = Proxy::start(&cluster.node).await;
    let client = logging_in(&proxy.address(), plain("admin"));
    let producer = producer(&client, |config| (config.batch_bytes, config.linger) = (1, Duration::ZERO));
    let mut member = member_of(&client, GroupProtocol::Classic, |_| {});
    let (mut sent, mut found, patience) = (0, Vec::new(), Patience::new());
    while renewals(&proxy) < 6 {
        patience.pause("sessions are renewed").await;
        for _ in 0..5 {
            producer.send(Record::new(TOPIC).value(&sent.to_string())).await.unwrap();
            sent += 1;
        }
        found.extend(member.poll(BRIEFLY).await.unwrap());
    }
    producer.close().await.unwrap();
    found.extend(read(&mut member, sent as usize - found.len()).await);
    assert_eq!(numbers(&found), Vec::from_iter(0..sent));
}

#[tokio::test]
async fn a_token_that_expires_is_replaced_on_the_same_connection() {
    let issuer = Arc::new(Issuer::start());
    let cluster = Guarded::trusting(&issuer, &[], None).await;
    let proxy = Proxy::start(&cluster.node).await;
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let sasl = Sasl::token_provider(move || {
        let is_first = counted.fetch_add(1, Ordering::Relaxed) == 0;
        std::future::ready(Ok(issuer.token("admin", if is_first { 4.0 } else { 3600.0 })))
    });
    let (admin, patience) = (Admin::new(&logging_in(&proxy.address(), sasl)), Patience::new());
    while calls.load(Ordering::Relaxed) < 2 {
        patience.pause("a new token is asked for").await;
        admin.describe_topic(TOPIC).await.unwrap();
    }
    assert!(renewals(&proxy) > 0);
}

#[tokio::test]
async fn a_user_who_is_deleted_hears_of_it_when_the_session_ends_and_loses_nothing_that_was_confirmed() {
    let cluster = Guarded::trusting(&Issuer::start(), &[SHORT_SESSIONS], None).await;
    let (mechanism, admin) = (ScramMechanism::Sha256, &cluster.admin);
    let password = NewPassword::new(mechanism, "alice-secret");
    admin.set_scram_password("alice", &password).await.unwrap();
    cluster.allow(Operation::Write, ResourceType::Topic, TOPIC).await;
    let client = logging_in(&cluster.node.address(), Sasl::scram(mechanism, "alice", "alice-secret"));
    let producer = producer(&client, |config| config.delivery_timeout = FOR_EVER);
    deliver(&producer, 0).await.unwrap();

    admin.delete_scram_credential("alice", mechanism).await.unwrap();
    let (mut next, patience) = (1, Patience::new());
    let error = loop {
        patience.pause("the session ends").await;
        match deliver(&producer, next).await {
            Ok(()) => next += 1,
            Err(error) => break error,
        }
    };
    assert_refused(&error, &["SCRAM-SHA-256"]);

    admin.set_scram_password("alice", &password).await.unwrap();
    while deliver(&producer, next).await.is_err() {
        patience.pause("the login is accepted again").await;
    }
    assert_eq!(cluster.stored().await, Vec::from_iter(0..=next));
}
