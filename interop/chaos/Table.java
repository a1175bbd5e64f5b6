import java.time.Duration;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;

/** Keeps the compacted topic `table`. A key is written once, so nothing later hides one that returns. */
final class Table {
    /** In steps: long enough for a replica to store a key and then be away when it is deleted. */
    private static final int LIFETIME = 20;
    private static final int KEEPS_ONE_IN = 10;

    private final Clients clients;
    private volatile boolean writing = true;

    Table(Clients clients) {
        this.clients = clients;
    }

    void stopWriting() {
        writing = false;
    }

    /** Repeats a step until it is known to have committed, so the outcome is never in doubt. */
    void write() {
        var producer = clients.producer("table");
        int step = 0;
        for (boolean inDoubt = false; writing || inDoubt; Clients.rest(50 * Clients.SLOWDOWN)) {
            try {
                if (step % 3 == 0 && step > LIFETIME) {
                    abortMischief(producer, step);
                }
                commit(producer, step);
                step++;
                inDoubt = false;
            } catch (KafkaException | IllegalStateException error) {
                Clients.survive(error);
                inDoubt = true;
                producer.close(Duration.ZERO);
                producer = clients.producer("table");
            }
        }
        Clients.report("flushed");
    }

    private static void commit(KafkaProducer<String, String> producer, int step) {
        int old = step - LIFETIME;
        boolean deletes = old >= 0 && old % KEEPS_ONE_IN != 0;
        producer.beginTransaction();
        send(producer, step, "committed");
        if (deletes) {
            send(producer, old, null);
        }
        producer.commitTransaction();
        Clients.report("put", step);
        if (deletes) {
            Clients.report("deleted", old);
        }
    }

    /** Revives or overwrites an old key, and deletes one that is to be kept. */
    private static void abortMischief(KafkaProducer<String, String> producer, int step) {
        int old = step - LIFETIME - 1;
        producer.beginTransaction();
        send(producer, old, "aborted");
        send(producer, old - old % KEEPS_ONE_IN, null);
        producer.flush();
        producer.abortTransaction();
    }

    private static void send(KafkaProducer<String, String> producer, int key, String value) {
        producer.send(new ProducerRecord<>("table", Integer.toString(key), value));
    }

    /** Reads the topic from its start again and again, while it is being compacted. */
    void scan() {
        try (var consumer = clients.consumer(Map.of())) {
            var partitions = Clients.partitions(consumer, "table");
            consumer.assign(partitions);
            while (true) {
                partitions.forEach(partition -> consumer.seek(partition, 0));
                for (int poll = 0; poll < 10; poll++) {
                    var records = consumer.poll(Clients.POLL);
                    records.forEach(record -> {
                        if ("aborted".equals(record.value())) {
                            Clients.report("ghost", record.key());
                        }
                    });
                    Clients.report("scanned", records.count());
                    Clients.rest(200 * Clients.SLOWDOWN);
                }
            }
        }
    }
}
