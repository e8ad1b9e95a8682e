// The program behind the manual's commands.
public class App {
    public static void main(String[] arguments) {
        long total = 0;
        for (long end = System.nanoTime() + 300_000_000; System.nanoTime() < end; ) total = total * 31 % 65521 + 1;
        System.out.println(total > 0);
    }
}
