import com.fasterxml.jackson.databind.JsonNode;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringSerializer;

/** The transactional producers, by name. */
final class Transactions {
    private final String bootstrap;
    private final Map<String, KafkaProducer<String, String>> producers = new HashMap<>();

    Transactions(String bootstrap) {
        this.bootstrap = bootstrap;
    }

    void begin(JsonNode request) throws ExecutionException, InterruptedException {
        var producer = producers.computeIfAbsent(request.get("producer").asText(), name -> start(request));
        producer.beginTransaction();
        Driver.send(producer, request);
    }

    // Only a consumer may make group metadata in future releases.
    @SuppressWarnings({"deprecation", "removal"})
    void sendOffset(JsonNode request) {
        var partition = new TopicPartition(request.get("topic").asText(), request.get("partition").asInt());
        var offsets = Map.of(partition, new OffsetAndMetadata(request.get("offset").asLong()));
        named(request).sendOffsetsToTransaction(offsets, new ConsumerGroupMetadata(request.get("group").asText()));
    }

    void end(JsonNode request) throws ExecutionException {
        try {
            if (request.get("commit").asBoolean()) {
                named(request).commitTransaction();
            } else {
                named(request).abortTransaction();
            }
        } catch (KafkaException error) {
            throw new ExecutionException(error);
        }
    }

    private KafkaProducer<String, String> named(JsonNode request) {
        return producers.get(request.get("producer").asText());
    }

    private KafkaProducer<String, String> start(JsonNode request) {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", bootstrap,
                "transactional.id", request.get("id").asText(),
                "transaction.timeout.ms", request.path("timeout_ms").asInt(60_000));
        var producer = new KafkaProducer<>(Access.with(settings), new StringSerializer(), new StringSerializer());
        producer.initTransactions();
        return producer;
    }
}
