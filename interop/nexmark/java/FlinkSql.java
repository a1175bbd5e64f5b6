import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;

/** Runs each line of its input as one statement, to its end, and then prints "done". */
public final class FlinkSql {
  private FlinkSql() {}

  public static void main(String[] args) throws Exception {
    Configuration settings =
        Configuration.fromMap(
            Map.of(
                "execution.checkpointing.dir", "file:" + args[0],
                "execution.checkpointing.interval", "10 s",
                "pipeline.object-reuse", "true",
                "restart-strategy.type", "none",
                "table.local-time-zone", "UTC"));
    for (String key :
        new String[] {
          "rest.bind-address",
          "rest.address",
          "jobmanager.bind-host",
          "taskmanager.bind-host",
          "taskmanager.host"
        }) {
      settings.setString(key, "127.0.0.1");
    }
    StreamTableEnvironment tables =
        StreamTableEnvironment.create(StreamExecutionEnvironment.createLocalEnvironment(1, settings));
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String statement = input.readLine(); statement != null; statement = input.readLine()) {
      tables.executeSql(statement).await();
      System.out.println("done");
    }
  }
}
