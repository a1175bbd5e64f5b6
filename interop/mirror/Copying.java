import java.util.List;

/** Runs one copier, which turns `ledger` into `copies` exactly once. See ../README.md. */
public final class Copying {
    private Copying() {}

    public static void main(String[] args) {
        Clients.run(List.of(new Copier(new Clients(args[0], Boolean.parseBoolean(args[1])), "copier")), line -> {});
    }
}
