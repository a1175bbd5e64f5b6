"""Logs kafka-python 2.0.2 in, which knows only SaslHandshake v0 and so sends its tokens as bare frames."""

from contextlib import closing
from types import SimpleNamespace

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError

from logins import Attempt, serve


def attempt(request: Attempt) -> dict[str, str]:
    given = request["settings"]
    settings = {
        "bootstrap_servers": given["bootstrap.servers"],
        "security_protocol": given["security.protocol"],
        "ssl_cafile": given["ssl.ca.location"],
        "sasl_mechanism": given["sasl.mechanism"],
        "sasl_plain_username": given.get("sasl.username"),
        "sasl_plain_password": given.get("sasl.password"),
        "sasl_oauth_token_provider": SimpleNamespace(token=lambda: request["token"]),
    }
    value, denial = request["value"].encode(), ""
    with closing(KafkaProducer(**settings)) as producer:
        written = producer.send(request["topic"], value).get()
        try:
            producer.send(request["forbidden"], value).get()
        except KafkaError as error:
            denial = repr(error)
    with closing(KafkaConsumer(**settings)) as consumer:
        partition = TopicPartition(written.topic, written.partition)
        consumer.assign([partition])
        consumer.seek(partition, written.offset)
        return {"read": next(consumer).value.decode(), "denial": denial}


if __name__ == "__main__":
    serve(attempt, KafkaError)
