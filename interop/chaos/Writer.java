import java.time.Duration;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;

/** Writes transactions over several partitions of `ledger`, and says how each is to end before it tries. */
final class Writer implements Runnable {
    private static final int PARTITIONS = 3;

    private final Clients clients;
    private final String transactionalId;
    private final String name;
    private KafkaProducer<String, String> producer;
    private volatile String order = "";

    Writer(Clients clients, String transactionalId, String name) {
        this.clients = clients;
        this.transactionalId = transactionalId;
        this.name = name;
    }

    void obey(String order) {
        this.order = order;
    }

    @Override
    public void run() {
        producer = clients.producer(transactionalId);
        for (int number = 0; !order.equals("flush"); number++) {
            int turn = number;
            try {
                clients.transact(() -> transact(name + "-" + turn, turn));
            } catch (KafkaException | IllegalStateException error) {
                Clients.survive(error);
                producer.close(Duration.ZERO);
                producer = clients.producer(transactionalId);
            }
            // A transaction has 50 ms of rest in it, on average. More there would bring it near its timeout.
            Clients.rest(50 * (Clients.SLOWDOWN - 1));
        }
        Clients.report("flushed");
    }

    private void transact(String transaction, int number) {
        int size = Clients.random(2, PARTITIONS + 1);
        Clients.report("began", transaction, size);
        producer.beginTransaction();
        for (int index = 0; index < size - 1; index++) {
            send(producer, transaction, number + index);
        }
        producer.flush();
        Clients.rest(Clients.random(0, 100));

        if (order.equals("hold")) {
            Clients.report("holding", transaction);
            while (true) {
                LockSupport.park();
            }
        } else if (number % 20 == 7) {
            commitAsZombie(transaction, number + size - 1, number % 40 == 7);
        } else if (Clients.random(0, 4) == 0) {
            // This record is still on its way when the abort starts.
            send(producer, transaction, number + size - 1);
            Clients.report("aborting", transaction);
            producer.abortTransaction();
        } else {
            send(producer, transaction, number + size - 1);
            Clients.report("committing", transaction);
            producer.commitTransaction();
            Clients.report("committed", transaction);
        }
    }

    /** A successor takes over, and the old producer goes on as if nothing had happened. */
    private void commitAsZombie(String transaction, int turn, boolean writesFirst) {
        var zombie = producer;
        producer = clients.producer(transactionalId);
        Clients.report("fenced", transaction);
        try {
            if (writesFirst) {
                send(zombie, transaction, turn);
            }
            zombie.commitTransaction();
            Clients.report("committed", transaction);
        } catch (KafkaException | IllegalStateException refusal) {
            Clients.survive(refusal);
        } finally {
            zombie.close(Duration.ZERO);
        }
    }

    private static void send(KafkaProducer<String, String> producer, String transaction, int turn) {
        producer.send(new ProducerRecord<>("ledger", turn % PARTITIONS, transaction, ""));
    }
}
