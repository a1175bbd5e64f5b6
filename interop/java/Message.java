import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.List;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** A record as the scenarios spell it. */
record Message(int partition, long offset, long timestamp, String key, String value, List<List<String>> headers) {
    static Message of(ConsumerRecord<String, String> record) {
        var headers = Arrays.stream(record.headers().toArray())
                .map(header -> List.of(header.key(), new String(header.value(), UTF_8)))
                .toList();
        return new Message(
                record.partition(), record.offset(), record.timestamp(), record.key(), record.value(), headers);
    }

    ProducerRecord<String, String> to(String topic) {
        var record = new ProducerRecord<>(topic, partition, timestamp, key, value);
        headers.forEach(header -> record.headers().add(header.get(0), header.get(1).getBytes(UTF_8)));
        return record;
    }
}
