"""Drives kafka-python 3."""

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, OffsetSpec, TopicPartition, errors
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor

from driver import Member, Record
from kafka_python import KafkaPython, send


class Current(KafkaPython):
    def __init__(self) -> None:
        super().__init__()
        self.producers: dict[str, KafkaProducer] = {}

    def producer(self, idempotent: bool, **settings: object) -> KafkaProducer:
        return KafkaProducer(enable_idempotence=idempotent, **settings)

    def consumer(self, member: Member, **settings: object) -> KafkaConsumer:
        assignor = CooperativeStickyAssignor if member.cooperative else RangePartitionAssignor
        consumer = KafkaConsumer(
            group_instance_id=member.instance,
            partition_assignment_strategy=[assignor],
            isolation_level=member.isolation,
            **settings,
        )
        # 3.0.13 loses an assignment that arrives between two polls, with Apache Kafka too.
        # So a poll that has begun to join must not time out.
        join = consumer._coordinator.ensure_active_group
        consumer._coordinator.ensure_active_group = lambda timeout_ms: join()
        return consumer

    def begin(self, producer: str, id: str, topic: str, records: list[Record]) -> None:
        if producer not in self.producers:
            self.producers[producer] = KafkaProducer(transactional_id=id, **self.reach)
            self.producers[producer].init_transactions()
        self.producers[producer].begin_transaction()
        send(self.producers[producer], topic, records)

    def send_offset(self, producer: str, group: str, topic: str, partition: int, offset: int) -> None:
        offsets = {TopicPartition(topic, partition): OffsetAndMetadata(offset, "", -1)}
        self.producers[producer].send_offsets_to_transaction(offsets, group)

    def end(self, producer: str, commit: bool) -> None:
        if commit:
            self.producers[producer].commit_transaction()
        else:
            self.producers[producer].abort_transaction()

    def offset(self, topic: str, partition: int, time: int) -> object:
        spec = OffsetSpec(time) if time < 0 else time
        (found,) = self.admin.list_partition_offsets({TopicPartition(topic, partition): spec}).values()
        return found.offset

    def cluster(self) -> object:
        return [
            "{broker_id}@{host}:{port}".format(**each) for each in self.admin.describe_cluster()["brokers"]
        ]

    def create_topic(self, topic: str, partitions: int, configs: dict[str, str]) -> None:
        self.admin.create_topics({topic: {"num_partitions": partitions, "configs": configs}})

    def describe_topic(self, topic: str) -> object:
        (found,) = self.admin.describe_topic_partitions([topic])["topics"]
        return [
            {
                "partition": each["partition_index"],
                "leader": each["leader_id"],
                "replicas": each["replica_nodes"],
                "isr": each["isr_nodes"],
            }
            for each in found["partitions"]
        ]

    def grow_topic(self, topic: str, partitions: int) -> None:
        self.admin.create_partitions({topic: partitions})

    def topic_configs(self, topic: str) -> object:
        found = self.admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        return {name: entry["value"] for name, entry in found["topic"][topic].items()}

    def set_topic_configs(self, topic: str, configs: dict[str, str]) -> None:
        self.admin.alter_configs([ConfigResource("topic", topic, configs)])

    def delete_records(self, topic: str, partition: int, offset: int) -> None:
        self.admin.delete_records({TopicPartition(topic, partition): offset})

    def list_groups(self) -> object:
        return [listing["group_id"] for listing in self.admin.list_groups()]

    def describe_group(self, group: str) -> object:
        found = self.admin.describe_groups([group])[group]
        assignments = [
            topic["partitions"]
            for member in found["members"]
            for topic in member["member_assignment"]["assigned_partitions"]
        ]
        return {"state": found["group_state"], "assignments": assignments}

    def committed(self, group: str, topic: str, partition: int) -> object:
        found = self.admin.list_group_offsets(group)[group].get(TopicPartition(topic, partition))
        return found.offset if found else -1

    def set_committed(self, group: str, topic: str, partition: int, offset: int) -> None:
        self.admin.alter_group_offsets(group, {TopicPartition(topic, partition): OffsetAndMetadata(offset)})

    def delete_committed(self, group: str, topic: str, partition: int) -> None:
        self.admin.delete_group_offsets(group, [TopicPartition(topic, partition)])

    def delete_group(self, group: str) -> None:
        outcome = self.admin.delete_groups([group])[group]
        if outcome != "OK":
            raise getattr(errors, outcome)()


Current().serve()
