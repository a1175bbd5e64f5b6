import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;

/** Copies its share of `ledger` to `copies`, with the offsets in the transaction. It aborts now and then. */
record Copier(Clients clients, String transactionalId) implements Runnable {
    private static final Map<String, Object> CONSUMER = Map.of("group.id", "copiers", "group.protocol", "consumer");
    private static final Map<String, Object> CLASSIC =
            Map.of("group.id", "copiers", "session.timeout.ms", 6_000, "heartbeat.interval.ms", 500);

    @Override
    @SuppressWarnings("deprecation") // The 3.9 client has no other close with a timeout.
    public void run() {
        while (true) {
            var producer = clients.producer(transactionalId);
            var consumer = clients.consumer(clients.olderProtocol() ? CLASSIC : CONSUMER);
            try {
                consumer.subscribe(List.of("ledger"));
                while (true) {
                    var records = consumer.poll(Clients.POLL);
                    if (!records.isEmpty()) {
                        clients.transact(() -> copy(records, consumer, producer));
                    }
                    Clients.rest(50 * Clients.SLOWDOWN);
                }
            } catch (KafkaException | IllegalStateException error) {
                Clients.survive(error);
                producer.close(Duration.ZERO);
                consumer.close(Duration.ofSeconds(1));
            }
        }
    }

    private static void copy(
            ConsumerRecords<String, String> records,
            KafkaConsumer<String, String> consumer,
            KafkaProducer<String, String> producer) {
        producer.beginTransaction();
        var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
        for (var record : records) {
            producer.send(new ProducerRecord<>("copies", record.partition(), record.key(), ""));
            offsets.put(new TopicPartition("ledger", record.partition()), new OffsetAndMetadata(record.offset() + 1));
        }
        producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
        if (Clients.random(0, 5) > 0) {
            producer.commitTransaction();
            return;
        }
        producer.flush();
        producer.abortTransaction();
        // The coordinator is asked where to go on, so offsets that outlived the abort would show as a gap.
        consumer.committed(offsets.keySet())
                .forEach((partition, committed) -> consumer.seek(partition, committed == null ? 0 : committed.offset()));
    }
}
