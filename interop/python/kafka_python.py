"""The producer and consumer of kafka-python, which 2.0.2 and 3 use alike."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import closing

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from access import KAFKA_PYTHON
from driver import Driver, Member, Record, decode, encode


class Listener(ConsumerRebalanceListener):  # type: ignore[misc]  # The base class has no types.
    def __init__(self, member: Member) -> None:
        self.member = member

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self.member.report("assigned", (each.partition for each in assigned))

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self.member.report("revoked", (each.partition for each in revoked))


def send(producer: KafkaProducer, topic: str, records: list[Record]) -> object:
    sent = [
        producer.send(
            topic,
            key=encode(record["key"]),
            value=encode(record["value"]),
            partition=record["partition"],
            timestamp_ms=record["timestamp"],
            headers=[(name, value.encode()) for name, value in record["headers"]],
        )
        for record in records
    ]
    producer.flush()
    return [result.get().offset for result in sent]


class KafkaPython(Driver):
    def __init__(self) -> None:
        super().__init__()
        self.reach = {"bootstrap_servers": self.bootstrap, **KAFKA_PYTHON}
        self.admin = KafkaAdminClient(**self.reach)

    @abstractmethod
    def producer(self, idempotent: bool, **settings: object) -> KafkaProducer:
        """A producer with these settings and those that only this release knows."""

    @abstractmethod
    def consumer(self, member: Member, **settings: object) -> KafkaConsumer:
        """A consumer with these settings and those that only this release knows."""

    def error_code(self, error: Exception) -> int | None:
        return getattr(error, "errno", None)

    def produce(self, topic: str, acks: int, idempotent: bool, codec: str, records: list[Record]) -> object:
        producer = self.producer(
            idempotent,
            acks=acks,
            compression_type=None if codec == "none" else codec,
            **self.reach,
        )
        with closing(producer):
            return send(producer, topic, records)

    def consume(self, member: Member) -> None:
        consumer = self.consumer(
            member,
            group_id=member.group,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            heartbeat_interval_ms=100,
            fetch_max_wait_ms=100,
            max_partition_fetch_bytes=65_536,
            **self.reach,
        )
        consumer.subscribe([member.topic], listener=Listener(member))
        while not member.leaving:
            records = [
                Record(
                    partition=message.partition,
                    offset=message.offset,
                    timestamp=message.timestamp,
                    key=decode(message.key),
                    value=decode(message.value),
                    headers=[(name, value.decode()) for name, value in message.headers],
                )
                for messages in consumer.poll(timeout_ms=50).values()
                for message in messages
            ]
            if records:
                consumer.commit()
                member.consumed(records)
        consumer.close()

    def list_topics(self) -> object:
        return self.admin.list_topics()

    def delete_topic(self, topic: str) -> None:
        self.admin.delete_topics([topic])
