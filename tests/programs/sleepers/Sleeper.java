/** Sleeps for three quarters of the time, and prints the share that it measured. */
public class Sleeper {
    static void wl_work() {
        for (long end = System.nanoTime() + 10_000_000; System.nanoTime() < end; ) {}
    }

    static void wl_sleep() throws InterruptedException {
        Thread.sleep(30);
    }

    public static void main(String[] arguments) throws InterruptedException {
        // The first round loads what it uses, and is not measured.
        wl_work();
        wl_sleep();
        long asleep = 0, start = System.nanoTime();
        for (int round = 0; round < 40; round++) {
            wl_work();
            asleep -= System.nanoTime();
            wl_sleep();
            asleep += System.nanoTime();
        }
        System.out.println((double) asleep / (System.nanoTime() - start));
    }
}
