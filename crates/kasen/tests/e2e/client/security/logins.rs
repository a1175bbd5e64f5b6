//! Each way to log in, and to be refused.

use std::sync::atomic::{AtomicUsize, Ordering};

use kasen_client::{Config, NewPassword};

use super::*;

const PACKAGE: &str = "org.apache.kafka.common";

#[tokio::test]
async fn every_mechanism_works_over_tls_from_code_and_from_a_java_clients_file() {
    let (issuer, authority) = (Issuer::start(), Authority::new());
    let (own, tls) = (authority.issue("CN=node"), Tls::new().trust_pem_file(&authority.truststore));
    let mut settings = authority.settings(Some(&own));
    settings.push(("listener.security.protocol.map", "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_SSL"));
    let cluster = Guarded::trusting(&issuer, &settings, Some(tls.clone())).await;
    cluster.allow(Operation::All, ResourceType::Topic, TOPIC).await;
    for mechanism in ScramMechanism::ALL {
        cluster
            .admin
            .set_scram_password("alice", &NewPassword::new(*mechanism, "alice-secret"))
            .await
            .unwrap();
    }

    let (address, token) = (cluster.node.address(), issuer.token("alice", 3600.0));
    let typed = [
        plain("alice"),
        Sasl::scram(ScramMechanism::Sha256, "alice", "alice-secret"),
        Sasl::scram(ScramMechanism::Sha512, "alice", "alice-secret"),
        Sasl::oauth(&issuer.token_url(), "alice", "alice-secret"),
        Sasl::token_provider(move || std::future::ready(Ok(token.clone()))),
    ];
    let typed = typed.map(|sasl| {
        client_of(&address, |config| (config.tls, config.sasl) = (Some(tls.clone()), Some(sasl)))
    });

    let secrets = authority.file("password=alice-secret\n");
    let jaas = |module: &str, options: &str| {
        format!("sasl.jaas.config={PACKAGE}.security.{module}LoginModule required \\\r\n    {options};")
    };
    let files = [
        ("PLAIN", jaas("plain.Plain", r#"username="alice" password="alice-secret""#)),
        (
            "SCRAM-SHA-512",
            jaas("scram.Scram", &format!(r#"username="alice" password="${{file:{secrets}:password}}""#)),
        ),
        (
            "OAUTHBEARER",
            jaas("oauthbearer.OAuthBearer", r#"clientId="alice" clientSecret="alice-secret""#)
                + &format!("\r\nsasl.oauthbearer.token.endpoint.url={}", issuer.token_url()),
        ),
    ];
    let from_files = files.map(|(mechanism, login)| {
        let file = authority.file(format!(
            "\u{feff}bootstrap.servers={address}\r\nsecurity.protocol=SASL_SSL\r\nsasl.mechanism={mechanism}\r\n\
             {login}\r\nssl.truststore.type=PEM\r\nssl.truststore.location={} \r\nconfig.providers=file\r\n\
             config.providers.file.class={PACKAGE}.config.provider.FileConfigProvider\r\n",
            authority.truststore
        ));
        let config = Config::from_file(file).unwrap();
        assert_eq!(config.unused_keys, [""; 0]);
        Client::new(config.client).unwrap()
    });

    for (client, number) in typed.iter().chain(&from_files).zip(0..) {
        deliver(&producer(client, |_| {}), number).await.unwrap();
        let mut reader = consumer(client, |_| {});
        reader.assign([partition(0)]).unwrap();
        assert_eq!(numbers(&read(&mut reader, number as usize + 1).await), Vec::from_iter(0..=number));
        assert_denied(
            &Admin::new(client).list_scram_credentials().await.unwrap_err(),
            &["the users", "cluster"],
        );
        assert!(!format!("{client:?}").contains("-secret"));
    }
}

#[tokio::test]
async fn wrong_credentials_are_refused_with_the_cause() {
    let issuer = Issuer::start();
    let cluster = Guarded::trusting(&issuer, &[], None).await;
    let expired = issuer.token("alice", -60.0);
    let cases = [
        (Sasl::plain("alice", "wrong-secret"), ["PLAIN", "password"]),
        (Sasl::scram(ScramMechanism::Sha256, "nobody", "wrong-secret"), ["SCRAM-SHA-256", "password"]),
        (Sasl::oauth(&issuer.token_url(), "alice", "wrong-secret"), ["invalid_client", "secret"]),
        (Sasl::token_provider(move || std::future::ready(Ok(expired.clone()))), ["OAUTHBEARER", "expiry"]),
    ];
    for (sasl, mentions) in cases {
        let admin = Admin::new(&logging_in(&cluster.node.address(), sasl));
        assert_refused(&admin.list_topics().await.unwrap_err(), &mentions);
    }
}

#[tokio::test]
async fn a_refusal_fails_every_kind_of_caller_and_is_not_repeated_at_the_broker() {
    let cluster = Guarded::start(&[]).await;
    let proxy = Proxy::start(&cluster.node).await;
    let client = client_of(&proxy.address(), |config| {
        (config.sasl, config.retry_backoff_max) = (Some(Sasl::plain("alice", "wrong-secret")), FOR_EVER);
    });
    let mut errors = vec![client.connect().await.unwrap_err()];
    errors.push(deliver(&producer(&client, |_| {}), 0).await.unwrap_err());
    errors.push(TransactionalProducer::start(&client, transactional_config(2)).await.unwrap_err());
    for protocol in PROTOCOLS {
        errors.push(poll_error(&mut member_of(&client, protocol, |_| {})).await);
    }
    let mut reader = consumer(&client, |_| {});
    reader.assign([partition(0)]).unwrap();
    errors.push(poll_error(&mut reader).await);
    errors.iter().for_each(|error| assert_refused(error, &[&proxy.address(), "PLAIN"]));
    assert_eq!(count(&proxy, ApiKey::SaslAuthenticate), 1);
}

#[tokio::test]
async fn a_login_that_is_cut_off_or_lacks_a_token_is_tried_again() {
    let issuer = Issuer::start();
    let cluster = Guarded::trusting(&issuer, &[], None).await;
    let proxy = Proxy::start(&cluster.node).await;
    let mut steps = [ApiKey::SaslAuthenticate, ApiKey::SaslHandshake].to_vec();
    proxy.tamper(move |header, frame| {
        steps.pop_if(|step| step.code() == header.api_key).is_none().then_some(frame)
    });
    let (token, calls) = (issuer.token("admin", 3600.0), AtomicUsize::new(0));
    let sasl = Sasl::token_provider(move || {
        let is_down = calls.fetch_add(1, Ordering::Relaxed) < 2;
        std::future::ready(if is_down { Err("the vault is sealed".into()) } else { Ok(token.clone()) })
    });
    let client = logging_in(&proxy.address(), sasl);
    let first = client.connect().await.unwrap_err();
    assert!(first.is_retriable() && first.to_string().contains("the vault is sealed"), "{first}");
    Admin::new(&client).describe_topic(TOPIC).await.unwrap();
    assert_eq!(count(&proxy, ApiKey::SaslHandshake), 3);
}

#[tokio::test]
async fn a_protocol_that_is_not_the_listeners_gets_a_hint() {
    let (guarded, (open, _)) = (Guarded::start(&[]).await, cluster(1).await);
    let scram = Sasl::scram(ScramMechanism::Sha256, "alice", "alice-secret");
    let cases = [
        (&guarded.node, None, ["expects a login", "PLAIN", "SASL_PLAINTEXT"]),
        (&guarded.node, Some(scram), ["offers only", "PLAIN", "sasl.mechanism"]),
        (&open, Some(plain("alice")), ["expects no login", "PLAIN", "security.protocol"]),
    ];
    for (node, sasl, mentions) in cases {
        let admin = Admin::new(&client_of(&node.address(), |config| config.sasl = sasl));
        assert_refused(&admin.list_topics().await.unwrap_err(), &mentions);
    }
    let authority = Authority::new();
    let encrypting = client_of(&open.address(), |config| {
        config.tls = Some(Tls::new().trust_pem_file(&authority.truststore))
    });
    assert_mentions(&encrypting.connect().await.unwrap_err().to_string(), &["TLS", "security.protocol"]);
}

#[test]
fn security_settings_that_cannot_work_stop_the_client_from_being_made() {
    let cases = [
        (Some(Tls::new().trust_pem_file("/nowhere/ca.pem")), None, "/nowhere/ca.pem"),
        (Some(Tls::new().set("ssl.keystore.pasword", "a-secret")), None, "ssl.keystore.pasword"),
        (None, Some(Sasl::plain("", "a-secret")), "sasl.username"),
        (
            None,
            Some(Sasl::oauth("issuer.example", "alice", "a-secret")),
            "sasl.oauthbearer.token.endpoint.url",
        ),
    ];
    for (tls, sasl, mention) in cases {
        let mut config = ClientConfig::default();
        (config.tls, config.sasl) = (tls, sasl);
        let Err(Error::Config(message)) = Client::new(config) else { panic!("{mention} was accepted") };
        assert!(message.contains(mention) && !message.contains("a-secret"), "{message}");
    }
}
