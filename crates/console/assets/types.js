// The answers of /api/v1, for the type checker. No browser loads this file.

/** @typedef {number | null} Figure Null if it is not known. */
/** @typedef {{ principal: string, node: number, cluster: string, version: string, has_session: boolean }} Visitor */
/**
 * @typedef {{ at: number, bytes_in: Figure, bytes_out: Figure, records_in: Figure, requests: Figure,
 *   produce_p99_ms: Figure, end_to_end_p99_ms: Figure, lag: Figure }} Sample
 * @typedef {{ brokers: number, fenced_brokers: number, topics: number, partitions: number,
 *   offline_partitions: number, under_replicated_partitions: number, groups: number,
 *   stored_bytes: Figure, history: Sample[] }} Overview
 */
/**
 * @typedef {{ kind: string, severity: "critical" | "warning", subject: { type: string, name: string },
 *   title: string, evidence: string[], remedy: string }} Finding
 * @typedef {{ findings: Finding[], omitted: number, silent_nodes: number[] }} Findings
 */
/**
 * @typedef {{ path: string, total_bytes: Figure, free_bytes: Figure, stored_bytes: Figure,
 *   full_in_seconds: Figure }} Disk
 * @typedef {{ id: number, address: string | null, rack: string | null, is_broker: boolean, is_voter: boolean,
 *   is_fenced: boolean, is_silent: boolean, leaders: number, replicas: number, bytes_in: Figure,
 *   bytes_out: Figure, disks: Disk[] }} ClusterNode
 * @typedef {{ replicas: number, leaders: number, bytes: number }} Share
 * @typedef {{ topic: string, partition: number, from: number[], to: number[], bytes: number,
 *   reason: string }} Move
 * @typedef {{ nodes: { node: number, state: string, now: Share, planned: Share }[], moves: Move[],
 *   bytes: number, pinned: number, obstacles: string[] }} BalancePlan
 * @typedef {{ is_done: boolean, moving: number, waiting: number, bytes_left: number }} BalanceProgress
 */
/**
 * @typedef {{ name: string, id: string, partitions: number, replication_factor: number, internal: boolean,
 *   mirror: string | null, bytes: Figure, offsets: Figure, records_in: Figure, offline_partitions: number,
 *   under_replicated_partitions: number }} Topic
 * @typedef {{ partition: number, leader: Figure, replicas: number[], in_sync: number[], start: Figure,
 *   end: Figure, last_stable: Figure, bytes: Figure, records_in: Figure }} Partition
 * @typedef {Topic & { layout: Partition[], history: { at: number, records_in: Figure }[],
 *   groups: Group[] }} TopicDetails
 * @typedef {{ key: string, value: string | null, source: string, is_own: boolean }} Setting
 */
/**
 * @typedef {{ format: string, text: string, bytes: number, schema_id: Figure, is_cut: boolean,
 *   note: string | null }} Payload
 * @typedef {{ partition: number, offset: number, timestamp: number, key: Payload | null,
 *   value: Payload | null, headers: { key: string, value: string | null }[],
 *   dead_letter_of: string | null }} TopicRecord
 * @typedef {{ records: TopicRecord[], scanned: number, next: string, is_at_end: boolean,
 *   is_cut: boolean }} RecordPage
 */
/**
 * @typedef {{ id: string, state: string, type: string, members: number, topics: string[], lag: Figure,
 *   lag_seconds: Figure }} Group
 * @typedef {{ topic: string, partition: number, committed: Figure, start: Figure, end: Figure, lag: Figure,
 *   lag_seconds: Figure, expires_in_seconds: Figure }} GroupOffset
 * @typedef {Group & { offsets: GroupOffset[],
 *   history: { at: number, lag: Figure, lag_seconds: Figure }[] }} GroupDetails
 * @typedef {{ id: string, instance: string | null, client: string, host: string,
 *   partitions: { topic: string, partition: number }[] }} Member
 */
/**
 * @typedef {{ topic: string, partition: number, state: string, copied: Figure, source_end: Figure,
 *   lag: Figure, lag_seconds: Figure, reason: string | null }} MirroredPartition
 * @typedef {{ name: string, source: string, topics: string, throttle: Figure, state: string, lag: Figure,
 *   lag_seconds: Figure, notes: string[], partitions: MirroredPartition[] }} Mirror
 * @typedef {{ name: string, type: string, connector: { state: string },
 *   tasks: { id: number, state: string, worker_id: string, trace?: string }[] }} ConnectorStatus
 */
/**
 * @typedef {{ id: string, type: string, name: string, state: string | null }} FlowNode
 * @typedef {{ from: string, to: string }} FlowEdge
 * @typedef {{ nodes: FlowNode[], edges: FlowEdge[], omitted: number, unavailable: string[] }} Flow
 */
/**
 * @typedef {{ principal: string, host: string, permission: string, operation: string, resource_type: string,
 *   resource_name: string, pattern: string }} Acl
 */

export {};
