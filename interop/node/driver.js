// Drives KafkaJS. The protocol is described in ../README.md.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import kafkajs from "kafkajs";

/**
 * @typedef {{ partition: number, offset: number, timestamp: number, key: string | null,
 *   value: string | null, headers: [string, string][] }} Message
 * @typedef {{ op: string, topic: string, group: string, member: string, acks: number, idempotent: boolean,
 *   codec: string, records: Message[], partition: number, partitions: number, offset: number, time: number,
 *   configs: Record<string, string>, isolation: string, producer: string, id: string, commit: boolean }} Request
 */

const { AssignerProtocol, CompressionTypes, ConfigResourceTypes, Kafka, Partitioners, logLevel } = kafkajs;

const { INTEROP_AUTHORITY: authority, INTEROP_USER: username = "", INTEROP_PASSWORD: password = "" } = process.env;
const kafka = new Kafka({
  ...(authority && { ssl: { ca: readFileSync(authority) }, sasl: { mechanism: "scram-sha-512", username, password } }),
  brokers: process.argv.slice(-1),
  // The default of one second is too short for a busy machine.
  connectionTimeout: 30_000,
  retry: { initialRetryTime: 50, retries: 10 },
  logLevel: logLevel.WARN,
  logCreator: () => (entry) => console.error(entry.log),
});
const admin = kafka.admin();
/** @type {Map<string, kafkajs.Consumer>} */
const members = new Map();
/** @type {Record<string, kafkajs.Producer>} */
const producers = {};
/** @type {Record<string, kafkajs.Transaction>} Each producer's last transaction. */
const transactions = {};

/** @type {(event: string, fields: object) => void} */
const emit = (event, fields) => console.log(JSON.stringify({ event, ...fields }));

/** @type {(configs: Record<string, string>) => kafkajs.IResourceConfigEntry[]} */
const entriesOf = (configs) => Object.entries(configs).map(([name, value]) => ({ name, value }));

/** @type {(records: Message[]) => kafkajs.Message[]} */
const messagesOf = (records) =>
  records.map(({ partition, timestamp, key, value, headers }) => ({
    partition,
    timestamp: String(timestamp),
    key,
    value,
    headers: Object.fromEntries(headers),
  }));

/** @param {Request} request */
async function produce({ topic, acks, idempotent, codec, records }) {
  const producer = kafka.producer({ idempotent, createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  const [result] = await producer.send({
    topic,
    acks,
    compression: codec === "gzip" ? CompressionTypes.GZIP : CompressionTypes.None,
    messages: messagesOf(records),
  });
  await producer.disconnect();
  return result && records.map((_, index) => Number(result.baseOffset) + index);
}

/** @param {Request} request */
async function begin({ producer, id, topic, records }) {
  if (!(producer in producers)) {
    producers[producer] = kafka.producer({
      transactionalId: id,
      idempotent: true,
      maxInFlightRequests: 1,
      createPartitioner: Partitioners.DefaultPartitioner,
    });
    await producers[producer].connect();
  }
  transactions[producer] = await producers[producer].transaction();
  await transactions[producer].send({ topic, messages: messagesOf(records) });
}

/** @param {Request} request */
async function join({ member, group, topic, isolation }) {
  const consumer = kafka.consumer({
    groupId: group,
    readUncommitted: isolation === "read_uncommitted",
    heartbeatInterval: 100,
    maxWaitTimeInMs: 100,
    maxBytesPerPartition: 65_536,
  });
  members.set(member, consumer);
  /** @type {number[]} */
  let partitions = [];
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    emit("revoked", { member, partitions });
    partitions = payload.memberAssignment[topic] ?? [];
    emit("assigned", { member, partitions });
  });
  consumer.on(consumer.events.CRASH, () => process.exit(1));
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    async eachBatch({ batch }) {
      const { partition, messages } = batch;
      await consumer.commitOffsets([{ topic, partition, offset: String(Number(batch.lastOffset()) + 1) }]);
      const records = messages.map(({ offset, timestamp, key, value, headers }) => ({
        partition,
        offset: Number(offset),
        timestamp: Number(timestamp),
        key: key?.toString() ?? null,
        value: value?.toString() ?? null,
        headers: Object.entries(headers ?? {}).map(([name, bytes]) => [name, String(bytes)]),
      }));
      emit("consumed", { member, records });
    },
  });
}

/** @param {Request} request */
async function offset({ topic, partition, time }) {
  const ends = (await admin.fetchTopicOffsets(topic)).find((each) => each.partition === partition);
  if (time < 0) {
    return Number(time === -1 ? ends?.high : ends?.low);
  }
  const found = (await admin.fetchTopicOffsetsByTimestamp(topic, time)).find((each) => each.partition === partition);
  // When no record is that late, KafkaJS substitutes the end offset.
  return found?.offset === ends?.high ? -1 : Number(found?.offset);
}

/** @type {Record<string, (request: Request) => Promise<unknown>>} */
const handlers = {
  produce,
  begin,
  send_offset: ({ producer, group, topic, partition, offset }) =>
    transactions[producer].sendOffsets({
      consumerGroupId: group,
      topics: [{ topic, partitions: [{ partition, offset: String(offset) }] }],
    }),
  end: ({ producer, commit }) => (commit ? transactions[producer].commit() : transactions[producer].abort()),
  join,
  offset,
  leave: async ({ member }) => members.get(member)?.disconnect(),
  cluster: async () => (await admin.describeCluster()).brokers.map((b) => `${b.nodeId}@${b.host}:${b.port}`),
  create_topic: ({ topic, partitions, configs }) =>
    admin.createTopics({
      topics: [{ topic, numPartitions: partitions, configEntries: entriesOf(configs) }],
      waitForLeaders: false,
    }),
  list_topics: () => admin.listTopics(),
  async describe_topic({ topic }) {
    const [{ partitions }] = (await admin.fetchTopicMetadata({ topics: [topic] })).topics;
    return partitions.map(({ partitionId, leader, replicas, isr }) => ({ partition: partitionId, leader, replicas, isr }));
  },
  grow_topic: ({ topic, partitions }) => admin.createPartitions({ topicPartitions: [{ topic, count: partitions }] }),
  async topic_configs({ topic }) {
    const resources = [{ type: ConfigResourceTypes.TOPIC, name: topic }];
    const [{ configEntries }] = (await admin.describeConfigs({ resources, includeSynonyms: true })).resources;
    return Object.fromEntries(configEntries.map((entry) => [entry.configName, entry.configValue]));
  },
  set_topic_configs: ({ topic, configs }) =>
    admin.alterConfigs({
      resources: [{ type: ConfigResourceTypes.TOPIC, name: topic, configEntries: entriesOf(configs) }],
      validateOnly: false,
    }),
  delete_records: ({ topic, partition, offset }) =>
    admin.deleteTopicRecords({ topic, partitions: [{ partition, offset: String(offset) }] }),
  delete_topic: ({ topic }) => admin.deleteTopics({ topics: [topic] }),
  list_groups: async () => (await admin.listGroups()).groups.map(({ groupId }) => groupId),
  async describe_group({ group }) {
    const [{ state, members }] = (await admin.describeGroups([group])).groups;
    const decoded = members.map(({ memberAssignment }) => AssignerProtocol.MemberAssignment.decode(memberAssignment));
    return { state, assignments: decoded.flatMap((each) => Object.values(each?.assignment ?? {})) };
  },
  async committed({ group, topic, partition }) {
    const [{ partitions }] = await admin.fetchOffsets({ groupId: group, topics: [topic] });
    return Number(partitions.find((each) => each.partition === partition)?.offset);
  },
  set_committed: ({ group, topic, partition, offset }) =>
    admin.setOffsets({ groupId: group, topic, partitions: [{ partition, offset: String(offset) }] }),
  delete_group: ({ group }) => admin.deleteGroups([group]),
};

/** @param {unknown} error */
function errorCode(error) {
  if (error instanceof kafkajs.KafkaJSDeleteGroupsError) {
    return error.groups[0].errorCode;
  }
  return error instanceof kafkajs.KafkaJSProtocolError ? error.code : null;
}

await admin.connect();
for await (const line of createInterface({ input: process.stdin })) {
  /** @type {Request} */
  const request = JSON.parse(line);
  try {
    emit("answer", { value: (await handlers[request.op](request)) ?? null });
  } catch (error) {
    emit("failure", { message: String(error), code: errorCode(error) });
  }
}
process.exit(0);
