import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.time.Instant;
import java.util.Properties;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.flink.util.ParameterTool;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** Writes what each customer spent in a minute, once the watermark has passed that minute. */
public final class SpendingByCustomer {
    private SpendingByCustomer() {}

    public record Amount(String key, long cents) {}

    /** Takes the path of job.properties and, to resume, that of a checkpoint. */
    public static void main(String[] args) throws Exception {
        var settings = ParameterTool.fromPropertiesFile(args[0]);
        var client = new Properties();
        client.putAll(settings.toMap());
        client.keySet().removeIf(key -> !key.toString().matches("(bootstrap|security|ssl|sasl)\\..*"));
        var naming = TransactionNamingStrategy.valueOf(settings.getRequired("transaction.naming"));
        Configuration configuration = settings.getConfiguration();
        if (args.length > 1) {
            configuration.setString("execution.state-recovery.path", args[1]);
        }

        var flink = StreamExecutionEnvironment.createLocalEnvironment(2, configuration);
        flink.fromSource(orders(client), WatermarkStrategy.forBoundedOutOfOrderness(Duration.ofSeconds(5)), "orders")
                .uid("orders")
                .keyBy(Amount::key)
                .window(TumblingEventTimeWindows.of(Duration.ofMinutes(1)))
                .reduce((total, order) -> new Amount(total.key(), total.cents() + order.cents()), new NameMinute())
                .uid("totals")
                .sinkTo(spending(client, naming))
                .uid("spending");
        flink.execute("spending-by-customer");
    }

    private static KafkaSource<Amount> orders(Properties client) {
        return KafkaSource.<Amount>builder()
                .setProperties(client)
                .setTopics("orders")
                .setGroupId("spending-by-customer")
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setProperty("isolation.level", "read_committed")
                .setDeserializer(new ReadOrder())
                .build();
    }

    private static KafkaSink<Amount> spending(Properties client, TransactionNamingStrategy naming) {
        return KafkaSink.<Amount>builder()
                .setKafkaProducerConfig(client)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix("spending-by-customer")
                .setTransactionNamingStrategy(naming)
                // Flink asks for an hour, which is above the broker's default transaction.max.timeout.ms.
                .setProperty("transaction.timeout.ms", "600000")
                .setRecordSerializer(KafkaRecordSerializationSchema.<Amount>builder()
                        .setTopic("spending")
                        .setKeySerializationSchema(new WriteKey())
                        .setValueSerializationSchema(new WriteCents())
                        .build())
                .build();
    }

    private static final class ReadOrder implements KafkaRecordDeserializationSchema<Amount> {
        private static final long serialVersionUID = 1;

        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> order, Collector<Amount> out) {
            String customer = new String(order.key(), UTF_8);
            out.collect(new Amount(customer, Long.parseLong(new String(order.value(), UTF_8))));
        }

        @Override
        public TypeInformation<Amount> getProducedType() {
            return TypeInformation.of(Amount.class);
        }
    }

    private static final class WriteKey implements SerializationSchema<Amount> {
        private static final long serialVersionUID = 1;

        @Override
        public byte[] serialize(Amount total) {
            return total.key().getBytes(UTF_8);
        }
    }

    private static final class WriteCents implements SerializationSchema<Amount> {
        private static final long serialVersionUID = 1;

        @Override
        public byte[] serialize(Amount total) {
            return Long.toString(total.cents()).getBytes(UTF_8);
        }
    }

    private static final class NameMinute implements WindowFunction<Amount, Amount, String, TimeWindow> {
        private static final long serialVersionUID = 1;

        @Override
        public void apply(String customer, TimeWindow minute, Iterable<Amount> totals, Collector<Amount> out) {
            String key = customer + "@" + Instant.ofEpochMilli(minute.getStart());
            totals.forEach(total -> out.collect(new Amount(key, total.cents())));
        }
    }
}
