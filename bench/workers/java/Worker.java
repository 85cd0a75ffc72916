import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Kafka's own share consumer, waiting for each poll's jobs. It reads a job.Spec and prints job.Samples. */
public class Worker {
    public static class Args {
        public long seq, sleep_ms, sent_at;
        public String to;
    }

    static final ObjectMapper JSON = new ObjectMapper();
    static final ObjectReader ARGS = JSON.readerFor(Args.class);
    static final AtomicLong confirmed = new AtomicLong();
    static volatile boolean started;
    static long running, since, busy;

    public static void main(String[] argv) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
        new Thread(Worker::serve).start();

        JsonNode spec = JSON.readTree(argv[0]);
        Properties settings = new Properties();
        settings.put("bootstrap.servers", spec.get("Address").asText());
        settings.put("group.id", spec.get("Group").asText());
        settings.put("max.poll.records", spec.get("PollRecords").asText());
        settings.put("fetch.max.wait.ms", "10"); // the last acknowledgement is confirmed only when its poll ends
        var consumer = new KafkaShareConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
        consumer.setAcknowledgementCommitCallback((offsets, error) -> {
            if (error != null) fail(error);
            offsets.values().forEach(accepted -> confirmed.addAndGet(accepted.size()));
        });
        consumer.subscribe(List.of(spec.get("Topic").asText()));

        int slots = spec.get("Slots").asInt();
        ExecutorService pool = Executors.newFixedThreadPool(slots);
        while (true) {
            List<byte[]> values = new ArrayList<>();
            consumer.poll(Duration.ofMillis(10)).forEach(record -> values.add(record.value()));
            AtomicInteger taken = new AtomicInteger();
            Callable<Void> slot = () -> {
                for (int i; (i = taken.getAndIncrement()) < values.size(); ) work(ARGS.readValue(values.get(i)));
                return null;
            };
            for (Future<Void> done : pool.invokeAll(Collections.nCopies(Math.min(slots, values.size()), slot))) done.get();
        }
    }

    static void work(Args args) throws InterruptedException {
        if (!started) announce();
        if (args.sleep_ms > 0) {
            occupy(1);
            Thread.sleep(args.sleep_ms);
            occupy(-1);
        }
    }

    static synchronized void announce() {
        if (!started) sample();
        started = true;
    }

    static synchronized long occupy(int change) {
        long now = System.nanoTime();
        busy += running * (now - since);
        running += change;
        since = now;
        return busy;
    }

    static void sample() {
        long at = Duration.between(Instant.EPOCH, Instant.now()).toNanos();
        System.out.println("{\"At\":" + at + ",\"Confirmed\":" + confirmed.get() + ",\"Busy\":" + occupy(0) + "}");
    }

    static void serve() {
        try (var in = new BufferedReader(new InputStreamReader(System.in))) {
            while (in.readLine() != null) sample();
        } catch (IOException error) {
            fail(error);
        }
        Runtime.getRuntime().halt(0);
    }

    static void fail(Throwable error) {
        error.printStackTrace();
        Runtime.getRuntime().halt(1);
    }
}
