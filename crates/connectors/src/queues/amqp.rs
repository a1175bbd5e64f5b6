//! AMQP 1.0, which JMS brokers such as ActiveMQ speak.

use std::sync::Arc;

use fe2o3_amqp::connection::{ConnectionHandle, OpenError};
use fe2o3_amqp::link::delivery::DeliveryInfo;
use fe2o3_amqp::link::receiver::CreditMode;
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::definitions::SenderSettleMode;
use fe2o3_amqp::types::messaging::{
    self, AmqpValue, ApplicationProperties, Body, Message, MessageId, Outcome, Properties,
    TerminusDurability, TerminusExpiryPolicy,
};
use fe2o3_amqp::types::primitives::{Binary, SimpleValue, Symbol, Value};
use fe2o3_amqp::{Connection, Receiver, Sender, Session};
use futures_util::TryFutureExt;
use kasen_connect::data::{Data, Header, Record};
use kasen_connect::plugin::{About, Error, Explain, Result, Setting, Settings, Sink, Source};
use kasen_connect::{Inbox, Outbox, fail, reject};
use tokio::net::TcpStream;

use super::tls::Tls;
use super::{WINDOW, address, commit_some, confirmed, message_id};
use crate::{AS_THEY_ARE, TO_TOPIC, tls};

const URL: &str = "activemq.url";
const DESTINATION: &str = "jms.destination.name";
const IDLE_MS: u32 = 60_000;

const SETTINGS: &[Setting] = &[
    Setting::text(URL, "The broker's AMQP listener: `amqp://HOST:PORT`, or `amqps://` for TLS.").required(),
    Setting::text("activemq.username", "Who logs in."),
    Setting::secret("activemq.password", "With what."),
    Setting::text(DESTINATION, "The address. ActiveMQ Classic takes one without `topic://` for a queue.")
        .required(),
    Setting::text("jms.destination.type", "What it is. A source's subscription to a topic is durable.")
        .one_of(&["queue", "topic"]),
];

struct Broker {
    settings: Settings,
    host: String,
    port: u16,
    tls: Tls,
}

/// The connection's socket, which is cut when this is dropped.
struct Line(std::net::TcpStream);

impl Drop for Line {
    fn drop(&mut self) {
        let _ = self.0.shutdown(std::net::Shutdown::Both);
    }
}

impl Broker {
    fn new(settings: &Settings) -> Result<Broker> {
        let (host, port, uses_tls) = address(settings, URL, &[("amqp", 5672, false), ("amqps", 5671, true)])?;
        Ok(Broker { settings: settings.clone(), host, port, tls: Tls::new(settings, uses_tls)? })
    }

    fn is_topic(&self) -> bool {
        self.settings.text("jms.destination.type") == "topic"
    }

    fn capabilities(&self) -> Vec<Symbol> {
        vec![self.settings.text("jms.destination.type").into()]
    }

    /// A durable subscription belongs to its container's id.
    async fn connect(
        &self,
        container: Option<String>,
    ) -> Result<(ConnectionHandle<()>, SessionHandle<()>, Line)> {
        let login = self.settings.optional("activemq.username").map_or(SaslProfile::Anonymous, |user| {
            SaslProfile::Plain {
                username: user.to_owned(),
                password: self.settings.text("activemq.password").to_owned(),
            }
        });
        let id = container.unwrap_or_else(|| format!("kasen-{:016x}", rand::random::<u64>()));
        let builder = Connection::builder()
            .container_id(id)
            .hostname(&*self.host)
            .sasl_profile(login)
            .idle_time_out(IDLE_MS);
        let opening = async {
            let socket = TcpStream::connect((&*self.host, self.port)).await?;
            socket.set_nodelay(true)?;
            let socket = socket.into_std()?;
            let (line, socket) = (Line(socket.try_clone()?), TcpStream::from_std(socket)?);
            let opened = match self.tls.config.clone().map(tokio_rustls::TlsConnector::from) {
                Some(tls) => {
                    builder.open_with_stream(tls.connect(self.host.clone().try_into()?, socket).await?).await
                }
                None => builder.open_with_stream(socket).await,
            };
            Ok((opened, line))
        };
        let (opened, line) = self.tls.blame(confirmed(opening).await, URL)?;
        let mut connection = match opened {
            Err(error @ OpenError::SaslError { .. }) => return Err(error).of_setting("activemq.username"),
            opened => self.tls.blame(opened, URL)?,
        };
        let session = Session::begin(&mut connection).await?;
        Ok((connection, session, line))
    }
}

pub struct Subscriber {
    broker: Broker,
    topic: Arc<str>,
}

impl Source for Subscriber {
    const ABOUT: About = About {
        name: "amqp-source",
        classes: &["io.confluent.connect.activemq.ActiveMQSourceConnector"],
        summary: "Consumes a JMS queue or topic by AMQP 1.0. A record's key is the message's id, its value \
                 the text or bytes, and its headers the properties.",
        is_exactly_once: false,
        settings: &[TO_TOPIC, SETTINGS, tls::SETTINGS, AS_THEY_ARE],
    };

    fn configure(settings: &Settings) -> Result<Subscriber> {
        Ok(Subscriber { broker: Broker::new(settings)?, topic: settings.topic("kafka.topic")? })
    }

    fn most_tasks(&self) -> usize {
        if self.broker.is_topic() { 1 } else { usize::MAX }
    }

    async fn check(&self) -> Result<()> {
        self.broker.connect(None).await.map(drop)
    }

    async fn run(self, outbox: &mut Outbox) -> Result<()> {
        let name = format!("kasen-{}", outbox.name());
        let (_connection, mut session, line) =
            self.broker.connect(self.broker.is_topic().then(|| name.clone())).await?;
        let mut source = messaging::Source::builder()
            .address(self.broker.settings.text(DESTINATION))
            .capabilities(self.broker.capabilities());
        if self.broker.is_topic() {
            source =
                source.durable(TerminusDurability::UnsettledState).expiry_policy(TerminusExpiryPolicy::Never);
        }
        // What is unsettled when the link ends goes back to the queue.
        let source = source.default_outcome(Outcome::Released(messaging::Released {})).build();
        let link =
            Receiver::builder().name(name).source(source).sender_settle_mode(SenderSettleMode::Unsettled);
        let mut receiver = link
            .credit_mode(CreditMode::Auto(WINDOW as u32))
            .auto_accept(false)
            .attach(&mut session)
            .await
            .of_setting(DESTINATION)?;
        // It is cut before the receiver is dropped, which would close the link and so delete a durable subscription.
        let _line = line;
        loop {
            let next = |receiver| self.receive(receiver).map_ok(Some);
            let receipts =
                commit_some(outbox, &mut Box::pin(futures_util::stream::try_unfold(&mut receiver, next)))
                    .await?;
            receiver.accept_all(receipts).await?;
        }
    }
}

impl Subscriber {
    async fn receive<'a>(
        &self,
        receiver: &'a mut Receiver,
    ) -> Result<((Result<Record>, DeliveryInfo), &'a mut Receiver)> {
        let (receipt, message) = receiver.recv::<Body<Value>>().await?.into_parts();
        Ok(((self.record(message), receipt), receiver))
    }

    fn record(&self, message: Message<Body<Value>>) -> Result<Record> {
        let value = match message.body {
            Body::Empty | Body::Value(AmqpValue(Value::Null)) => Data::NULL,
            Body::Data(parts) => Vec::from_iter(parts.into_iter().flat_map(|it| it.0.into_vec())).into(),
            Body::Value(AmqpValue(Value::Binary(bytes))) => bytes.into_vec().into(),
            Body::Value(AmqpValue(Value::String(text))) => text.into(),
            Body::Value(AmqpValue(other)) => serde_json::to_string(&other)?.into(),
            Body::Sequence(parts) => {
                serde_json::to_string(&Vec::from_iter(parts.into_iter().flat_map(|it| it.0)))?.into()
            }
        };
        let properties = message.properties.unwrap_or_default();
        let mut record = Record::new(self.topic.clone(), value)
            .key(properties.message_id.map_or(Data::NULL, |it| id_text(it).into()));
        let facts = [
            ("correlation.id", properties.correlation_id.map(id_text)),
            ("content.type", properties.content_type.map(|it| it.0)),
            ("reply.to", properties.reply_to),
            ("subject", properties.subject),
        ];
        record.headers.extend(
            facts.into_iter().filter_map(|(name, value)| Some(Header::new(format!("amqp.{name}"), value?))),
        );
        for (name, value) in message.application_properties.into_iter().flat_map(|it| it.0) {
            let bytes = match value {
                SimpleValue::Null => None,
                SimpleValue::String(text) | SimpleValue::Symbol(Symbol(text)) => Some(text.into_bytes()),
                SimpleValue::Binary(bytes) => Some(bytes.into_vec()),
                other => Some(serde_json::to_vec(&other)?),
            };
            record.headers.push(Header { key: name.into(), value: bytes.map(Into::into) });
        }
        Ok(record)
    }
}

fn id_text(id: MessageId) -> String {
    match id {
        MessageId::String(text) => text,
        MessageId::Ulong(number) => number.to_string(),
        MessageId::Uuid(uuid) => hex::encode(uuid.as_inner()),
        MessageId::Binary(bytes) => hex::encode(bytes),
    }
}

pub struct Publisher {
    broker: Broker,
}

impl Sink for Publisher {
    const ABOUT: About = About {
        name: "amqp-sink",
        classes: &["io.confluent.connect.jms.ActiveMqSinkConnector"],
        summary: "Sends values to a JMS queue or topic by AMQP 1.0, as durable messages.",
        is_exactly_once: false,
        settings: &[
            SETTINGS,
            &[
                Setting::text("jms.message.format", "Whether each is a TextMessage or a BytesMessage.")
                    .one_of(&["string", "bytes"]),
                Setting::flag(
                    "jms.forward.kafka.headers",
                    "Whether headers become properties, which a broker may act on.",
                ),
            ],
            tls::SETTINGS,
            AS_THEY_ARE,
        ],
    };

    fn configure(settings: &Settings) -> Result<Publisher> {
        Broker::new(settings).map(|broker| Publisher { broker })
    }

    async fn check(&self) -> Result<()> {
        self.broker.connect(None).await.map(drop)
    }

    async fn run(self, inbox: &mut Inbox) -> Result<()> {
        let (connection, mut session, _line) = self.broker.connect(None).await?;
        let target = messaging::Target::builder()
            .address(self.broker.settings.text(DESTINATION))
            .capabilities(self.broker.capabilities())
            .build();
        let link =
            Sender::builder().name("kasen").target(target).sender_settle_mode(SenderSettleMode::Unsettled);
        let mut sender = link.attach(&mut session).await.of_setting(DESTINATION)?;
        loop {
            for window in inbox.receive().await?.chunks(WINDOW) {
                let mut outcomes = Vec::new();
                for record in window {
                    match self.message(record) {
                        Ok(message) => outcomes
                            .push(confirmed(async { Ok(sender.send_batchable(message).await?) }).await?),
                        Err(cause) => inbox.reject(record, cause).await?,
                    }
                }
                for outcome in outcomes {
                    // A broker rejects for its own reasons too, such as a full queue, so the record is never given up.
                    match confirmed(async { Ok(outcome.await?) }).await? {
                        Outcome::Accepted(_) => {}
                        other => fail!("the broker has not accepted a message: {other:?}"),
                    }
                }
            }
            if connection.is_closed() {
                return Err(Error::new("the broker has closed the connection"));
            }
            inbox.commit().await?;
        }
    }
}

impl Publisher {
    fn message(&self, record: &Record) -> Result<Message<Body<Value>>> {
        let (settings, payload) = (&self.broker.settings, record.value.payload()?);
        let body = match settings.text("jms.message.format") {
            "bytes" => Body::Data(vec![messaging::Data(Binary::from(payload))].into()),
            _ if let Ok(text) = String::from_utf8(payload) => Body::Value(AmqpValue(Value::String(text))),
            _ => reject!("it is not UTF-8; set jms.message.format=bytes"),
        };
        let mut properties = ApplicationProperties::default();
        for Header { key, value } in
            record.headers.iter().filter(|_| settings.flag("jms.forward.kafka.headers"))
        {
            let value = value.as_deref().map(|it| {
                str::from_utf8(it).map_or_else(|_| SimpleValue::Binary(Binary::from(it)), SimpleValue::from)
            });
            properties.0.insert(String::from_utf8_lossy(key).into_owned(), value.unwrap_or_default());
        }
        let head = Message::builder().header(messaging::Header { durable: true, ..Default::default() });
        let head = head
            .properties(Properties::builder().message_id(message_id(record)).build())
            .application_properties(properties);
        Ok(head.body(body).build())
    }
}
