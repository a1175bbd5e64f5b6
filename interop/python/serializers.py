"""Confluent's serializers of all three types, with references, before and after a node is killed."""

import json
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from registry_access import compile_protobuf, consume, create_topic, produce, registry

CLIENT = registry()
Codec = Callable[[Any, SerializationContext], Any]


def referring(name: str, subject: str, part: object, whole: object, kind: str) -> Schema:
    CLIENT.register_schema(subject, Schema(json.dumps(part), kind))
    version = CLIENT.lookup_schema(subject, Schema(json.dumps(part, indent=2), kind)).version
    return Schema(json.dumps(whole), kind, [SchemaReference(name, subject, version)])


def avro(era: str) -> tuple[Codec, Codec, object]:
    part = {"type": "record", "name": f"{era}.Money", "fields": [{"name": "yen", "type": "long"}]}
    whole = {"type": "record", "name": "Order", "fields": [{"name": "price", "type": f"{era}.Money"}]}
    schema = referring(f"{era}.Money", f"{era}-money", part, whole, "AVRO")
    return AvroSerializer(CLIENT, schema), AvroDeserializer(registry()), {"price": {"yen": 2**63 - 1}}


def json_schema(era: str) -> tuple[Codec, Codec, object]:
    part = {"title": era, "type": "object", "properties": {"yen": {"type": "integer"}}}
    whole = {"title": "Order", "type": "object", "properties": {"price": {"$ref": "money.json"}}}
    schema = referring("money.json", f"{era}-money.json", part, whole, "JSON")
    reader = JSONDeserializer(None, schema_registry_client=registry())
    return JSONSerializer(schema, CLIENT), reader, {"price": {"yen": 2**63 - 1}}


def protobuf(era: str) -> tuple[Codec, Codec, object]:
    head = f'syntax = "proto3"; package {era};'
    order = f"""{head} import "{era}_money.proto"; import "google/protobuf/timestamp.proto";
        import "google/type/date.proto";
        message Shop {{ map<string, int32> stock = 1;
          message Order {{ Money price = 1; google.protobuf.Timestamp at = 2; google.type.Date due = 3; }}
        }}"""
    files = {f"{era}_money.proto": f"{head} message Money {{ int64 yen = 1; }}", f"{era}_order.proto": order}
    kind = compile_protobuf(files).Shop.Order
    value = kind(price={"yen": 2**63 - 1}, at={"seconds": 7}, due={"year": 2024})
    return ProtobufSerializer(kind, CLIENT), ProtobufDeserializer(kind, {}, registry()), value


def exchange(era: str) -> None:
    for make in (avro, json_schema, protobuf):
        topic = f"{era}-{make.__name__}"
        context, (write, read, value) = SerializationContext(topic, MessageField.VALUE), make(era)
        framed = write(value, context)
        produce(topic, [framed, None])
        assert [read(it, context) for it in consume(topic, 2)] == [value, None], topic
        try:
            produce(topic, [framed[:-1]])
            raise AssertionError(f"{topic} took a record that is cut short")
        except KafkaException as refusal:
            assert refusal.args[0].code() == KafkaError.INVALID_RECORD, refusal


def administer(subject: str) -> None:
    number, text = Schema('"int"', "AVRO"), Schema('"string"', "AVRO")
    first = CLIENT.register_schema(subject, number)
    assert not CLIENT.test_compatibility(subject, text)
    try:
        CLIENT.register_schema(subject, text)
        raise AssertionError("an incompatible schema was registered")
    except SchemaRegistryError as refusal:
        assert refusal.http_status_code == 409, refusal
    CLIENT.set_compatibility(subject, "NONE")
    assert CLIENT.get_compatibility(subject) == "NONE"
    assert CLIENT.register_schema(subject, text) != first
    assert CLIENT.get_versions(subject) == [1, 2] and subject in CLIENT.get_subjects()
    assert CLIENT.get_latest_version(subject).schema.schema_str == '"string"'
    assert CLIENT.delete_version(subject, 2) == 2
    assert CLIENT.delete_subject(subject) == [1]
    assert registry().get_schema(first).schema_str == '"int"'


def main() -> None:
    for era in ("before", "after"):
        for kind in ("avro", "json_schema", "protobuf"):
            create_topic(f"{era}-{kind}")
    exchange("before")
    administer("before")
    print("kill", flush=True)
    input()
    exchange("after")
    administer("after")


if __name__ == "__main__":
    main()
