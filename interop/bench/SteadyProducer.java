import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The load of `cargo xtask bench failover` and `rolling`: a producer with default settings that writes to each
 * partition in turn, at a fixed rate.
 *
 * <p>It takes {@code BOOTSTRAP TOPIC PARTITIONS}, and prints {@code steady} once it has warmed up. When its input
 * ends it waits for what it has sent by then, stops, reads the topic back, and prints its counts as JSON.
 */
public final class SteadyProducer {
    private static final int RECORDS_A_SECOND = 5_000;
    private static final int VALUE_BYTES = 100;
    private static final Duration WARM_UP = Duration.ofSeconds(2);

    private final String bootstrap;
    private final String topic;
    private final int partitions;
    private volatile boolean sending = true;

    // Guarded by this.
    private final BitSet acknowledged = new BitSet();
    private final long[] lastAcknowledgement;
    private long longestPause;
    private int failed;

    private SteadyProducer(String[] args) {
        bootstrap = args[0];
        topic = args[1];
        partitions = Integer.parseInt(args[2]);
        lastAcknowledgement = new long[partitions];
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        var run = new SteadyProducer(args);
        run.produce();
        run.readBackAndReport();
    }

    private void produce() throws IOException, InterruptedException {
        Map<String, Object> config = Map.of("bootstrap.servers", bootstrap);
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.partitionsFor(topic);
            var sender = new Thread(() -> sendSteadily(producer));
            sender.start();
            Thread.sleep(WARM_UP.toMillis());
            producer.flush();
            startClock();
            System.out.println("steady");
            System.in.readAllBytes();
            producer.flush();
            sending = false;
            sender.join();
        }
    }

    private void sendSteadily(KafkaProducer<byte[], byte[]> producer) {
        long start = System.nanoTime();
        for (int next = 0; sending; next++) {
            LockSupport.parkNanos(start + next * 1_000_000_000L / RECORDS_A_SECOND - System.nanoTime());
            int number = next;
            byte[] value = ByteBuffer.allocate(VALUE_BYTES).putInt(number).array();
            var record = new ProducerRecord<byte[], byte[]>(topic, number % partitions, null, value);
            producer.send(record, (written, error) -> answered(number, error));
        }
    }

    private synchronized void startClock() {
        Arrays.fill(lastAcknowledgement, System.nanoTime());
        longestPause = 0;
    }

    /** A pause is a partition's own, or those that are served would hide one that is not. */
    private synchronized void answered(int number, Exception error) {
        long now = System.nanoTime();
        longestPause = Math.max(longestPause, now - lastAcknowledgement[number % partitions]);
        if (error == null) {
            lastAcknowledgement[number % partitions] = now;
            acknowledged.set(number);
        } else if (failed++ == 0) {
            error.printStackTrace();
        }
    }

    private synchronized void readBackAndReport() {
        var found = new BitSet();
        int[] last = new int[partitions];
        Arrays.fill(last, -1);
        int misplaced = 0;
        Map<String, Object> config = Map.of("bootstrap.servers", bootstrap, "max.poll.records", 100_000);
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            List<TopicPartition> all =
                    IntStream.range(0, partitions).mapToObj(index -> new TopicPartition(topic, index)).toList();
            consumer.assign(all);
            consumer.seekToBeginning(all);
            Map<TopicPartition, Long> ends = consumer.endOffsets(all);
            while (all.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    int number = ByteBuffer.wrap(record.value()).getInt();
                    misplaced += number <= last[record.partition()] ? 1 : 0;
                    last[record.partition()] = Math.max(number, last[record.partition()]);
                    found.set(number);
                }
            }
        }
        int count = acknowledged.cardinality();
        acknowledged.andNot(found);
        System.out.printf(
                "{\"acknowledged\":%d,\"failed\":%d,\"lost\":%d,\"misplaced\":%d,\"longest_pause_ms\":%d}%n",
                count, failed, acknowledged.cardinality(), misplaced, longestPause / 1_000_000);
    }
}
