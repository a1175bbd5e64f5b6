import java.nio.ByteBuffer;
import java.util.HexFormat;
import java.util.Random;
import java.util.TreeMap;
import java.util.function.Supplier;
import org.apache.kafka.common.Uuid;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.message.ConsumerProtocolAssignment;
import org.apache.kafka.common.message.ConsumerProtocolSubscription;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.protocol.MessageUtil;
import org.apache.kafka.common.protocol.types.BoundField;
import org.apache.kafka.common.protocol.types.Schema;
import org.apache.kafka.common.protocol.types.Struct;
import org.apache.kafka.common.protocol.types.TaggedFields;
import org.apache.kafka.common.protocol.types.Type;
import org.apache.kafka.common.record.internal.MemoryRecords;

/**
 * Prints what Kafka's own classes know, for {@code kasen-differential codec} to check: a line for each
 * error code, and lines of seeded samples for each version of each message.
 */
public final class Samples {
    private static final int SAMPLES_PER_VERSION = 6;
    private static final Random RANDOM = new Random(1);

    private Samples() {}

    public static void main(String[] arguments) {
        for (Errors error : Errors.values()) {
            boolean retriable = error.exception() instanceof RetriableException;
            System.out.println("error " + error.code() + " " + error.name() + " " + retriable);
        }
        for (ApiKeys api : ApiKeys.values()) {
            for (short version = api.oldestVersion(); version <= api.latestVersion(false); version++) {
                print(api.name + "Request", version, api.messageType.requestSchemas(), api.messageType::newRequest);
                print(api.name + "Response", version, api.messageType.responseSchemas(), api.messageType::newResponse);
            }
        }
        for (short version = 0; version < ConsumerProtocolSubscription.SCHEMAS.length; version++) {
            print("Subscription", version, ConsumerProtocolSubscription.SCHEMAS, ConsumerProtocolSubscription::new);
            print("Assignment", version, ConsumerProtocolAssignment.SCHEMAS, ConsumerProtocolAssignment::new);
        }
    }

    /** The schema makes up a value, and the class that brokers and clients use reads, writes and shows it. */
    private static void print(String name, short version, Schema[] schemas, Supplier<ApiMessage> blank) {
        for (int count = 0; count < SAMPLES_PER_VERSION; count++) {
            Struct struct = struct(schemas[version]);
            ByteBuffer buffer = ByteBuffer.allocate(struct.sizeOf());
            struct.writeTo(buffer);
            ApiMessage message = blank.get();
            message.read(new ByteBufferAccessor(buffer.flip()), version);
            byte[] bytes = MessageUtil.byteBufferToArray(MessageUtil.toByteBufferAccessor(message, version).buffer());
            System.out.println(name + " " + version + " " + HexFormat.of().formatHex(bytes) + " " + message);
        }
    }

    private static Struct struct(Schema schema) {
        Struct struct = new Struct(schema);
        for (BoundField field : schema.fields()) {
            struct.set(field, value(field.def.type));
        }
        return struct;
    }

    private static Object value(Type type) {
        if (type.isNullable() && RANDOM.nextInt(4) == 0) {
            return null;
        }
        if (type instanceof Schema schema) {
            return struct(schema);
        }
        if (type instanceof TaggedFields tagged) {
            TreeMap<Integer, Object> values = new TreeMap<>();
            new TreeMap<>(tagged.fields()).forEach((tag, field) -> {
                if (RANDOM.nextInt(4) > 0) {
                    values.put(tag, value(field.type));
                }
            });
            return values;
        }
        if (type.isArray()) {
            Type item = type.arrayElementType().orElseThrow();
            return RANDOM.ints((RANDOM.nextInt(4) + 1) / 2).mapToObj(unused -> value(item)).toArray();
        }
        return switch (type.toString().replace("COMPACT_", "").replace("NULLABLE_", "")) {
            case "BOOLEAN" -> RANDOM.nextBoolean();
            case "INT8" -> (byte) RANDOM.nextInt();
            case "INT16" -> (short) RANDOM.nextInt();
            case "UINT16" -> RANDOM.nextInt(1 << 16);
            case "INT32" -> RANDOM.nextInt();
            case "INT64" -> RANDOM.nextLong();
            case "FLOAT64" -> RANDOM.nextInt(1000) / 8.0;
            case "UUID" -> new Uuid(RANDOM.nextLong(), RANDOM.nextLong());
            case "STRING" -> "a\u00e9".repeat(RANDOM.nextInt(50));
            case "BYTES" -> bytes(RANDOM.nextInt(150));
            // Too short for a batch, so that showing them does not try to read one.
            case "RECORDS" -> MemoryRecords.readableRecords(bytes(RANDOM.nextInt(12)));
            default -> throw new IllegalArgumentException("no sample for " + type);
        };
    }

    private static ByteBuffer bytes(int length) {
        byte[] bytes = new byte[length];
        RANDOM.nextBytes(bytes);
        return ByteBuffer.wrap(bytes);
    }
}
