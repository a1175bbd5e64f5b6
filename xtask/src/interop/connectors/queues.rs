//! Message queues, both ways.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Lab, Session, certified, merged, same};
use crate::broker::TIMEOUT;
use crate::process::Run;
use crate::servers::{ActiveMq, Mosquitto, PASSWORD, RabbitMq, Server, Stomp, USER};

const MESSAGES: usize = 600;

/// A broker, and its connectors over TLS.
struct Queue<'a> {
    name: &'static str,
    server: &'a Server,
    source: Value,
    sink: Value,
    /// The settings of the address and of the user, and that of the password.
    keys: [&'static str; 3],
    /// The address of the listener that demands a client's certificate.
    mutual: Value,
    /// What makes the sink write to what the source reads.
    back: Value,
    /// To what the source reads.
    send: &'a dyn Fn(&[String]) -> Result<()>,
}

fn bodies(round: usize) -> Vec<String> {
    (0..MESSAGES).map(|it| format!("{round}-{it} 河川")).collect()
}

/// The first messages cannot be stored for a while, and the node dies while the next are under way.
fn takes_all(lab: &mut Lab, queue: &Queue<'_>) -> Result<()> {
    let (name, topic) = (
        format!("{}-in", queue.name),
        json!({ "kafka.topic": queue.name, "errors.retry.delay.max.ms": 200 }),
    );
    let (config, first) = (merged(queue.source.clone(), topic), ["first".to_owned()]);
    lab.api.put(&name, config.clone())?;
    // What is sent before the subscription is not for it.
    lab.expect(|| (queue.send)(&first).and_then(|()| Ok(lab.texts(queue.name)?.is_empty())), false)?;
    lab.api.put(&name, merged(config.clone(), json!({ "value.converter": "LongConverter" })))?;
    (queue.send)(&bodies(0))?;
    lab.expect_failure(&name, &["its value"])?;
    lab.api.put(&name, config)?;
    (queue.send)(&bodies(1))?;
    lab.crash()?;
    (queue.send)(&bodies(2))?;
    let expected = BTreeSet::from_iter((0..3).flat_map(bodies).chain(first));
    lab.expect(
        || Ok(BTreeSet::from_iter(lab.texts(queue.name)?).symmetric_difference(&expected).count()),
        0,
    )?;
    // What has been acknowledged does not come again.
    (queue.send)(&["quiet".to_owned()])?;
    lab.expect(|| Ok(lab.texts(queue.name)?.pop()), Some("quiet".to_owned()))?;
    let count = lab.texts(queue.name)?.len();
    lab.api
        .steer(&name, "pause")
        .and_then(|()| (queue.send)(&["last".to_owned()]))
        .and_then(|()| lab.api.steer(&name, "resume"))?;
    lab.expect(|| Ok(lab.texts(queue.name)?.pop()), Some("last".to_owned()))?;
    same(
        lab.texts(queue.name)?.split_off(count).into_iter().filter(|it| it != "quiet").collect::<Vec<_>>(),
        ["last"],
    )
}

fn refuses(lab: &Lab, queue: &Queue<'_>) -> Result<()> {
    let ([address, user, password], stranger) = (queue.keys, crate::workspace::scratch()?);
    let other = crate::certificates::Authority::new(stranger.path())?.file;
    for config in [
        merged(queue.source.clone(), json!({ "kafka.topic": "any" })),
        merged(queue.sink.clone(), json!({ "topics": "any" })),
    ] {
        lab.expect_refusal(merged(config.clone(), json!({ password: "wrong-secret" })), &[user])?;
        lab.expect_refusal(merged(config, json!({ "ssl.ca.location": other })), &[address, "certificate"])?;
    }
    Ok(())
}

/// A record goes out through the sink, and comes back through the source.
fn shows_certificate(lab: &Lab, queue: &Queue<'_>) -> Result<()> {
    let [out, back] = ["out", "back"].map(|it| format!("{}-mutual-{it}", queue.name));
    let source = merged(queue.source.clone(), json!({ "kafka.topic": back }));
    let sink = merged(merged(queue.sink.clone(), queue.back.clone()), json!({ "topics": out }));
    let produce = || lab.produce(&out, [("k".to_owned(), "certified".to_owned())]);
    produce()?;
    for (name, config) in [(&back, source), (&out, sink)] {
        let config = merged(config, queue.mutual.clone());
        lab.expect_refusal(
            config.clone(),
            &[queue.keys[0], "client certificate", "ssl.certificate.location"],
        )?;
        lab.api.put(name, merged(config, certified(queue.server)))?;
    }
    // What is sent before the subscription is not for it.
    lab.expect(|| produce().and_then(|()| Ok(lab.texts(&back)?.iter().any(|it| it == "certified"))), true)
}

fn both_ways(
    session: &mut Session,
    lab: &mut Lab,
    mut queue: Queue<'_>,
    gives_all: impl FnOnce(&mut Lab, Value) -> Result<()>,
) {
    let login =
        json!({ queue.keys[1]: USER, queue.keys[2]: PASSWORD, "ssl.ca.location": queue.server.authority });
    (queue.source, queue.sink) = (merged(login.clone(), queue.source), merged(login, queue.sink));
    let name = queue.name;
    lab.check(
        session,
        &format!("{name}: no message is acknowledged before it is stored, or lost in a crash"),
        |lab| takes_all(lab, &queue),
    );
    lab.check(
        session,
        &format!("{name}: a wrong password or certificate is refused by its setting"),
        |lab| refuses(lab, &queue),
    );
    let dead = json!({
        "topics": format!("{name}-out"),
        "errors.tolerance": "all",
        "errors.deadletterqueue.topic.name": format!("{name}-dead"),
    });
    lab.check(session, &format!("{name}: records become messages, in order"), |lab| {
        gives_all(lab, merged(queue.sink.clone(), dead))
    });
    lab.check(
        session,
        &format!("{name}: a client certificate is shown, and a missing one is named"),
        |lab| shows_certificate(lab, &queue),
    );
}

fn over_stomp(lab: &Lab, name: &str, config: Value, mut reader: Stomp) -> Result<()> {
    reader.subscribe("/queue/out")?;
    lab.produce(&format!("{name}-out"), bodies(0).into_iter().map(|it| ("out".to_owned(), it)))?;
    lab.api.put(&format!("{name}-out"), config)?;
    bodies(0).into_iter().try_for_each(|expected| {
        reader.receive().and_then(|(headers, body)| {
            same((body, headers.get("origin").cloned()), (expected, Some("kafka".to_owned())))
        })
    })?;
    let record = lab.records(name).ok().and_then(|mut it| it.pop());
    record.map_or(Ok(()), |it| same(it.headers.contains(&kasen_client::Header::new("origin", "stomp")), true))
}

pub fn run(session: &mut Session) -> Result<()> {
    let mut lab = Lab::start(session)?;
    let is_chosen = |session: &Session, name: &str| {
        session.only.is_empty() || name.starts_with(session.only.split(':').next().unwrap_or_default())
    };
    if is_chosen(session, "mosquitto") {
        mosquitto(session, &mut lab, &Mosquitto::start()?);
    }
    if is_chosen(session, "rabbitmq") {
        rabbitmq(session, &mut lab, &RabbitMq::start()?);
    }
    if is_chosen(session, "activemq") && (session.full || !session.only.is_empty()) {
        activemq(session, &mut lab, &ActiveMq::start()?);
    }
    Ok(())
}

fn mosquitto(session: &mut Session, lab: &mut Lab, broker: &Mosquitto) {
    let uri = format!("ssl://{}", broker.0.host.spare);
    let queue = Queue {
        name: "mosquitto",
        server: &broker.0,
        source: json!({ "connector.class": "MqttSourceConnector", "mqtt.server.uri": uri, "mqtt.topics": "in/#" }),
        sink: json!({ "connector.class": "MqttSinkConnector", "mqtt.server.uri": uri, "mqtt.topic": "out/${key}" }),
        keys: ["mqtt.server.uri", "mqtt.username", "mqtt.password"],
        mutual: json!({ "mqtt.server.uri": format!("ssl://{}", broker.0.mutual()) }),
        back: json!({ "mqtt.topic": "in/back" }),
        send: &|bodies| {
            broker
                .client("mosquitto_pub")
                .args(["-t", "in/a", "-l"])
                .run_with_input((bodies.join("\n") + "\n").as_bytes(), TIMEOUT)
                .map(drop)
        },
    };
    both_ways(session, lab, queue, |lab, config| {
        let session = ["-t", "out/#", "-v", "-c", "-i", "reader"];
        broker.client("mosquitto_sub").args(session).arg("-E").run(TIMEOUT)?;
        let hostile = ["#", "a/b", "$SYS"].map(|it| (it.to_owned(), "never".to_owned()));
        lab.produce(
            "mosquitto-out",
            hostile.into_iter().chain(bodies(0).into_iter().map(|it| ("k".to_owned(), it))),
        )?;
        lab.api.put("mosquitto-out", config)?;
        let lines = broker
            .client("mosquitto_sub")
            .args(session)
            .args(["-C", &MESSAGES.to_string()])
            .run(Duration::from_mins(1))?;
        same(lines, String::from_iter(bodies(0).iter().map(|it| format!("out/k {it}\n"))))?;
        lab.expect(|| lab.texts("mosquitto-dead"), ["never"; 3])
    });
}

fn rabbitmq(session: &mut Session, lab: &mut Lab, broker: &RabbitMq) {
    let address = json!({
        "rabbitmq.host": "127.0.0.1",
        "rabbitmq.port": broker.server.host.spare.port(),
        "rabbitmq.security.protocol": "SSL",
    });
    let send = |bodies: &[String]| broker.stomp()?.send("/queue/in", bodies);
    // It makes the queue.
    if let Err(error) = send(&["first".to_owned()]) {
        return session.record("rabbitmq: it takes a message", Err(error));
    }
    let queue = Queue {
        name: "rabbitmq",
        server: &broker.server,
        source: merged(
            address.clone(),
            json!({ "connector.class": "RabbitMQSourceConnector", "rabbitmq.queue": "in" }),
        ),
        sink: merged(
            address,
            json!({ "connector.class": "RabbitMQSinkConnector", "rabbitmq.routing.key": "${key}" }),
        ),
        keys: ["rabbitmq.host", "rabbitmq.username", "rabbitmq.password"],
        mutual: json!({ "rabbitmq.port": broker.server.mutual().port() }),
        back: json!({ "rabbitmq.routing.key": "in" }),
        send: &send,
    };
    both_ways(session, lab, queue, |lab, config| {
        lab.produce("rabbitmq-out", [("nowhere".to_owned(), "never".to_owned())])?;
        over_stomp(lab, "rabbitmq", config.clone(), broker.stomp()?)?;
        lab.expect(|| lab.texts("rabbitmq-dead"), ["never"])?;
        lab.expect_refusal(
            merged(config, json!({ "rabbitmq.exchange": "absent" })),
            &["rabbitmq.exchange", "absent"],
        )
    });
}

fn activemq(session: &mut Session, lab: &mut Lab, broker: &ActiveMq) {
    let url = format!("amqps://{}", broker.0.host.spare);
    for (name, kind, address) in [("activemq", "queue", "in"), ("activemq-topic", "topic", "topic://in")] {
        let queue = Queue {
            name,
            server: &broker.0,
            source: json!({
                "connector.class": "ActiveMQSourceConnector",
                "activemq.url": url,
                "jms.destination.name": address,
                "jms.destination.type": kind,
            }),
            sink: json!({
                "connector.class": "ActiveMqSinkConnector",
                "activemq.url": url,
                "jms.destination.name": "out",
                "jms.forward.kafka.headers": true,
            }),
            keys: ["activemq.url", "activemq.username", "activemq.password"],
            mutual: json!({ "activemq.url": format!("amqps://{}", broker.0.mutual()) }),
            back: json!({ "jms.destination.name": address, "jms.destination.type": kind }),
            send: &|bodies| broker.stomp()?.send(&format!("/{kind}/in"), bodies),
        };
        both_ways(session, lab, queue, |lab, config| over_stomp(lab, name, config, broker.stomp()?));
    }
}
