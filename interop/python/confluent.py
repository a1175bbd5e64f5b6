"""Drives confluent-kafka, which wraps a current librdkafka."""

from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
    admin,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from access import LIBRDKAFKA
from driver import Driver, Member, Record, decode, encode


def record_of(message: Message) -> Record:
    if message.error():
        raise KafkaException(message.error())
    partition, offset = message.partition(), message.offset()
    assert partition is not None and offset is not None
    headers = dict(message.headers() or [])
    return Record(
        partition=partition,
        offset=offset,
        timestamp=message.timestamp()[1],
        key=decode(message.key()),
        value=decode(message.value()),
        headers=[(name, value.decode()) for name, value in headers.items() if isinstance(value, bytes)],
    )


def send(producer: Producer, topic: str, records: list[Record]) -> object:
    delivered: list[tuple[KafkaError | None, Message]] = []
    for record in records:
        producer.produce(
            topic,
            key=encode(record["key"]),
            value=encode(record["value"]),
            partition=record["partition"],
            timestamp=record["timestamp"],
            headers=[(name, value.encode()) for name, value in record["headers"]],
            on_delivery=lambda error, message: delivered.append((error, message)),
        )
    producer.flush()
    for error, _ in delivered:
        if error:
            raise KafkaException(error)
    return [message.offset() for _, message in delivered]


class Confluent(Driver):
    def __init__(self) -> None:
        super().__init__()
        self.reach: dict[str, Any] = {"bootstrap.servers": self.bootstrap, **LIBRDKAFKA}
        self.admin = admin.AdminClient(self.reach)
        self.producers: dict[str, Producer] = {}

    def error_code(self, error: Exception) -> int | None:
        return int(error.args[0].code()) if isinstance(error, KafkaException) else None

    def produce(self, topic: str, acks: int, idempotent: bool, codec: str, records: list[Record]) -> object:
        producer = Producer(
            {
                **self.reach,
                "acks": acks,
                "enable.idempotence": idempotent,
                "compression.type": codec,
                "batch.size": 16_384,
            }
        )
        return send(producer, topic, records)

    def begin(self, producer: str, id: str, topic: str, records: list[Record]) -> None:
        if producer not in self.producers:
            self.producers[producer] = Producer({**self.reach, "transactional.id": id})
            self.producers[producer].init_transactions()
        self.producers[producer].begin_transaction()
        send(self.producers[producer], topic, records)

    def send_offset(self, producer: str, group: str, topic: str, partition: int, offset: int) -> None:
        consumer = Consumer({**self.reach, "group.id": group})
        offsets = [TopicPartition(topic, partition, offset)]
        self.producers[producer].send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        consumer.close()

    def end(self, producer: str, commit: bool) -> None:
        if commit:
            self.producers[producer].commit_transaction()
        else:
            self.producers[producer].abort_transaction()

    def consume(self, member: Member) -> None:
        classic = {
            "partition.assignment.strategy": "cooperative-sticky" if member.cooperative else "range",
            "heartbeat.interval.ms": 100,
        }
        consumer = Consumer(
            {
                **self.reach,
                "group.id": member.group,
                "isolation.level": member.isolation,
                "auto.offset.reset": "earliest",
                "enable.auto.commit": False,
                "check.crcs": True,
                "fetch.wait.max.ms": 100,
                "max.partition.fetch.bytes": 65_536,
                **({"group.protocol": "consumer"} if member.modern else classic),
                **({"group.instance.id": member.instance} if member.instance else {}),
            }
        )
        consumer.subscribe(
            [member.topic],
            on_assign=lambda _, changed: member.report("assigned", (each.partition for each in changed)),
            on_revoke=lambda _, changed: member.report("revoked", (each.partition for each in changed)),
        )
        while not member.leaving:
            if records := [record_of(message) for message in consumer.consume(500, timeout=0.05)]:
                consumer.commit(asynchronous=False)
                member.consumed(records)
        consumer.close()

    def offset(self, topic: str, partition: int, time: int) -> object:
        ends = {-2: admin.OffsetSpec.earliest(), -1: admin.OffsetSpec.latest()}
        spec = ends[time] if time in ends else admin.OffsetSpec.for_timestamp(time)
        (found,) = self.admin.list_offsets({TopicPartition(topic, partition): spec}).values()
        return found.result().offset

    def cluster(self) -> object:
        return [f"{node.id}@{node.host}:{node.port}" for node in self.admin.describe_cluster().result().nodes]

    def create_topic(self, topic: str, partitions: int, configs: dict[str, str]) -> None:
        self.admin.create_topics([NewTopic(topic, partitions, config=configs)])[topic].result()

    def list_topics(self) -> object:
        return list(self.admin.list_topics().topics)

    def describe_topic(self, topic: str) -> object:
        return [
            {"partition": each.id, "leader": each.leader, "replicas": each.replicas, "isr": each.isrs}
            for each in self.admin.list_topics(topic).topics[topic].partitions.values()
        ]

    def grow_topic(self, topic: str, partitions: int) -> None:
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()

    def topic_configs(self, topic: str) -> object:
        (found,) = self.admin.describe_configs([admin.ConfigResource("topic", topic)]).values()
        return {name: entry.value for name, entry in found.result().items()}

    def set_topic_configs(self, topic: str, configs: dict[str, str]) -> None:
        changes = [
            admin.ConfigEntry(name, value, incremental_operation=admin.AlterConfigOpType.SET)
            for name, value in configs.items()
        ]
        resource = admin.ConfigResource("topic", topic, incremental_configs=changes)
        self.admin.incremental_alter_configs([resource])[resource].result()

    def delete_records(self, topic: str, partition: int, offset: int) -> None:
        (deleted,) = self.admin.delete_records([TopicPartition(topic, partition, offset)]).values()
        deleted.result()

    def delete_topic(self, topic: str) -> None:
        self.admin.delete_topics([topic])[topic].result()

    def list_groups(self) -> object:
        return [listing.group_id for listing in self.admin.list_consumer_groups().result().valid]

    def describe_group(self, group: str) -> object:
        found = self.admin.describe_consumer_groups([group])[group].result()
        assignments = [[each.partition for each in one.assignment.topic_partitions] for one in found.members]
        return {"state": found.state.name, "assignments": assignments}

    def committed(self, group: str, topic: str, partition: int) -> object:
        request = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, partition)])
        (found,) = self.admin.list_consumer_group_offsets([request])[group].result().topic_partitions
        return max(found.offset, -1)

    def set_committed(self, group: str, topic: str, partition: int, offset: int) -> None:
        request = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, partition, offset)])
        self.admin.alter_consumer_group_offsets([request])[group].result()

    def delete_group(self, group: str) -> None:
        self.admin.delete_consumer_groups([group])[group].result()


Confluent().serve()
