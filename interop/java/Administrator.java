import com.fasterxml.jackson.databind.JsonNode;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.function.Function;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.Node;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;

/** The requests that the admin client serves. */
// 3.9 lacks the successors of the group calls that 4.4 deprecates.
@SuppressWarnings({"deprecation", "removal"})
final class Administrator {
    private final Admin admin;

    Administrator(String bootstrap) {
        admin = Admin.create(Access.with(Map.of("bootstrap.servers", bootstrap)));
    }

    Object handle(JsonNode request) throws ExecutionException, InterruptedException {
        String topic = request.path("topic").asText();
        String group = request.path("group").asText();
        int count = request.path("partitions").asInt();
        long offset = request.path("offset").asLong();
        var partition = new TopicPartition(topic, request.path("partition").asInt());
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
        var configs = new HashMap<String, String>();
        request.path("configs").properties().forEach(entry -> configs.put(entry.getKey(), entry.getValue().asText()));

        var result = switch (request.get("op").asText()) {
            case "offset" -> admin.listOffsets(Map.of(partition, spec(request.get("time").asLong())))
                    .partitionResult(partition)
                    .thenApply(found -> found.offset());
            case "cluster" -> admin.describeCluster().nodes()
                    .thenApply(nodes -> map(nodes, node -> node.id() + "@" + node.host() + ":" + node.port()));
            case "create_topic" ->
                    admin.createTopics(List.of(new NewTopic(topic, Optional.of(count), Optional.empty()).configs(configs))).all();
            case "list_topics" -> admin.listTopics().names();
            case "describe_topic" -> admin.describeTopics(List.of(topic)).topicNameValues().get(topic)
                    .thenApply(found -> map(found.partitions(), info -> Map.of(
                            "partition", info.partition(),
                            "leader", info.leader().id(),
                            "replicas", map(info.replicas(), Node::id),
                            "isr", map(info.isr(), Node::id))));
            case "grow_topic" -> admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(count))).all();
            case "topic_configs" -> admin.describeConfigs(List.of(resource)).values().get(resource)
                    .thenApply(found -> {
                        found.entries().forEach(entry -> configs.put(entry.name(), entry.value()));
                        return configs;
                    });
            case "set_topic_configs" -> admin.incrementalAlterConfigs(Map.of(resource, map(configs.keySet(),
                    name -> new AlterConfigOp(new ConfigEntry(name, configs.get(name)), AlterConfigOp.OpType.SET)))).all();
            case "delete_records" -> admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(offset))).all();
            case "delete_topic" -> admin.deleteTopics(List.of(topic)).all();
            case "list_groups" -> admin.listConsumerGroups().all()
                    .thenApply(groups -> map(groups, listing -> listing.groupId()));
            case "describe_group" -> admin.describeConsumerGroups(List.of(group)).describedGroups().get(group)
                    .thenApply(found -> Map.of(
                            "state", found.state().toString(),
                            "assignments", map(found.members(),
                                    member -> map(member.assignment().topicPartitions(), TopicPartition::partition))));
            case "committed" -> admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata()
                    .thenApply(found -> found.get(partition) == null ? -1 : found.get(partition).offset());
            case "set_committed" ->
                    admin.alterConsumerGroupOffsets(group, Map.of(partition, new OffsetAndMetadata(offset))).all();
            case "delete_committed" -> admin.deleteConsumerGroupOffsets(group, Set.of(partition)).all();
            case "delete_group" -> admin.deleteConsumerGroups(List.of(group)).all();
            default -> throw new IllegalArgumentException("unknown request " + request);
        };
        return result.get();
    }

    private static OffsetSpec spec(long time) {
        if (time >= 0) {
            return OffsetSpec.forTimestamp(time);
        }
        return time == -1 ? OffsetSpec.latest() : OffsetSpec.earliest();
    }

    private static <T, R> List<R> map(Collection<T> items, Function<T, R> function) {
        return items.stream().map(function).toList();
    }
}
