import java.util.concurrent.locks.LockSupport;

// Virtual threads that switch all the time, each in one of three chains of calls, while the collector moves their frames.
// A method's letter is its chain, and its digit is its depth.
// The argument is the time to run, in milliseconds.
public class Churn {
    static final int ROUNDS = Integer.getInteger("rounds", 300);
    static final Object[] MONITORS = {new Object(), new Object()};
    static volatile Object garbage;
    static volatile long sink;
    static volatile boolean isOver;

    static void spin() {
        for (int round = 0; round < ROUNDS; round++) sink += round;
        garbage = new byte[4096];
    }

    static void a1() { a2(); spin(); }
    static void a2() { Thread.yield(); spin(); a3(); spin(); }
    static void a3() { a4(); spin(); Thread.yield(); spin(); }
    static void a4() { Thread.yield(); spin(); }

    // Some of these arguments are passed on the stack.
    static void b1() { b2(1, 2, 3, 4, 5, 6, 7, sink, 9); spin(); }
    static void b2(long p, long q, long r, long s, long t, long u, long v, long w, long x) { b3(p, q, r, s, t, u, v, w); spin(); sink += x; }
    static void b3(long p, long q, long r, long s, long t, long u, long v, long w) { b4(); spin(); sink += p + q + r + s + t + u + v + w; }
    static void b4() { LockSupport.parkNanos(1000); spin(); }

    // From JDK 24 on, a thread that waits for a monitor is taken off its carrier.
    static void c1() { c2(); spin(); }
    static void c2() { c3(); spin(); }
    static void c3() { synchronized (MONITORS[(int) Thread.currentThread().threadId() % 2]) { c4(); } spin(); }
    static void c4() { Thread.yield(); spin(); }

    static void serve(int chain) {
        for (int turn = 0; turn < 50 && !isOver; turn++) {
            if (chain == 0) a1();
            else if (chain == 1) b1();
            else c1();
        }
        if (!isOver) start(chain);
    }

    static void start(int chain) {
        Thread.startVirtualThread(() -> serve(chain));
    }

    public static void main(String[] args) throws Exception {
        for (int index = 0; index < 60; index++) start(index % 3);
        Thread.sleep(Long.parseLong(args[0]));
        isOver = true;
    }
}
