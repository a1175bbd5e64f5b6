import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;

/** How a client gets into a secured cluster. See ../README.md. */
final class Access {
    private Access() {}

    /** A copy of the settings, with those for TLS and the login if the cluster asks for them. */
    static Map<String, Object> with(Map<String, Object> settings) {
        var all = new HashMap<>(settings);
        String file = System.getenv("INTEROP_CLIENT_FILE");
        if (file != null) {
            var login = new Properties();
            try (var reader = Files.newBufferedReader(Path.of(file))) {
                login.load(reader);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            login.forEach((key, value) -> all.put(key.toString(), value));
        }
        return all;
    }
}
