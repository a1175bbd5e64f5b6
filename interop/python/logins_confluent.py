"""Logs confluent-kafka in."""

import json
import time
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from logins import Attempt, serve


class Writer:
    def __init__(self, settings: dict[str, object]) -> None:
        self.reauthentications = 0
        self.refusals: list[KafkaError] = []
        callbacks = {"error_cb": self.note, "stats_cb": self.count, "statistics.interval.ms": 100}
        self.producer = Producer({**settings, **callbacks})

    def note(self, error: KafkaError) -> None:
        # Under TLS 1.3 a refusal follows the handshake, and then counts as a fault of the transport.
        if error.code() == KafkaError._AUTHENTICATION or "alert" in error.str():
            self.refusals.append(error)

    def count(self, statistics: str) -> None:
        brokers = json.loads(statistics)["brokers"].values()
        extra = (broker["req"].get("SaslHandshake", 0) - broker["connects"] for broker in brokers)
        self.reauthentications = sum(max(0, count) for count in extra)

    def write(self, topic: str, value: str) -> Message:
        reports: list[Message] = []
        self.producer.produce(topic, value.encode(), on_delivery=lambda _, report: reports.append(report))
        while not reports:
            self.producer.poll(0.1)
            if self.refusals:
                raise KafkaException(self.refusals[0])
        if error := reports[0].error():
            raise KafkaException(error)
        return reports[0]

    def close(self) -> None:
        # The callbacks refer back to this object, so the producer would linger and keep connecting.
        self.producer.purge()
        del self.producer


def read(settings: dict[str, object], topic: str, offset: int) -> str:
    with closing(Consumer({**settings, "group.id": topic, "enable.auto.commit": False})) as consumer:
        consumer.assign([TopicPartition(topic, 0, offset)])
        while (message := consumer.poll(0.1)) is None:
            pass
        if error := message.error():
            raise KafkaException(error)
        return (message.value() or b"").decode()


def attempt(request: Attempt) -> dict[str, str]:
    settings: dict[str, object] = {**request["settings"], "log_level": 0}
    if token := request["token"]:
        # librdkafka would not send a token that it knew to be expired.
        settings["oauth_cb"] = lambda _: (token, time.time() + 3600)
    topic, value, denial = request["topic"], request["value"], ""
    with closing(Writer(settings)) as writer:
        written = writer.write(topic, value)
        while writer.reauthentications < request["reauthentications"]:
            time.sleep(0.02)
            written = writer.write(topic, value)
        try:
            writer.write(request["forbidden"], value)
        except KafkaException as error:
            denial = repr(error)
    return {"read": read(settings, topic, written.offset() or 0), "denial": denial}


if __name__ == "__main__":
    serve(attempt, KafkaException)
