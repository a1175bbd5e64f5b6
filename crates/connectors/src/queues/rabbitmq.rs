//! AMQP 0-9-1, as RabbitMQ speaks it.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use kasen_connect::data::{Data, Header, Record};
use kasen_connect::plugin::{About, Error, Explain, Result, Setting, Settings, Sink, Source};
use kasen_connect::{Inbox, Outbox, fail, reject};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicPublishOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::tcp::{AsyncTcpStream, RustlsConnector};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ErrorKind, ExchangeKind};
use serde_json::Value as Json;

use super::tls::Tls;
use super::{WINDOW, commit_some, confirmed};
use crate::template::Template;
use crate::{AS_THEY_ARE, TO_TOPIC, tls};

const PERSISTENT: u8 = 2;
const HEARTBEAT_SECONDS: u16 = 15;

const SETTINGS: &[Setting] = &[
    Setting::text("rabbitmq.host", "The broker.").required(),
    Setting::number("rabbitmq.port", 1..=65_535, "Its port.").default("5672"),
    Setting::text("rabbitmq.virtual.host", "Its virtual host.").default("/"),
    Setting::text("rabbitmq.username", "Who logs in.").default("guest"),
    Setting::secret("rabbitmq.password", "With what.").default("guest"),
    Setting::text("rabbitmq.security.protocol", "Whether it speaks TLS.").one_of(&["PLAINTEXT", "SSL"]),
];

struct Broker {
    uri: AMQPUri,
    tls: Tls,
}

fn short(text: &str) -> Result<ShortString> {
    if text.len() > usize::from(u8::MAX) {
        reject!("a name or a routing key has at most 255 bytes");
    }
    Ok(text.into())
}

impl Broker {
    fn new(settings: &Settings) -> Result<Broker> {
        let mut uri =
            AMQPUri { vhost: settings.text("rabbitmq.virtual.host").to_owned(), ..AMQPUri::default() };
        short(&uri.vhost).of_setting("rabbitmq.virtual.host")?;
        (uri.authority.host, uri.authority.port) =
            (settings.text("rabbitmq.host").to_owned(), settings.number("rabbitmq.port") as u16);
        uri.authority.userinfo.username = settings.text("rabbitmq.username").to_owned();
        uri.authority.userinfo.password = settings.text("rabbitmq.password").to_owned();
        uri.query.heartbeat = Some(HEARTBEAT_SECONDS);
        Ok(Broker { uri, tls: Tls::new(settings, settings.text("rabbitmq.security.protocol") == "SSL")? })
    }

    async fn connect(&self) -> Result<(Connection, Channel)> {
        let tls = self.tls.config.as_deref().cloned().map(RustlsConnector::from);
        let dial = async move |uri: AMQPUri, runtime: async_rs::TokioRuntime| {
            let plain = AsyncTcpStream::connect(
                &runtime,
                runtime.to_socket_addrs((uri.authority.host.clone(), uri.authority.port)),
            )
            .await?;
            Ok(if let Some(tls) = &tls { plain.into_rustls(tls, &uri.authority.host).await? } else { plain })
        };
        let connecting = Connection::connector(
            self.uri.clone(),
            async_rs::Runtime::tokio_current(),
            dial,
            Default::default(),
        );
        let connection = match confirmed(async { Ok(connecting.await) }).await? {
            Err(error) if matches!(error.kind(), ErrorKind::ProtocolError(_)) => {
                return Err(error).of_setting("rabbitmq.username");
            }
            connected => self.tls.blame(connected, "rabbitmq.host")?,
        };
        let channel = connection.create_channel().await?;
        Ok((connection, channel))
    }
}

pub struct Subscriber {
    broker: Broker,
    topic: Arc<str>,
    queues: Vec<ShortString>,
}

impl Source for Subscriber {
    const ABOUT: About = About {
        name: "rabbitmq-source",
        classes: &["io.confluent.connect.rabbitmq.RabbitMQSourceConnector"],
        summary: "Consumes queues by AMQP 0-9-1. A record's key is the message's id, and its headers have \
                 the message's.",
        is_exactly_once: false,
        settings: &[
            TO_TOPIC,
            &[Setting::list("rabbitmq.queue", "The queues, which must exist.").required()],
            SETTINGS,
            tls::SETTINGS,
            AS_THEY_ARE,
        ],
    };

    fn configure(settings: &Settings) -> Result<Subscriber> {
        let queues = settings
            .list("rabbitmq.queue")
            .iter()
            .map(|it| short(it))
            .collect::<Result<_>>()
            .of_setting("rabbitmq.queue")?;
        Ok(Subscriber { broker: Broker::new(settings)?, topic: settings.topic("kafka.topic")?, queues })
    }

    fn most_tasks(&self) -> usize {
        usize::MAX
    }

    async fn check(&self) -> Result<()> {
        let (_connection, channel) = self.broker.connect().await?;
        for queue in &self.queues {
            let only_look = QueueDeclareOptions { passive: true, ..Default::default() };
            channel
                .queue_declare(queue.clone(), only_look, Default::default())
                .await
                .of_setting("rabbitmq.queue")?;
        }
        Ok(())
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        let ((_connection, channel), mut consumers) = (self.broker.connect().await?, Vec::new());
        channel.basic_qos(WINDOW as u16, Default::default()).await?;
        for queue in &self.queues {
            let consumer = channel
                .basic_consume(queue.clone(), "".into(), Default::default(), Default::default())
                .await
                .of_setting("rabbitmq.queue")?;
            let ended = Error::new(format_args!("the broker has ended the subscription to {queue}"));
            consumers.push(consumer.map_err(Error::from).chain(stream::iter([Err(ended)])));
        }
        let mut messages =
            stream::select_all(consumers).map_ok(|mut it| (Ok(self.record(&mut it)), it.acker));
        loop {
            for acker in commit_some(outbox, &mut messages).await? {
                acker.ack(BasicAckOptions::default()).await?;
            }
        }
    }
}

impl Subscriber {
    fn record(&self, message: &mut Delivery) -> Record {
        let (body, properties) = (std::mem::take(&mut message.data), &message.properties);
        let mut record = Record::new(self.topic.clone(), body)
            .key(properties.message_id().as_ref().map_or(Data::NULL, |it| it.to_string().into()));
        let facts = [
            ("exchange", Some(&message.exchange)),
            ("routing.key", Some(&message.routing_key)),
            ("content.type", properties.content_type().as_ref()),
            ("content.encoding", properties.content_encoding().as_ref()),
            ("correlation.id", properties.correlation_id().as_ref()),
            ("reply.to", properties.reply_to().as_ref()),
            ("type", properties.kind().as_ref()),
        ];
        record.headers.extend(
            facts.into_iter().filter_map(|(name, value)| {
                Some(Header::new(format!("rabbitmq.{name}"), value?.to_string()))
            }),
        );
        for (name, value) in properties.headers().iter().flat_map(FieldTable::inner) {
            let bytes = match (value, plain(value)) {
                (AMQPValue::LongString(text), _) => Some(text.as_bytes().to_vec()),
                (AMQPValue::ByteArray(bytes), _) => Some(bytes.as_slice().to_vec()),
                (_, Json::Null) => None,
                (_, Json::String(text)) => Some(text.into()),
                (_, other) => Some(other.to_string().into()),
            };
            record.headers.push(Header { key: name.to_string().into(), value: bytes.map(Into::into) });
        }
        record
    }
}

fn plain(value: &AMQPValue) -> Json {
    match value {
        AMQPValue::Void => Json::Null,
        AMQPValue::LongString(text) => text.to_string().into(),
        AMQPValue::DecimalValue(it) => {
            kasen_connect::data::BigDecimal::new(it.value.into(), it.scale.into()).to_plain_string().into()
        }
        AMQPValue::FieldArray(items) => items.as_slice().iter().map(plain).collect(),
        AMQPValue::FieldTable(table) => {
            table.inner().iter().map(|(name, it)| (name.to_string(), plain(it))).collect()
        }
        // Each of the others is its type's name around a plain value.
        other => serde_json::json!(other)
            .as_object()
            .and_then(|it| it.values().next().cloned())
            .unwrap_or_default(),
    }
}

pub struct Publisher {
    broker: Broker,
    exchange: ShortString,
    routing_key: Template,
    forwards_headers: bool,
}

impl Sink for Publisher {
    const ABOUT: About = About {
        name: "rabbitmq-sink",
        classes: &["io.confluent.connect.rabbitmq.sink.RabbitMQSinkConnector"],
        summary: "Publishes values by AMQP 0-9-1. A message that reaches no queue is a bad record.",
        is_exactly_once: false,
        settings: &[
            &[
                Setting::text("rabbitmq.exchange", "Without it, the routing key names a queue."),
                Setting::text(
                    "rabbitmq.routing.key",
                    "`${topic}`, `${key}` and `${value.FIELD}` stand for the record's.",
                )
                .default("${topic}"),
                Setting::text("rabbitmq.delivery.mode", "Messages outlast a restart of the broker.").one_of(&["PERSISTENT"]),
                Setting::flag(
                    "rabbitmq.forward.kafka.headers",
                    "Whether a message has its record's headers, but for `CC` and `BCC`, which would route it.",
                )
                .default("true"),
            ],
            SETTINGS,
            tls::SETTINGS,
            AS_THEY_ARE,
        ],
    };

    fn configure(settings: &Settings) -> Result<Publisher> {
        Ok(Publisher {
            broker: Broker::new(settings)?,
            exchange: short(settings.text("rabbitmq.exchange")).of_setting("rabbitmq.exchange")?,
            routing_key: Template::read(settings, "rabbitmq.routing.key", Template::OF_RECORDS)?,
            forwards_headers: settings.flag("rabbitmq.forward.kafka.headers"),
        })
    }

    async fn check(&self) -> Result<()> {
        let ((_connection, channel), only_look) =
            (self.broker.connect().await?, ExchangeDeclareOptions { passive: true, ..Default::default() });
        if self.exchange.as_str().is_empty() {
            return Ok(());
        }
        channel
            .exchange_declare(self.exchange.clone(), ExchangeKind::Direct, only_look, Default::default())
            .await
            .of_setting("rabbitmq.exchange")
    }

    async fn run(self, inbox: &mut Inbox) -> Result<()> {
        let (_connection, channel) = self.broker.connect().await?;
        channel.confirm_select(Default::default()).await?;
        loop {
            for window in inbox.receive().await?.chunks(WINDOW) {
                let returned = confirmed(self.publish(&channel, inbox, window.iter().enumerate())).await?;
                for place in returned {
                    inbox.reject(&window[place], Error::record("its routing key leads to no queue")).await?;
                }
            }
            if !channel.status().connected() {
                fail!("the broker has closed the connection");
            }
            inbox.commit().await?;
        }
    }
}

impl Publisher {
    /// Returns the places of those that have reached no queue. They are known by their ids, since the library gives a
    /// returned message with any confirmation.
    async fn publish(
        &self,
        channel: &Channel,
        inbox: &mut Inbox,
        records: impl Iterator<Item = (usize, &Record)>,
    ) -> Result<Vec<usize>> {
        let (mut confirms, mandatory) =
            (Vec::new(), BasicPublishOptions { mandatory: true, ..Default::default() });
        let mut places = std::collections::BTreeMap::new();
        for (place, record) in records {
            match self.message(record) {
                Ok((key, body, properties)) => {
                    places.insert(properties.message_id().as_ref().map(ToString::to_string), place);
                    confirms.push(
                        channel
                            .basic_publish(self.exchange.clone(), key, mandatory, &body, properties)
                            .await?,
                    );
                }
                Err(cause) => inbox.reject(record, cause).await?,
            }
        }
        let mut returned = Vec::new();
        for confirm in confirms {
            match confirm.await? {
                Confirmation::Ack(message) => returned.extend(message),
                _ => fail!("the broker has refused a message"),
            }
        }
        returned.extend(channel.wait_for_confirms().await?);
        let place = |it: &lapin::message::BasicReturnMessage| {
            places.get(&it.delivery.properties.message_id().as_ref().map(ToString::to_string)).copied()
        };
        returned
            .iter()
            .map(place)
            .collect::<Option<_>>()
            .ok_or_else(|| Error::new("the broker has returned a message"))
    }

    fn message(&self, record: &Record) -> Result<(ShortString, Vec<u8>, BasicProperties)> {
        let mut headers = FieldTable::default();
        for Header { key, value } in
            record.headers.iter().filter(|it| self.forwards_headers && it.key != "CC" && it.key != "BCC")
        {
            headers.insert(
                short(&String::from_utf8_lossy(key))?,
                value.as_ref().map_or(AMQPValue::Void, |it| AMQPValue::LongString(it.to_vec().into())),
            );
        }
        let id = super::message_id(record);
        let properties = BasicProperties::default()
            .with_delivery_mode(PERSISTENT)
            .with_headers(headers)
            .with_message_id(short(&id[id.len().saturating_sub(255)..])?);
        Ok((
            short(&self.routing_key.for_record(record, |it| Ok(it.to_owned()))?)?,
            record.value.payload()?,
            properties,
        ))
    }
}
