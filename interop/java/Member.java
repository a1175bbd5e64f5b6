import com.fasterxml.jackson.databind.JsonNode;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** One consumer in a group, on a thread of its own. */
final class Member implements ConsumerRebalanceListener {
    private final String name;
    private final Thread thread;
    private volatile boolean leaving;

    private Member(String name, String topic, Map<String, Object> settings) {
        this.name = name;
        this.thread = new Thread(() -> consume(topic, settings));
    }

    static Member join(String bootstrap, JsonNode request) {
        var settings = new HashMap<String, Object>(Map.of(
                "bootstrap.servers", bootstrap,
                "group.id", request.get("group").asText(),
                "isolation.level", request.get("isolation").asText(),
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false,
                "fetch.max.wait.ms", 100,
                "max.partition.fetch.bytes", 65_536));
        if (request.get("modern").asBoolean()) {
            settings.put("group.protocol", "consumer");
        } else {
            var cooperative = request.get("cooperative").asBoolean();
            var assignor = cooperative ? CooperativeStickyAssignor.class : RangeAssignor.class;
            settings.put("partition.assignment.strategy", assignor.getName());
            settings.put("heartbeat.interval.ms", 100);
        }
        settings.put("group.instance.id", request.get("instance").textValue());
        var member = new Member(request.get("member").asText(), request.get("topic").asText(), settings);
        member.thread.start();
        return member;
    }

    void leave() throws InterruptedException {
        leaving = true;
        thread.join();
    }

    private void consume(String topic, Map<String, Object> settings) {
        try (var consumer = new KafkaConsumer<>(Access.with(settings), new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic), this);
            while (!leaving) {
                var records = new ArrayList<Message>();
                consumer.poll(Duration.ofMillis(50)).forEach(record -> records.add(Message.of(record)));
                if (!records.isEmpty()) {
                    consumer.commitSync();
                    Driver.emit(Map.of("event", "consumed", "member", name, "records", records));
                }
            }
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        report("assigned", partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        report("revoked", partitions);
    }

    private void report(String event, Collection<TopicPartition> partitions) {
        var numbers = partitions.stream().map(TopicPartition::partition).toList();
        Driver.emit(Map.of("event", event, "member", name, "partitions", numbers));
    }
}
