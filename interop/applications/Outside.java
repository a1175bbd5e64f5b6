import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The world around an example application: it writes the input and reads the output. See ../README.md. */
public final class Outside {
    private Outside() {}

    public static void main(String[] args) {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
        var writer = new Thread(() -> write(args[0]));
        writer.start();
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", args[0],
                "isolation.level", "read_committed",
                "auto.offset.reset", "none");
        try (var consumer = new KafkaConsumer<>(Access.with(settings), new StringDeserializer(), new StringDeserializer())) {
            List<TopicPartition> partitions = consumer.partitionsFor(args[1]).stream()
                    .map(each -> new TopicPartition(each.topic(), each.partition()))
                    .toList();
            consumer.assign(partitions);
            partitions.forEach(partition -> consumer.seek(partition, 0));
            while (writer.isAlive()) {
                read(consumer);
            }
            consumer.endOffsets(partitions).forEach((partition, end) -> {
                while (consumer.position(partition) < end) {
                    read(consumer);
                }
            });
        }
    }

    private static void fail(Throwable error) {
        error.printStackTrace();
        System.exit(1);
    }

    private static void read(KafkaConsumer<String, String> consumer) {
        consumer.poll(Duration.ofMillis(200)).forEach(record -> System.out.println(record.key() + " " + record.value()));
    }

    private static void write(String bootstrap) {
        Map<String, Object> settings = Map.of("bootstrap.servers", bootstrap, "linger.ms", 50);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var producer = new KafkaProducer<>(Access.with(settings), new StringSerializer(), new StringSerializer())) {
            input.lines().map(line -> line.split(" ")).forEach(fields -> {
                var record = new ProducerRecord<>(
                        fields[0], Integer.valueOf(fields[1]), Long.valueOf(fields[2]), fields[3], fields[4]);
                producer.send(record, (place, error) -> {
                    if (error != null) {
                        fail(error);
                    }
                });
            });
        }
    }
}
