import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.Cluster;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * The Java side of the tests of Kasen's own client. Records are lines of {@code KEY:VALUE} in base64.
 *
 * <ul>
 *   <li>{@code BROKER produce TOPIC CODEC...} sends its input once in each codec.
 *   <li>{@code BROKER transact TOPIC} sends its input in transactions, each of which ends at a line that
 *       says {@code commit} or {@code abort}.
 *   <li>{@code BROKER consume TOPIC ASSIGNOR} reads what is committed in the group named TOPIC, until it is
 *       killed. On standard error it says {@code led N} whenever it assigns partitions to N members. The
 *       assignor {@code uniform} stands for the consumer protocol.
 * </ul>
 */
public final class Peer {
    private Peer() {}

    public static void main(String[] arguments) throws IOException {
        Map<String, Object> config = Access.with(Map.of("bootstrap.servers", arguments[0]));
        switch (arguments[1]) {
            case "produce" -> produce(config, arguments[2], List.of(arguments).subList(3, arguments.length));
            case "transact" -> transact(config, arguments[2]);
            case "consume" -> consume(config, arguments[2], arguments[3]);
            default -> throw new IllegalArgumentException(arguments[1]);
        }
    }

    private static List<String> input() throws IOException {
        try (var input = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
            return input.lines().toList();
        }
    }

    private static ProducerRecord<byte[], byte[]> parse(String topic, String line) {
        String[] fields = line.split(":", 2);
        Base64.Decoder base64 = Base64.getDecoder();
        return new ProducerRecord<>(topic, base64.decode(fields[0]), base64.decode(fields[1]));
    }

    private static void produce(Map<String, Object> config, String topic, List<String> codecs) throws IOException {
        List<String> lines = input();
        for (String codec : codecs) {
            config.put("compression.type", codec);
            try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
                lines.forEach(line -> producer.send(parse(topic, line)));
            }
        }
    }

    private static void transact(Map<String, Object> config, String topic) throws IOException {
        config.put("transactional.id", topic);
        try (var producer = new KafkaProducer<>(config, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.initTransactions();
            producer.beginTransaction();
            for (String line : input()) {
                if (line.contains(":")) {
                    producer.send(parse(topic, line));
                    continue;
                }
                producer.flush();
                if (line.equals("commit")) {
                    producer.commitTransaction();
                } else {
                    producer.abortTransaction();
                }
                producer.beginTransaction();
            }
        }
    }

    private static void consume(Map<String, Object> config, String topic, String assignor) {
        config.put("group.id", topic);
        config.put("auto.offset.reset", "earliest");
        config.put("isolation.level", "read_committed");
        if (assignor.equals("uniform")) {
            config.put("group.protocol", "consumer");
        } else {
            config.put("heartbeat.interval.ms", 100);
            config.put("partition.assignment.strategy", List.of(assignor.equals("range") ? Range.class : Sticky.class));
        }
        Base64.Encoder base64 = Base64.getEncoder();
        try (var consumer = new KafkaConsumer<>(config, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (!System.out.checkError()) {
                for (ConsumerRecord<byte[], byte[]> record : consumer.poll(Duration.ofMillis(100))) {
                    System.out.println(base64.encodeToString(record.key()) + ":" + base64.encodeToString(record.value()));
                }
            }
        }
    }

    /** Java's range assignor, which also says when it is used. */
    public static final class Range extends RangeAssignor {
        @Override
        public GroupAssignment assign(Cluster cluster, GroupSubscription group) {
            System.err.println("led " + group.groupSubscription().size());
            return super.assign(cluster, group);
        }
    }

    /** Likewise. */
    public static final class Sticky extends CooperativeStickyAssignor {
        @Override
        public GroupAssignment assign(Cluster cluster, GroupSubscription group) {
            System.err.println("led " + group.groupSubscription().size());
            return super.assign(cluster, group);
        }
    }
}
