import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.internals.Exit;

/** Logs the Java client in, and runs Kafka's tools, in one JVM. The protocol is described in README.md. */
public final class Logins {
    private static final ObjectMapper JSON = new ObjectMapper();

    private Logins() {}

    public static void main(String[] args) throws IOException, InterruptedException, ReflectiveOperationException {
        PrintStream answers = System.out;
        System.setOut(System.err);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            JsonNode request = JSON.readTree(line);
            answers.println(JSON.writeValueAsString(request.has("tool") ? runTool(request) : attempt(request)));
        }
        System.exit(0);
    }

    private static Map<String, Object> runTool(JsonNode request) throws ReflectiveOperationException {
        var output = new ByteArrayOutputStream();
        var statuses = new ArrayList<Integer>();
        Exit.setExitProcedure((status, message) -> statuses.add(status));
        System.setOut(new PrintStream(output, true, StandardCharsets.UTF_8));
        try {
            Object args = JSON.convertValue(request.get("args"), String[].class);
            Class.forName("org.apache.kafka.tools." + request.get("tool").asText())
                    .getMethod("main", String[].class)
                    .invoke(null, args);
        } finally {
            System.setOut(System.err);
        }
        int status = statuses.isEmpty() ? 0 : statuses.get(0);
        return Map.of("status", status, "output", output.toString(StandardCharsets.UTF_8));
    }

    private static Map<String, Object> attempt(JsonNode request) throws InterruptedException {
        request.get("system").properties().forEach(each -> System.setProperty(each.getKey(), each.getValue().asText()));
        var settings = new HashMap<String, Object>();
        request.get("settings").properties().forEach(each -> settings.put(each.getKey(), each.getValue().asText()));
        var record = new ProducerRecord<String, String>(request.get("topic").asText(), request.get("value").asText());
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            RecordMetadata written = producer.send(record).get();
            while (reauthentications(producer) < request.get("reauthentications").asInt()) {
                Thread.sleep(20);
                written = producer.send(record).get();
            }
            String denial = "";
            try {
                producer.send(new ProducerRecord<>(request.get("forbidden").asText(), record.value())).get();
            } catch (ExecutionException error) {
                denial = causes(error);
            }
            return Map.of("read", read(settings, written), "denial", denial);
        } catch (ExecutionException | KafkaException error) {
            return Map.of("error", causes(error));
        }
    }

    private static int reauthentications(KafkaProducer<String, String> producer) {
        return producer.metrics().entrySet().stream()
                .filter(metric -> metric.getKey().name().equals("successful-reauthentication-total"))
                .mapToInt(metric -> ((Number) metric.getValue().metricValue()).intValue())
                .sum();
    }

    private static String read(Map<String, Object> settings, RecordMetadata written) {
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            var partition = new TopicPartition(written.topic(), written.partition());
            consumer.assign(List.of(partition));
            consumer.seek(partition, written.offset());
            while (true) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    return record.value();
                }
            }
        }
    }

    private static String causes(Throwable error) {
        return error.getCause() == null ? error.toString() : error + " <- " + causes(error.getCause());
    }
}
