"""An idempotent producer and a group of two consumers, for `cargo xtask chaos`. See ../README.md."""

import itertools
import os
import sys
import threading
import time

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

from access import LIBRDKAFKA

BOOTSTRAP, TOPIC, PARTITIONS, NAME = sys.argv[1:]
VALUE = b"x" * 200
SECONDS_BETWEEN_SENDS = 0.002 * float(os.environ.get("INTEROP_SLOWDOWN", "1"))

flushing = threading.Event()
output = threading.Lock()


def say(line: str) -> None:
    with output:
        print(line, flush=True)


def key_of(message: Message) -> str:
    return (message.key() or b"").decode()


def report(event: str, message: Message) -> None:
    say(f"{event} {message.partition()} {message.offset()} {key_of(message)}")


def delivered(error: KafkaError | None, message: Message) -> None:
    if error:
        raise KafkaException(error)
    if message.offset() is None:
        say(f"implied {key_of(message)}")
    else:
        report("acknowledged", message)


def produce() -> None:
    producer = Producer(
        {
            **LIBRDKAFKA,
            "bootstrap.servers": BOOTSTRAP,
            "acks": "all",
            "enable.idempotence": True,
            "request.timeout.ms": 2_000,
            "socket.timeout.ms": 3_000,
            "delivery.timeout.ms": 0,
            "reconnect.backoff.max.ms": 1_000,
        }
    )
    for number in itertools.takewhile(lambda _: not flushing.is_set(), itertools.count()):
        partition = number % int(PARTITIONS)
        producer.produce(TOPIC, VALUE, f"{NAME}:{number}", partition, on_delivery=delivered)
        producer.poll(0)
        time.sleep(SECONDS_BETWEEN_SENDS)
    producer.flush()
    say("flushed")


def consume() -> None:
    consumer = Consumer(
        {
            **LIBRDKAFKA,
            "bootstrap.servers": BOOTSTRAP,
            "group.id": NAME,
            "auto.offset.reset": "error",
            "check.crcs": True,
            "auto.commit.interval.ms": 200,
            "heartbeat.interval.ms": 500,
            "session.timeout.ms": 6_000,
            "socket.timeout.ms": 3_000,
            "reconnect.backoff.max.ms": 1_000,
        }
    )
    consumer.subscribe([TOPIC])
    while True:
        for message in consumer.consume(500, timeout=0.05):
            if error := message.error():
                raise KafkaException(error)
            report("read", message)


def fail(uncaught: threading.ExceptHookArgs) -> None:
    threading.__excepthook__(uncaught)
    os._exit(1)


threading.excepthook = fail
for task in [produce, consume, consume]:
    threading.Thread(target=task, daemon=True).start()
for _ in sys.stdin:
    flushing.set()
os._exit(0)
