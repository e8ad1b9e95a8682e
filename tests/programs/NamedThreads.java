/** Two busy threads whose names differ only beyond what the kernel keeps. */
public class NamedThreads {
    static volatile long sum;

    static void spin() {
        for (int i = 0; i < 20_000_000; i++) sum += i;
    }

    static void first() { spin(); }

    static void second() { spin(); }

    public static void main(String[] arguments) {
        new Thread(NamedThreads::first, "order/processing-worker-1").start();
        new Thread(NamedThreads::second, "order/processing-worker-2").start();
    }
}
