import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** An idempotent producer and a group of two consumers, for `cargo xtask chaos`. See ../README.md. */
public final class Workload {
    private static final String VALUE = "x".repeat(200);
    private static final double MILLIS_BETWEEN_SENDS = 2 * Clients.SLOWDOWN;

    private final String bootstrap;
    private final String topic;
    private final int partitions;
    private final String name;
    private volatile boolean producing = true;

    private Workload(String[] args) {
        bootstrap = args[0];
        topic = args[1];
        partitions = Integer.parseInt(args[2]);
        name = args[3];
    }

    public static void main(String[] args) throws IOException {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
        var workload = new Workload(args);
        List.<Runnable>of(workload::produce, workload::consume, workload::consume)
                .forEach(task -> new Thread(task).start());
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        while (input.readLine() != null) {
            workload.producing = false;
        }
        System.exit(0);
    }

    private static void fail(Throwable error) {
        error.printStackTrace();
        System.exit(1);
    }

    private static void report(String event, int partition, long offset, String key) {
        System.out.println(event + " " + partition + " " + offset + " " + key);
    }

    private void produce() {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", bootstrap,
                "acks", "all",
                "enable.idempotence", true,
                "request.timeout.ms", 2_000,
                "delivery.timeout.ms", Integer.MAX_VALUE,
                "max.block.ms", Integer.MAX_VALUE);
        try (var producer = new KafkaProducer<>(Access.with(settings), new StringSerializer(), new StringSerializer())) {
            for (long number = 0; producing; number++) {
                String key = name + ":" + number;
                producer.send(new ProducerRecord<>(topic, (int) (number % partitions), key, VALUE), (place, error) -> {
                    if (error != null) {
                        fail(error);
                    }
                    report("acknowledged", place.partition(), place.offset(), key);
                });
                Clients.rest(MILLIS_BETWEEN_SENDS);
            }
        }
        System.out.println("flushed");
    }

    private void consume() {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", bootstrap,
                "group.id", name,
                "auto.offset.reset", "none",
                "auto.commit.interval.ms", 200,
                "heartbeat.interval.ms", 500,
                "session.timeout.ms", 6_000,
                "request.timeout.ms", 3_000);
        try (var consumer = new KafkaConsumer<>(Access.with(settings), new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (true) {
                consumer.poll(Duration.ofMillis(200))
                        .forEach(record -> report("read", record.partition(), record.offset(), record.key()));
            }
        }
    }
}
