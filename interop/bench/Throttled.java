import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongUnaryOperator;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.quota.ClientQuotaAlteration;
import org.apache.kafka.common.quota.ClientQuotaEntity;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The load of `cargo xtask bench quotas`: producers and consumers with default settings that go as fast as they may.
 *
 * <p>It takes {@code BOOTSTRAP BYTES_PER_SECOND SECONDS ROUNDS CLIENTS...}. In each round that many clients share a
 * new client id with that quota. It prints the bytes of values that they moved as a line of JSON.
 */
public final class Throttled {
    private static final TopicPartition BACKLOG = new TopicPartition("backlog", 0);
    private static final String WRITTEN = "written";
    private static final byte[] VALUE = new byte[1000];
    /** The backlog holds this many times what the quota allows in a round, so that an excess would show. */
    private static final int HEADROOM = 5;

    private final String bootstrap;
    private final Duration length;

    private Throttled(String bootstrap, Duration length) {
        this.bootstrap = bootstrap;
        this.length = length;
    }

    public static void main(String[] args) throws Exception {
        long rate = Long.parseLong(args[1]);
        var run = new Throttled(args[0], Duration.ofSeconds(Long.parseLong(args[2])));
        try (var admin = Admin.create(Map.of("bootstrap.servers", args[0]))) {
            var topics = Stream.of(BACKLOG.topic(), WRITTEN).map(name -> new NewTopic(name, 1, (short) 1));
            admin.createTopics(topics.toList()).all().get();
            run.fillBacklog(HEADROOM * rate * run.length.toSeconds() / VALUE.length);
            for (int round = 0; round < Integer.parseInt(args[3]); round++) {
                for (String word : List.of(args).subList(4, args.length)) {
                    int clients = Integer.parseInt(word);
                    String id = "round-" + round + "-of-" + clients;
                    limit(admin, id, rate);
                    long produced = run.together(clients, () -> run.producer(id));
                    long consumed = run.together(clients, () -> run.consumer(id));
                    System.out.printf("{\"clients\":%d,\"produced\":%d,\"consumed\":%d}%n", clients, produced, consumed);
                }
            }
        }
    }

    private static void limit(Admin admin, String id, double rate) throws Exception {
        var entity = new ClientQuotaEntity(Map.of(ClientQuotaEntity.CLIENT_ID, id));
        var operations = Stream.of("producer_byte_rate", "consumer_byte_rate")
                .map(key -> new ClientQuotaAlteration.Op(key, rate));
        admin.alterClientQuotas(List.of(new ClientQuotaAlteration(entity, operations.toList()))).all().get();
    }

    private Map<String, Object> config(String id) {
        return Map.of("bootstrap.servers", bootstrap, "client.id", id, "metric.reporters", "");
    }

    /** It also warms the client up. */
    private void fillBacklog(long records) {
        try (var producer = new KafkaProducer<>(config("free"), new ByteArraySerializer(), new ByteArraySerializer())) {
            for (long record = 0; record < records; record++) {
                producer.send(new ProducerRecord<>(BACKLOG.topic(), VALUE));
            }
        }
        consumer("free").applyAsLong(System.nanoTime() + Duration.ofSeconds(1).toNanos());
    }

    /** Each client is connected before the clock starts. It takes the deadline, and returns its bytes. */
    private long together(int count, Callable<LongUnaryOperator> connect) throws Exception {
        var threads = Executors.newFixedThreadPool(count);
        try {
            var clients = threads.invokeAll(Stream.generate(() -> connect).limit(count).toList());
            long deadline = System.nanoTime() + length.toNanos();
            var loops = clients.stream().<Callable<Long>>map(client -> () -> client.get().applyAsLong(deadline));
            long bytes = 0;
            for (var loop : threads.invokeAll(loops.toList())) {
                bytes += loop.get();
            }
            return bytes;
        } finally {
            threads.shutdown();
        }
    }

    private LongUnaryOperator producer(String id) throws Exception {
        var config = new HashMap<>(config(id));
        // A sender that blocks on a small buffer leaves the CPU to the broker.
        config.put("buffer.memory", 1 << 20);
        var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer());
        producer.send(new ProducerRecord<>(WRITTEN, new byte[0])).get();
        return deadline -> {
            var acknowledged = new AtomicLong();
            while (System.nanoTime() < deadline) {
                producer.send(new ProducerRecord<>(WRITTEN, VALUE), (metadata, error) -> {
                    if (error == null && System.nanoTime() < deadline) {
                        acknowledged.addAndGet(VALUE.length);
                    }
                });
            }
            producer.close(Duration.ZERO);
            return acknowledged.get();
        };
    }

    private LongUnaryOperator consumer(String id) {
        var consumer = new KafkaConsumer<>(config(id), new ByteArrayDeserializer(), new ByteArrayDeserializer());
        consumer.assign(List.of(BACKLOG));
        consumer.seekToBeginning(List.of(BACKLOG));
        consumer.position(BACKLOG);
        return deadline -> {
            long next = 0;
            try (consumer) {
                for (long left; (left = deadline - System.nanoTime()) > 0; ) {
                    for (var record : consumer.poll(Duration.ofNanos(left))) {
                        if (record.offset() != next++) {
                            throw new IllegalStateException("got offset " + record.offset() + " for " + (next - 1));
                        }
                    }
                }
            }
            return next * VALUE.length;
        };
    }
}
