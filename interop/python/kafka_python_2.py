"""Drives kafka-python 2.0.2, which infers the broker's release from single API versions."""

from contextlib import closing

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition, errors
from kafka.admin import ConfigResource, NewPartitions, NewTopic

from driver import Member
from kafka_python import KafkaPython


class Legacy(KafkaPython):
    def __init__(self) -> None:
        super().__init__()
        self.offsets = KafkaConsumer(**self.reach)

    def producer(self, idempotent: bool, **settings: object) -> KafkaProducer:
        return KafkaProducer(**settings)

    def consumer(self, member: Member, **settings: object) -> KafkaConsumer:
        return KafkaConsumer(**settings)

    def offset(self, topic: str, partition: int, time: int) -> object:
        wanted = TopicPartition(topic, partition)
        if time < 0:
            return (self.offsets.end_offsets if time == -1 else self.offsets.beginning_offsets)([wanted])[
                wanted
            ]
        found = self.offsets.offsets_for_times({wanted: time})[wanted]
        return found.offset if found else -1

    def cluster(self) -> object:
        return ["{node_id}@{host}:{port}".format(**each) for each in self.admin.describe_cluster()["brokers"]]

    def create_topic(self, topic: str, partitions: int, configs: dict[str, str]) -> None:
        # This release cannot ask for the default replication factor.
        replicas = len(self.admin.describe_cluster()["brokers"])
        self.admin.create_topics([NewTopic(topic, partitions, replicas, topic_configs=configs)])

    def describe_topic(self, topic: str) -> object:
        (found,) = self.admin.describe_topics([topic])
        fields = ["partition", "leader", "replicas", "isr"]
        return [{field: each[field] for field in fields} for each in found["partitions"]]

    def grow_topic(self, topic: str, partitions: int) -> None:
        self.admin.create_partitions({topic: NewPartitions(partitions)})

    def topic_configs(self, topic: str) -> object:
        (response,) = self.admin.describe_configs([ConfigResource("topic", topic)])
        ((*_, entries),) = response.resources
        return {name: value for name, value, *_ in entries}

    def set_topic_configs(self, topic: str, configs: dict[str, str]) -> None:
        self.admin.alter_configs([ConfigResource("topic", topic, configs)])

    def list_groups(self) -> object:
        return [name for name, _protocol_type in self.admin.list_consumer_groups()]

    def describe_group(self, group: str) -> object:
        (found,) = self.admin.describe_consumer_groups([group])
        assignments = [owned for member in found.members for _, owned in member.member_assignment.assignment]
        return {"state": found.state, "assignments": assignments}

    def committed(self, group: str, topic: str, partition: int) -> object:
        found = self.admin.list_consumer_group_offsets(group).get(TopicPartition(topic, partition))
        return found.offset if found else -1

    def set_committed(self, group: str, topic: str, partition: int, offset: int) -> None:
        outsider = KafkaConsumer(group_id=group, enable_auto_commit=False, **self.reach)
        with closing(outsider):
            outsider.commit({TopicPartition(topic, partition): OffsetAndMetadata(offset, "")})

    def delete_group(self, group: str) -> None:
        ((_, outcome),) = self.admin.delete_consumer_groups([group])
        if outcome is not errors.NoError:
            raise outcome()


Legacy().serve()
