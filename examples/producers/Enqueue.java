// Enqueues a plain job, a delayed one and a batch, as docs/record-format.md describes them.
//
//     java -cp 'kafka-clients.jar:slf4j-api.jar' Enqueue.java localhost:9092 mail

import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

public record Enqueue(Producer<String, String> producer, String queue) {
    /** Returns once Kafka has confirmed the job. */
    void job(String kind, String id, String json, Map<String, String> headers) throws Exception {
        var record = new ProducerRecord<>(queue, id, json);
        record.headers().add("shareq-kind", kind.getBytes(UTF_8)).add("shareq-id", id.getBytes(UTF_8));
        headers.forEach((name, value) -> record.headers().add(name, value.getBytes(UTF_8)));
        producer.send(record).get();
    }

    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "acks", "all");
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            var enqueue = new Enqueue(producer, args[1]);
            enqueue.job("email.send", UUID.randomUUID().toString(), "{\"to\":\"now@example.com\"}", Map.of());

            var due = Instant.now().plusSeconds(3);
            enqueue.job("email.send", UUID.randomUUID().toString(), "{\"to\":\"later@example.com\"}", Map.of("shareq-at", due.toString()));

            var batch = "newsletter-" + UUID.randomUUID();
            var members = List.of("{\"to\":\"ada@example.com\"}", "{\"to\":\"grace@example.com\"}");
            for (int i = 0; i < members.size(); i++) {
                enqueue.job("email.send", batch + "/" + i, members.get(i), Map.of("shareq-batch", batch, "shareq-batch-index", "" + i));
            }
            enqueue.job("email.report", batch + "/callback", "{\"to\":\"editor@example.com\"}",
                    Map.of("shareq-batch", batch, "shareq-batch-size", "" + members.size()));
        }
    }
}
