import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.StreamJoined;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.WindowedSerdes;

/** The benchmarks' topologies, as src/measured.rs has them. Arguments: the job, its id, the brokers, a folder, threads. */
public final class Measured {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final Serde<String> TEXT = Serdes.String();
    private static final Serde<Event> EVENTS = json(Event.class);

    record Event(long id, long amount, String page, String note) {}

    record Pair(long left, long right, long amount) {}

    private Measured() {}

    public static void main(String[] args) {
        var settings = new Properties();
        settings.put("application.id", args[1]);
        settings.put("bootstrap.servers", args[2]);
        settings.put("state.dir", args[3]);
        settings.put("num.stream.threads", args[4]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("enable.metrics.push", "false");
        // The cache would leave out changes that the other side emits.
        settings.put("statestore.cache.max.bytes", "0");
        // Larger batches than by default, as the other side has them.
        settings.put("producer.batch.size", 128 << 10);
        settings.put("restore.consumer.max.poll.records", 10_000);
        var streams = new KafkaStreams(build(args[0], args[1] + "-").build(), settings);
        var leaving = CloseOptions.groupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP);
        Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leaving)));
        streams.start();
    }

    private static StreamsBuilder build(String job, String prefix) {
        var builder = new StreamsBuilder();
        String out = prefix + "out";
        switch (job) {
            case "filter" -> events(builder, prefix + "left").filter((key, event) -> event.amount() % 4 == 0).to(out, Produced.with(TEXT, EVENTS));
            case "count" -> events(builder, prefix + "left")
                    .groupByKey()
                    .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofSeconds(60), Duration.ofSeconds(5)))
                    .count()
                    .toStream()
                    .to(out, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, 60_000), Serdes.Long()));
            case "join" -> events(builder, prefix + "left")
                    .join(
                            events(builder, prefix + "right"),
                            (left, right) -> new Pair(left.id(), right.id(), left.amount() + right.amount()),
                            JoinWindows.ofTimeDifferenceAndGrace(Duration.ofSeconds(1), Duration.ofSeconds(5)),
                            StreamJoined.with(TEXT, EVENTS, EVENTS))
                    .to(out, Produced.with(TEXT, json(Pair.class)));
            case "table" -> {
                var raw = Consumed.with(TEXT, Serdes.ByteArray());
                var rows = builder.stream(prefix + "left", raw).groupByKey().reduce((old, latest) -> latest);
                builder.stream(prefix + "right", raw).join(rows, (probe, row) -> (long) row.length).to(out, Produced.with(TEXT, Serdes.Long()));
            }
            default -> throw new IllegalArgumentException("no such job: " + job);
        }
        return builder;
    }

    private static KStream<String, Event> events(StreamsBuilder builder, String topic) {
        return builder.stream(topic, Consumed.with(TEXT, EVENTS));
    }

    private static <T> Serde<T> json(Class<T> type) {
        var reader = JSON.readerFor(type);
        var writer = JSON.writerFor(type);
        return Serdes.serdeFrom(
                (topic, value) -> {
                    try {
                        return writer.writeValueAsBytes(value);
                    } catch (IOException error) {
                        throw new UncheckedIOException(error);
                    }
                },
                (topic, bytes) -> {
                    try {
                        return reader.<T>readValue(bytes);
                    } catch (IOException error) {
                        throw new UncheckedIOException(error);
                    }
                });
    }
}
