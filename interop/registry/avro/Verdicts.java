import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.avro.AvroRuntimeException;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/** Takes a reader's and a writer's schema on each line, with a tab between them, and prints Avro's verdict. */
public final class Verdicts {
    private Verdicts() {}

    public static void main(String[] args) throws IOException {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var verdicts = new StringBuilder();
        input.lines().forEach(line -> verdicts.append(verdict(line.split("\t"))).append('\n'));
        System.out.print(verdicts);
    }

    private static String verdict(String[] pair) {
        try {
            Schema reader = new Schema.Parser().parse(pair[0]);
            Schema writer = new Schema.Parser().parse(pair[1]);
            return SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType().name();
        } catch (AvroRuntimeException refusal) {
            return "INVALID";
        }
    }
}
