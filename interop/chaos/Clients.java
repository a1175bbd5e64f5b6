import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** What the transactional workloads share. See ../README.md. */
record Clients(String bootstrap, boolean olderProtocol) {
    private static final int REQUEST_TIMEOUT_MS = 2_000;
    static final Duration POLL = Duration.ofMillis(200);
    static final double SLOWDOWN = Double.parseDouble(System.getenv().getOrDefault("INTEROP_SLOWDOWN", "1"));

    /** Runs each task on a thread of its own, and passes on the lines of input until they end. */
    static void run(List<Runnable> tasks, Consumer<String> obey) {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        tasks.forEach(task -> new Thread(task).start());
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().forEach(obey);
        System.exit(0);
    }

    static void report(Object... words) {
        System.out.println(Stream.of(words).map(String::valueOf).collect(Collectors.joining(" ")));
    }

    /** For an error that faults can cause, such as a timeout, after which the caller starts over. */
    static void survive(RuntimeException error) {
        System.err.println("starting over after " + error + ", caused by " + error.getCause());
        rest(100);
    }

    static int random(int from, int below) {
        return ThreadLocalRandom.current().nextInt(from, below);
    }

    static void rest(double millis) {
        LockSupport.parkNanos((long) (millis * 1e6));
    }

    static List<TopicPartition> partitions(KafkaConsumer<?, ?> consumer, String topic) {
        return consumer.partitionsFor(topic).stream().map(each -> new TopicPartition(topic, each.partition())).toList();
    }

    /**
     * Under the older protocol, a request that timed out may yet arrive and act on the next transaction, which no
     * broker can prevent. So a transaction that was slow enough for that is its producer's last.
     */
    void transact(Runnable transaction) {
        long began = System.nanoTime();
        transaction.run();
        if (olderProtocol && Duration.ofNanos(System.nanoTime() - began).toMillis() >= REQUEST_TIMEOUT_MS) {
            throw new TimeoutException("a request may still be on its way");
        }
    }

    /** Fences whoever had the transactional id before. */
    KafkaProducer<String, String> producer(String transactionalId) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", bootstrap,
                "transactional.id", transactionalId,
                "transaction.timeout.ms", 5_000,
                "request.timeout.ms", REQUEST_TIMEOUT_MS,
                "metadata.max.age.ms", 2_000);
        while (true) {
            var producer = new KafkaProducer<>(Access.with(settings), new StringSerializer(), new StringSerializer());
            try {
                producer.initTransactions();
                return producer;
            } catch (KafkaException error) {
                producer.close(Duration.ZERO);
                survive(error);
            }
        }
    }

    /** Reads only what is committed. */
    KafkaConsumer<String, String> consumer(Map<String, Object> more) {
        var settings = new HashMap<String, Object>(Map.of(
                "bootstrap.servers", bootstrap,
                "isolation.level", "read_committed",
                "enable.auto.commit", false,
                "auto.offset.reset", "earliest",
                "request.timeout.ms", 3_000,
                "metadata.max.age.ms", 2_000));
        settings.putAll(more);
        return new KafkaConsumer<>(Access.with(settings), new StringDeserializer(), new StringDeserializer());
    }
}
