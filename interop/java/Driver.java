import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives the Java client, 3.9 or 4.4. The protocol is described in ../README.md. */
public final class Driver {
    static final ObjectMapper JSON = new ObjectMapper();

    private final String bootstrap;
    private final Administrator administrator;
    private final Transactions transactions;
    private final Map<String, Member> members = new HashMap<>();

    private Driver(String bootstrap) {
        this.bootstrap = bootstrap;
        this.administrator = new Administrator(bootstrap);
        this.transactions = new Transactions(bootstrap);
    }

    public static void main(String[] args) throws IOException, InterruptedException {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            System.exit(1);
        });
        var driver = new Driver(args[0]);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            try {
                emit(JSON.createObjectNode().put("event", "answer").putPOJO("value", driver.handle(JSON.readTree(line))));
            } catch (ExecutionException error) {
                short code = Errors.forException(error.getCause()).code();
                emit(Map.of("event", "failure", "message", error.getMessage(), "code", code));
            }
        }
        System.exit(0);
    }

    static synchronized void emit(Object event) {
        System.out.writeBytes((JSON.valueToTree(event) + "\n").getBytes(StandardCharsets.UTF_8));
        System.out.flush();
    }

    private Object handle(JsonNode request) throws ExecutionException, InterruptedException {
        String member = request.path("member").asText();
        switch (request.get("op").asText()) {
            case "join" -> members.put(member, Member.join(bootstrap, request));
            case "leave" -> members.remove(member).leave();
            case "produce" -> {
                return produce(request);
            }
            case "begin" -> transactions.begin(request);
            case "send_offset" -> transactions.sendOffset(request);
            case "end" -> transactions.end(request);
            default -> {
                return administrator.handle(request);
            }
        }
        return null;
    }

    private List<Long> produce(JsonNode request) throws ExecutionException, InterruptedException {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", bootstrap,
                "acks", request.get("acks").asText(),
                "enable.idempotence", request.get("idempotent").asBoolean(),
                "compression.type", request.get("codec").asText());
        try (var producer = new KafkaProducer<>(Access.with(settings), new StringSerializer(), new StringSerializer())) {
            return send(producer, request);
        }
    }

    /** Sends the request's records, and returns their offsets. */
    static List<Long> send(KafkaProducer<String, String> producer, JsonNode request)
            throws ExecutionException, InterruptedException {
        var sent = new ArrayList<Future<RecordMetadata>>();
        for (JsonNode json : request.get("records")) {
            sent.add(producer.send(JSON.convertValue(json, Message.class).to(request.get("topic").asText())));
        }
        var offsets = new ArrayList<Long>();
        for (var result : sent) {
            offsets.add(result.get().offset());
        }
        return offsets;
    }
}
