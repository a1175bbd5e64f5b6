"""What the two programs that use the schema registry share. They take BOOTSTRAP and URLS last."""

import importlib
import os
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

import grpc_tools
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic
from confluent_kafka.schema_registry import SchemaRegistryClient
from google.type import date_pb2
from grpc_tools import protoc

import access

BOOTSTRAP, URLS = sys.argv[-2:]
KAFKA: dict[str, Any] = {"bootstrap.servers": BOOTSTRAP, **access.LIBRDKAFKA}
TIMEOUT_SECONDS = 60


def registry() -> SchemaRegistryClient:
    # Every call tries a dead node first, and would wait seconds between its tries.
    settings: dict[str, Any] = {"url": URLS, "retries.wait.ms": 10}
    if "INTEROP_USER" in os.environ:
        settings["basic.auth.user.info"] = f"{os.environ['INTEROP_USER']}:{os.environ['INTEROP_PASSWORD']}"
        settings["ssl.ca.location"] = os.environ["INTEROP_AUTHORITY"]
    return SchemaRegistryClient(settings)


def create_topic(name: str, is_validated: bool = True) -> None:
    admin = AdminClient(KAFKA)
    topic = NewTopic(name, 1, config={"value.schema.validation": "full" if is_validated else "none"})
    admin.create_topics([topic])[name].result()


def produce(topic: str, values: list[bytes | None]) -> None:
    producer, errors = Producer({**KAFKA, "enable.idempotence": True}), []

    def note(error: KafkaError | None, _: Message) -> None:
        errors.append(error)

    for value in values:
        producer.produce(topic, value, on_delivery=note)
    producer.flush(TIMEOUT_SECONDS)
    if any(errors):
        raise KafkaException(next(filter(None, errors)))
    assert len(errors) == len(values), f"{len(errors)} of {len(values)} records were confirmed"


def consume(topic: str, count: int) -> list[bytes | None]:
    consumer = Consumer({**KAFKA, "group.id": topic, "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, 0, 0)])
    values = [message.value() for message in consumer.consume(count, TIMEOUT_SECONDS)]
    consumer.close()
    assert len(values) == count, f"{len(values)} of {count} records were read"
    return values


def compile_protobuf(files: dict[str, str]) -> ModuleType:
    """Returns the module of the last file."""
    includes = [Path(grpc_tools.__file__).parent / "_proto", Path(date_pb2.__file__).parents[2]]
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        flags = [f"-I{path}" for path in [folder, *includes]]
        assert protoc.main(["protoc", *flags, f"--python_out={folder}", *files]) == 0
        sys.path.insert(0, folder)
        return importlib.import_module(list(files)[-1].replace(".proto", "_pb2"))
