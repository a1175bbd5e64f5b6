import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.kstream.EmitStrategy;
import org.apache.kafka.streams.kstream.GlobalKTable;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KGroupedStream;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.SessionWindows;
import org.apache.kafka.streams.kstream.SlidingWindows;
import org.apache.kafka.streams.kstream.TimeWindowedKStream;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.state.SessionStore;
import org.apache.kafka.streams.state.WindowStore;

/** Runs cases through Kafka Streams' test driver. interop/README.md has their format. */
public final class Oracle {
    private record Case(String kind, String variant, Duration first, Duration second, Duration grace) {}

    private Oracle() {}

    public static void main(String[] args) throws IOException {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintWriter(System.out, false, StandardCharsets.UTF_8);
        for (String heading; (heading = in.readLine()) != null; ) {
            out.println(heading);
            String[] words = heading.split(" ");
            var builder = new StreamsBuilder();
            build(builder, new Case(words[1], words[2], millis(words[3]), millis(words[4]), millis(words[5]))).to("out");
            try (var driver = new TopologyTestDriver(builder.build(), settings())) {
                var output = driver.createOutputTopic("out", new StringDeserializer(), new StringDeserializer());
                for (String line; !(line = in.readLine()).isEmpty(); ) {
                    out.println(line);
                    String[] record = line.split(" ");
                    driver.createInputTopic(record[0], new StringSerializer(), new StringSerializer())
                            .pipeInput(record[1], record[2].equals("null") ? null : record[2], Long.parseLong(record[3]));
                    for (var result : output.readRecordsToList()) {
                        out.println("> " + result.key() + " " + result.value() + " " + result.timestamp());
                    }
                }
            }
            out.println();
        }
        out.flush();
    }

    private static Duration millis(String text) {
        return Duration.ofMillis(Long.parseLong(text));
    }

    /** Every change is emitted, and closed windows are looked for after every record. */
    private static Properties settings() {
        var settings = new Properties();
        settings.put("state.dir", "state");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("statestore.cache.max.bytes", "0");
        settings.put("__emit.interval.ms.kstreams.windowed.aggregation__", 0L);
        settings.put("__emit.interval.ms.kstreams.outer.join.spurious.results.fix__", 0L);
        return settings;
    }

    private static String pair(String left, String right) {
        return left + "+" + right;
    }

    private static String foreignKey(String value) {
        return value.charAt(0) == 'z' ? null : value.substring(0, 1);
    }

    private static KStream<String, String> build(StreamsBuilder builder, Case it) {
        return switch (it.kind) {
            case "tumbling", "hopping", "sliding", "session" -> windows(builder.<String, String>stream("left").groupByKey(), it)
                    .toStream()
                    .selectKey((key, value) -> key.key() + "@" + key.window().start() + "-" + key.window().end());
            case "streams" -> streams(builder.stream("left"), builder.stream("right"), it);
            case "lookup" -> {
                KStream<String, String> left = builder.stream("left");
                KTable<String, String> right = table(builder, "right");
                yield it.variant.equals("inner") ? left.join(right, Oracle::pair) : left.leftJoin(right, Oracle::pair);
            }
            case "global" -> {
                KStream<String, String> left = builder.stream("left");
                GlobalKTable<String, String> right = builder.globalTable("right");
                yield it.variant.equals("inner")
                        ? left.join(right, (key, value) -> foreignKey(value), Oracle::pair)
                        : left.leftJoin(right, (key, value) -> foreignKey(value), Oracle::pair);
            }
            default -> tables(table(builder, "left"), table(builder, "right"), it).toStream();
        };
    }

    private static KTable<String, String> table(StreamsBuilder builder, String topic) {
        return builder.table(topic, Materialized.as(topic));
    }

    /**
     * With the default retention, the stores forget windows that are still needed: by a record within its grace, or
     * for a final result when time leaps. A closed session must be forgotten on time, or a late record would reopen it.
     */
    private static KTable<Windowed<String>, String> windows(KGroupedStream<String, String> records, Case it) {
        var emit = it.variant.equals("final") ? EmitStrategy.onWindowClose() : EmitStrategy.onWindowUpdate();
        if (it.kind.equals("session")) {
            var store = Materialized.<String, String, SessionStore<Bytes, byte[]>>as("store")
                    .withRetention(it.first.plus(it.grace).plusMillis(1));
            return records.windowedBy(SessionWindows.ofInactivityGapAndGrace(it.first, it.grace))
                    .emitStrategy(emit)
                    .aggregate(() -> "", (key, value, all) -> all + value, (key, all, more) -> all + "(" + more + ")", store);
        }
        var store = Materialized.<String, String, WindowStore<Bytes, byte[]>>as("store").withRetention(Duration.ofDays(1));
        TimeWindowedKStream<String, String> windowed;
        if (it.kind.equals("sliding")) {
            windowed = records.windowedBy(SlidingWindows.ofTimeDifferenceAndGrace(it.first, it.grace));
        } else {
            var advance = it.kind.equals("hopping") ? it.second : it.first;
            windowed = records.windowedBy(TimeWindows.ofSizeAndGrace(it.first, it.grace).advanceBy(advance));
        }
        return windowed.emitStrategy(emit).aggregate(() -> "", (key, value, all) -> all + value, store);
    }

    /** Only the older way to make a window emits unmatched records at once. */
    @SuppressWarnings("deprecation")
    private static KStream<String, String> streams(KStream<String, String> left, KStream<String, String> right, Case it) {
        var window = it.variant.startsWith("eager")
                ? JoinWindows.of(it.first).after(it.second).grace(it.grace)
                : JoinWindows.ofTimeDifferenceAndGrace(it.first, it.grace).after(it.second);
        return switch (it.variant) {
            case "inner" -> left.join(right, Oracle::pair, window);
            case "left", "eager-left" -> left.leftJoin(right, Oracle::pair, window);
            default -> left.outerJoin(right, Oracle::pair, window);
        };
    }

    private static KTable<String, String> tables(KTable<String, String> left, KTable<String, String> right, Case it) {
        return switch (it.kind + " " + it.variant) {
            case "tables inner" -> left.join(right, Oracle::pair);
            case "tables left" -> left.leftJoin(right, Oracle::pair);
            case "tables outer" -> left.outerJoin(right, Oracle::pair);
            case "foreign inner" -> left.join(right, Oracle::foreignKey, Oracle::pair);
            case "foreign left" -> left.leftJoin(right, Oracle::foreignKey, Oracle::pair);
            case "rows filter" -> left.filter((key, value) -> value.charAt(0) < 'c').mapValues(value -> value + "!");
            case "rows regroup" -> left.groupBy((key, value) -> KeyValue.pair(value.substring(0, 1), value))
                    .aggregate(() -> "", (key, value, all) -> all + value + ",", (key, value, all) -> all.replace(value + ",", ""));
            default -> throw new IllegalArgumentException("no such case: " + it);
        };
    }
}
