import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.TopicPartition;

/** Answers each line `BOOTSTRAP TOPIC ISOLATION` with all that a consumer finds there. See ../README.md. */
public final class Reader {
    private static final ObjectMapper JSON = new ObjectMapper();

    private Reader() {}

    public static void main(String[] args) {
        Clients.run(List.of(), line -> {
            String[] words = line.split(" ");
            Clients.report(JSON.valueToTree(read(words[0], words[1], words[2])).toString());
        });
    }

    private static Map<String, Object> read(String bootstrap, String topic, String isolation) {
        Map<String, Object> settings =
                Map.of("isolation.level", isolation, "auto.offset.reset", "none", "fetch.max.wait.ms", 50);
        try (var consumer = new Clients(bootstrap, false).consumer(settings)) {
            var partitions = new ArrayList<>(Clients.partitions(consumer, topic));
            partitions.sort(Comparator.comparing(TopicPartition::partition));
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            var records = new ArrayList<Message>();
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                consumer.poll(Clients.POLL).forEach(record -> records.add(Message.of(record)));
            }
            records.sort(Comparator.comparing(Message::partition));
            return Map.of("ends", partitions.stream().map(ends::get).toList(), "records", records);
        }
    }
}
