import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.serialization.StringSerializer;

/** Writes transactions to `ledger`, and values and tombstones to `table`. See ../README.md. */
public final class Writers {
    private static final int PARTITIONS = 3;
    private static final int KEYS = 200;

    private final Clients clients;
    private final String life;

    private Writers(Clients clients, String life) {
        this.clients = clients;
        this.life = life;
    }

    public static void main(String[] args) {
        var writers = new Writers(new Clients(args[0], Boolean.parseBoolean(args[1])), args[2]);
        Clients.run(List.of(writers::ledger, writers::table), line -> {});
    }

    private void ledger() {
        var producer = clients.producer("writer");
        for (int number = 0; ; number++) {
            try {
                transact(producer, life + ":" + number, number % 4 != 3);
            } catch (KafkaException | IllegalStateException error) {
                Clients.survive(error);
                producer.close(Duration.ZERO);
                producer = clients.producer("writer");
            }
            Clients.rest(50);
        }
    }

    private void transact(KafkaProducer<String, String> producer, String name, boolean commits) {
        clients.transact(() -> {
            producer.beginTransaction();
            for (int partition = 0; partition < PARTITIONS; partition++) {
                var record = new ProducerRecord<>("ledger", partition, name, commits ? "commit" : "abort");
                record.headers().add("life", life.getBytes(UTF_8));
                producer.send(record);
            }
            producer.flush();
            if (commits) {
                producer.commitTransaction();
                Clients.report(name);
            } else {
                producer.abortTransaction();
            }
        });
    }

    /** Each batch has a key that is never written again, so that compaction thins batches and does not just drop them. */
    private void table() {
        Map<String, Object> settings =
                Map.of("bootstrap.servers", clients.bootstrap(), "compression.type", "lz4", "request.timeout.ms", 3_000);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (int batch = 0; ; batch++) {
                String name = life + ":" + batch;
                for (int index = 0; index < 12; index++) {
                    String value = Clients.random(0, 4) == 0 ? null : name;
                    producer.send(new ProducerRecord<>("table", "key-" + Clients.random(0, KEYS), value));
                }
                producer.send(new ProducerRecord<>("table", name, name)).get();
                Clients.rest(100);
            }
        } catch (ExecutionException | InterruptedException error) {
            throw new IllegalStateException(error);
        }
    }
}
