//! MQTT 3.1.1.

use std::sync::Arc;
use std::time::Duration;

use kasen_connect::data::{Header, Record};
use kasen_connect::plugin::{About, Error, Explain, Result, Setting, Settings, Sink, Source};
use kasen_connect::{Inbox, Outbox, fail, reject};
use rumqttc::{
    AsyncClient, ConnectionError, Event, MqttOptions, Packet, QoS, SubscribeFilter, SubscribeReasonCode,
    TlsConfiguration, Transport,
};
use tokio::sync::mpsc;

use super::tls::Tls;
use super::{WINDOW, address, commit_some, confirmed};
use crate::template::Template;
use crate::{AS_THEY_ARE, TO_TOPIC, tls};

const MAX_PACKET_BYTES: usize = 64 << 20;
const MAX_TOPIC_BYTES: usize = 65_535;

const SETTINGS: &[Setting] = &[
    Setting::text("mqtt.server.uri", "`tcp://HOST:PORT`, or `ssl://` for TLS.").required(),
    Setting::text("mqtt.username", "Who logs in."),
    Setting::secret("mqtt.password", "With what."),
    Setting::text("mqtt.qos", "Messages are acknowledged, and may be repeated.").one_of(&["1"]),
    Setting::number("mqtt.keepalive.time.interval.seconds", 5..=3600, "How often the connection is tried.")
        .default("60"),
];

struct Broker {
    settings: Settings,
    host: String,
    port: u16,
    tls: Tls,
}

/// What the broker sends, up to a failure.
struct Packets(mpsc::Receiver<std::result::Result<Packet, ConnectionError>>);

impl Broker {
    fn new(settings: &Settings) -> Result<Broker> {
        let schemes =
            [("tcp", 1883, false), ("mqtt", 1883, false), ("ssl", 8883, true), ("mqtts", 8883, true)];
        let (host, port, uses_tls) = address(settings, "mqtt.server.uri", &schemes)?;
        Ok(Broker { settings: settings.clone(), host, port, tls: Tls::new(settings, uses_tls)? })
    }

    /// With an id, the broker keeps the session while the client is away.
    async fn connect(&self, session: Option<String>) -> Result<(AsyncClient, Packets)> {
        let is_clean = session.is_none();
        let mut options = MqttOptions::new(
            session.unwrap_or_else(|| format!("kasen{:016x}", rand::random::<u64>())),
            &self.host,
            self.port,
        );
        options
            .set_clean_session(is_clean)
            .set_manual_acks(true)
            .set_max_packet_size(MAX_PACKET_BYTES, MAX_PACKET_BYTES);
        options.set_keep_alive(Duration::from_secs(
            self.settings.number("mqtt.keepalive.time.interval.seconds") as u64,
        ));
        self.settings
            .optional("mqtt.username")
            .map(|user| options.set_credentials(user, self.settings.text("mqtt.password")));
        self.tls.config.clone().map(|it| options.set_transport(Transport::Tls(TlsConfiguration::Rustls(it))));
        // There is room for a whole window's requests, so that making them never waits for what is received.
        let ((client, mut events), (sender, packets)) =
            (AsyncClient::new(options, 2 * WINDOW), mpsc::channel(WINDOW));
        events.network_options.set_tcp_nodelay(true);
        match events.poll().await {
            Err(error @ ConnectionError::ConnectionRefused(_)) => {
                return Err(error).of_setting("mqtt.username");
            }
            connected => self.tls.blame(connected, "mqtt.server.uri")?,
        };
        // It ends at a failure, where the library would connect again and acknowledge by the old numbers.
        tokio::spawn(async move {
            loop {
                let packet = match events.poll().await {
                    Ok(Event::Incoming(
                        packet @ (Packet::Publish(_) | Packet::PubAck(_) | Packet::SubAck(_)),
                    )) => Ok(packet),
                    Ok(_) => continue,
                    Err(error) => Err(error),
                };
                let is_last = packet.is_err();
                if sender.send(packet).await.is_err() || is_last {
                    return;
                }
            }
        });
        Ok((client, Packets(packets)))
    }
}

impl Packets {
    async fn next(&mut self) -> Result<Packet> {
        self.0
            .recv()
            .await
            .ok_or_else(|| Error::new("the connection has ended"))?
            .within("the connection to the broker")
    }
}

pub struct Subscriber {
    broker: Broker,
    topic: Arc<str>,
    filters: Vec<String>,
}

impl Source for Subscriber {
    const ABOUT: About = About {
        name: "mqtt-source",
        classes: &["io.confluent.connect.mqtt.MqttSourceConnector"],
        summary: "Subscribes to MQTT topics. A record's key is the message's topic.",
        is_exactly_once: false,
        settings: &[
            TO_TOPIC,
            &[
                Setting::list("mqtt.topics", "Filters, such as `sensors/#`.").required(),
                Setting::text(
                    "mqtt.client.id",
                    "The session's id. Without it, `kasen-` and the connector's name.",
                ),
                Setting::text(
                    "mqtt.clean.session.enabled",
                    "The broker keeps messages while the task is away.",
                )
                .one_of(&["false"]),
            ],
            SETTINGS,
            tls::SETTINGS,
            AS_THEY_ARE,
        ],
    };

    fn configure(settings: &Settings) -> Result<Subscriber> {
        let filters = settings.list("mqtt.topics");
        if let Some(bad) = filters.iter().find(|it| !rumqttc::valid_filter(it)) {
            return Err(settings.fault("mqtt.topics", format_args!("{bad:?} is no filter")));
        }
        Ok(Subscriber { broker: Broker::new(settings)?, topic: settings.topic("kafka.topic")?, filters })
    }

    async fn check(&self) -> Result<()> {
        self.broker.connect(None).await.map(drop)
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        let id = self
            .broker
            .settings
            .optional("mqtt.client.id")
            .map_or_else(|| format!("kasen-{}", outbox.name()), str::to_owned);
        let (client, packets) = self.broker.connect(Some(id)).await?;
        client
            .subscribe_many(self.filters.iter().map(|it| SubscribeFilter::new(it.clone(), QoS::AtLeastOnce)))
            .await?;
        let next = async |mut packets: Packets| loop {
            match packets.next().await? {
                Packet::Publish(mut message) => {
                    let mut record =
                        Record::new(self.topic.clone(), Vec::from(std::mem::take(&mut message.payload)))
                            .key(message.topic.clone());
                    let facts = [
                        ("qos", (message.qos as u8).to_string()),
                        ("retained", message.retain.to_string()),
                        ("duplicate", message.dup.to_string()),
                    ];
                    record.headers =
                        facts.map(|(name, value)| Header::new(format!("mqtt.{name}"), value)).into();
                    return Ok(Some(((Ok(record), message), packets)));
                }
                Packet::SubAck(answer)
                    if answer
                        .return_codes
                        .iter()
                        .any(|it| *it != SubscribeReasonCode::Success(QoS::AtLeastOnce)) =>
                {
                    fail!("the broker does not grant every filter of mqtt.topics with QoS 1")
                }
                _ => {}
            }
        };
        let mut messages = std::pin::pin!(futures_util::stream::try_unfold(packets, next));
        loop {
            for message in commit_some(outbox, &mut messages).await? {
                client.try_ack(&message).within("cannot acknowledge a message")?;
            }
        }
    }
}

pub struct Publisher {
    broker: Broker,
    topic: Template,
}

impl Sink for Publisher {
    const ABOUT: About = About {
        name: "mqtt-sink",
        classes: &["io.confluent.connect.mqtt.MqttSinkConnector"],
        summary: "Publishes values to MQTT. A tombstone is an empty message.",
        is_exactly_once: false,
        settings: &[
            &[
                Setting::text(
                    "mqtt.topic",
                    "Where to. `${topic}`, `${key}` and `${value.FIELD}` each stand for one level.",
                )
                .default("${topic}"),
                Setting::flag("mqtt.retained.enabled", "Whether the broker keeps each topic's last message."),
            ],
            SETTINGS,
            tls::SETTINGS,
            AS_THEY_ARE,
        ],
    };

    fn configure(settings: &Settings) -> Result<Publisher> {
        if settings.text("mqtt.topic").contains(['+', '#']) {
            return Err(settings.fault("mqtt.topic", "it can have no wildcard"));
        }
        Ok(Publisher {
            broker: Broker::new(settings)?,
            topic: Template::read(settings, "mqtt.topic", Template::OF_RECORDS)?,
        })
    }

    async fn check(&self) -> Result<()> {
        self.broker.connect(None).await.map(drop)
    }

    async fn run(self, inbox: &mut Inbox) -> Result<()> {
        let ((client, mut packets), retains) =
            (self.broker.connect(None).await?, self.broker.settings.flag("mqtt.retained.enabled"));
        loop {
            for window in inbox.receive().await?.chunks(WINDOW) {
                let mut sent = 0;
                for record in window {
                    match self.message(record) {
                        Ok((topic, payload)) => client
                            .publish(topic, QoS::AtLeastOnce, retains, payload)
                            .await
                            .map(|()| sent += 1)?,
                        Err(cause) => inbox.reject(record, cause).await?,
                    }
                }
                while sent > 0 {
                    sent -= usize::from(matches!(confirmed(packets.next()).await?, Packet::PubAck(_)));
                }
            }
            if !packets.0.is_empty() {
                packets.next().await?;
            }
            inbox.commit().await?;
        }
    }
}

impl Publisher {
    fn message(&self, record: &Record) -> Result<(String, Vec<u8>)> {
        let level = |text: &str| {
            if text.is_empty()
                || text.starts_with('$')
                || text.contains(|it: char| "/+#".contains(it) || it.is_control())
            {
                reject!("what it has for mqtt.topic is empty, begins with $, or holds one of / + #");
            }
            Ok(text.to_owned())
        };
        let topic = self.topic.for_record(record, level)?;
        if topic.len() > MAX_TOPIC_BYTES {
            reject!("its MQTT topic has more than {MAX_TOPIC_BYTES} bytes");
        }
        Ok((topic, record.value.payload()?))
    }
}
