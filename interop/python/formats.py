"""Random values go from other people's codecs to Kasen's and back: formats.py KASEN BOOTSTRAP URLS."""

import base64
import csv
import io
import json
import os
import random
import struct
import subprocess
import sys
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any
from xml.etree import ElementTree

from confluent_kafka import KafkaError, Producer
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import (
    DoubleSerializer,
    IntegerSerializer,
    MessageField,
    SerializationContext,
    SerializationError,
)

from registry_access import BOOTSTRAP, KAFKA, URLS, compile_protobuf, consume, create_topic, produce, registry

COUNT = 500
RANDOM = random.Random(8)


def kasen(*arguments: str, given: str = "") -> list[Any]:
    command = [sys.argv[1], *arguments, "-b", BOOTSTRAP, "--url", URLS.split(",")[0]]
    if "INTEROP_CLIENT_FILE" in os.environ:
        command += ["--command-config", os.environ["INTEROP_CLIENT_FILE"]]
    printed = subprocess.run(command, input=given.encode(), stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line, parse_float=Decimal) for line in printed.splitlines()]


def spell(value: object) -> str:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, date) else str(value)


def agree(
    form: str, values: list[Any], stored: list[bytes | None], read: Callable[[Any], object] = bytes
) -> None:
    """Kasen must read `stored` as `values`, and write for them what `read` takes for the same."""
    topic, lines = f"formats-{form}", [json.dumps(value, default=spell) for value in values]
    create_topic(topic, is_validated=form in ("avro", "protobuf", "json-schema"))
    produce(topic, stored)
    printed = kasen("consume", topic, "--format", form, "--from-beginning", "--until-end")
    for found, line in zip(printed, lines, strict=True):
        assert plain(found) == plain(json.loads(line, parse_float=Decimal)), f"{found} is not {line}"
    kasen("produce", topic, "--format", form, "--json", given="\n".join(lines))
    for own, theirs in zip(stored, consume(topic, 2 * COUNT)[COUNT:], strict=True):
        assert read(own) == read(theirs), f"{read(theirs)} is not {read(own)}"


def plain(value: object) -> object:
    """Python's JSON has no decimals, so ours are strings. Their digits must be the same."""
    if isinstance(value, dict):
        return {key: str(it) if key == "price" else plain(it) for key, it in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


def text() -> str:
    return "".join(RANDOM.choices("ab ,;\"'<&\\\n河😀", k=RANDOM.randrange(8)))


def number(bits: int, is_signed: bool = True) -> int:
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if is_signed else (0, 2**bits - 1)
    return RANDOM.choice([low, high, 0, 1, RANDOM.randint(low, high)])


def some(make: Callable[[], Any]) -> list[Any]:
    return [make() for _ in range(RANDOM.randrange(4))]


def avro() -> None:
    types = {
        "id": "long",
        "count": "int",
        "ratio": "double",
        "flag": "boolean",
        "raw": "bytes",
        "note": ["null", "string"],
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 25, "scale": 3},
        "due": {"type": "int", "logicalType": "date"},
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "state": {"type": "enum", "name": "State", "symbols": ["OPEN", "PAID"]},
        "hash": {"type": "fixed", "name": "Hash", "size": 3},
        "tags": {"type": "map", "values": {"type": "array", "items": "long"}},
        "next": ["null", "Order"],
    }
    fields = [{"name": name, "type": kind} for name, kind in types.items()]

    def order() -> dict[str, Any]:
        return {
            "id": number(64),
            "count": number(32),
            "ratio": RANDOM.uniform(-1e9, 1e9),
            "flag": RANDOM.random() < 0.5,
            "raw": RANDOM.randbytes(RANDOM.randrange(5)),
            "note": RANDOM.choice([None, text()]),
            "price": Decimal(number(80)).scaleb(-3),
            "due": date(1970, 1, 1) + timedelta(days=number(16)),
            "at": datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=number(32), microseconds=123457),
            "state": RANDOM.choice(["OPEN", "PAID"]),
            "hash": RANDOM.randbytes(3),
            "tags": {key: some(lambda: number(64)) for key in some(text)},
            "next": order() if RANDOM.random() < 0.3 else None,
        }

    context, values = (
        SerializationContext("formats-avro", MessageField.VALUE),
        [order() for _ in range(COUNT)],
    )
    write = AvroSerializer(registry(), json.dumps({"type": "record", "name": "Order", "fields": fields}))
    read = AvroDeserializer(registry())
    agree("avro", values, [write(value, context) for value in values], lambda it: read(it, context))


def protobuf() -> None:
    integers = [f"{kind}{bits}" for kind in ("int", "uint", "sint", "fixed", "sfixed") for bits in (32, 64)]
    numbered = " ".join(f"{kind} a_{kind} = {20 + index};" for index, kind in enumerate(integers))
    schema = f"""syntax = "proto3"; enum State {{ OPEN = 0; PAID = 1; }}
        message Order {{ double ratio = 1; bool flag = 2; bytes raw = 3; optional string note = 4;
          State state = 5; repeated sint64 counts = 6; map<string, int32> tags = 7; Order next = 8;
          oneof payer {{ string name = 9; int32 account = 10; }} {numbered} }}"""
    kind = compile_protobuf({"formats.proto": schema}).Order

    def order() -> dict[str, Any]:
        return {
            "ratio": RANDOM.uniform(-1e9, 1e9),
            "flag": RANDOM.random() < 0.5,
            "raw": RANDOM.randbytes(RANDOM.randrange(5)),
            "note": RANDOM.choice([None, text()]),
            "state": RANDOM.choice(["OPEN", "PAID"]),
            "counts": some(lambda: number(64)),
            "tags": {key: number(32) for key in some(text)},
            "next": order() if RANDOM.random() < 0.3 else None,
            **RANDOM.choice([{"name": text(), "account": None}, {"name": None, "account": number(32)}]),
            **{f"a_{it}": number(int(it[-2:]), it[0] in "is") for it in integers},
        }

    context, values = (
        SerializationContext("formats-protobuf", MessageField.VALUE),
        [order() for _ in range(COUNT)],
    )
    write = ProtobufSerializer(kind, registry())
    stored = [write(kind(**value), context) for value in values]
    agree("protobuf", values, stored, lambda it: (it[:6], kind.FromString(it[6:])))


def json_schema() -> None:
    properties = {
        "id": {"type": "integer", "minimum": 0},
        "note": {"type": ["string", "null"], "maxLength": 6},
        "tags": {"type": "array", "items": {"enum": [1, "a"]}, "uniqueItems": True},
        "next": {"$ref": "#"},
    }
    schema = {"title": "Order", "type": "object", "properties": properties, "required": ["id"]}

    def order() -> dict[str, Any]:
        members = {
            "id": RANDOM.choice([number(64), number(64, False), text()]),
            "note": RANDOM.choice([None, text(), True]),
            "tags": some(lambda: RANDOM.choice([1, "a", 1, "a", 2])),
            "next": order() if RANDOM.random() < 0.3 else {"id": 1},
        }
        return {key: value for key, value in members.items() if RANDOM.random() < 0.8}

    context = SerializationContext("formats-json-schema", MessageField.VALUE)
    write = JSONSerializer(json.dumps(schema), registry())
    values, stored, unfit = list[Any](), list[bytes | None](), list[Any]()
    while len(values) < COUNT:
        value = order()
        try:
            stored.append(write(value, context))
            values.append(value)
        except SerializationError:
            unfit.append(value)
    agree("json-schema", values, stored, lambda it: (it[:5], json.loads(it[5:])))
    frame, refused = (stored[0] or b"")[:5], list[Any]()
    producer = Producer(KAFKA)
    for value in unfit[:COUNT]:
        payload = frame + json.dumps(value).encode()
        producer.produce("formats-json-schema", payload, on_delivery=lambda error, _: refused.append(error))
        producer.flush()
    assert [it and it.code() for it in refused] == [KafkaError.INVALID_RECORD] * COUNT, refused


def schemaless() -> None:
    rows = [{"a": text(), "b": text()} for _ in range(COUNT)]

    def element(row: dict[str, str]) -> bytes:
        root = ElementTree.Element("record")
        for name, value in row.items():
            ElementTree.SubElement(root, name).text = value
        return bytes(ElementTree.tostring(root))

    agree("xml", rows, [element(row) for row in rows], lambda it: ElementTree.canonicalize(it.decode()))
    agree("json", rows, [json.dumps(row).encode() for row in rows], json.loads)
    ints, longs, doubles = zip(*[(number(32), number(64), RANDOM.uniform(1, 9)) for _ in rows], strict=True)
    agree("int", list(ints), [IntegerSerializer()(it) for it in ints])
    agree("long", list(longs), [struct.pack(">q", it) for it in longs])
    agree("double", list(doubles), [DoubleSerializer()(it) for it in doubles])

    saved, table = io.StringIO(), [["x", *row.values()] for row in rows]
    csv.writer(saved, delimiter=";").writerows([["key", "a", "b"], *table])
    create_topic("formats-csv", is_validated=False)
    kasen("produce", "formats-csv", "--input", "csv", "--format", "csv", "--json", given=saved.getvalue())
    assert [next(csv.reader([(it or b"").decode()])) for it in consume("formats-csv", COUNT)] == table


if __name__ == "__main__":
    avro()
    protobuf()
    json_schema()
    schemaless()
