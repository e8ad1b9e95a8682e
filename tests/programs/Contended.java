import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

// Threads that wait for locks, beside threads that wait for other things.
//
//   monitor, lock    One thread holds a lock for most of the time. Prints the share of its time that `visit` has waited.
//   deadlock         Two threads take a monitor and a lock in opposite orders, and a third queues behind them.
public class Contended {
    static class Ledger {}

    static final long MILLISECOND = 1000000;
    static final boolean MAKES_GARBAGE = Boolean.getBoolean("garbage");
    static final Ledger LEDGER = new Ledger();
    static final ReentrantLock LOCK = new ReentrantLock();
    static volatile Object garbage;

    // It runs and then sleeps, since the stacks of a running and of a blocked holder are found in different ways.
    static void pass(long milliseconds) {
        long middle = System.nanoTime() + milliseconds * MILLISECOND / 2;
        while (System.nanoTime() < middle) {
            if (MAKES_GARBAGE) garbage = new byte[1024];
        }
        LockSupport.parkNanos(milliseconds * MILLISECOND / 2);
    }

    static void withLock(boolean isMonitor, Runnable action) {
        if (isMonitor) {
            synchronized (LEDGER) { action.run(); }
        } else {
            LOCK.lock();
            try { action.run(); } finally { LOCK.unlock(); }
        }
    }

    static void audit() { pass(120); }
    static void rest() { pass(40); }

    static void keep(boolean isMonitor) {
        while (true) {
            withLock(isMonitor, Contended::audit);
            rest();
        }
    }

    static double visit(boolean isMonitor, Runnable action) {
        long start = System.nanoTime();
        long waited = 0;
        while (System.nanoTime() - start < 2000 * MILLISECOND) {
            long asked = System.nanoTime();
            withLock(isMonitor, action);
            waited += System.nanoTime() - asked;
            LockSupport.parkNanos(70 * MILLISECOND);
        }
        return (double) waited / (System.nanoTime() - start);
    }

    static void await(CountDownLatch latch) {
        try { latch.await(); } catch (InterruptedException e) { throw new AssertionError(e); }
    }

    static void awaitNotice(Object object) {
        synchronized (object) {
            try { object.wait(); } catch (InterruptedException e) { throw new AssertionError(e); }
        }
    }

    static void startIdleThreads() {
        Executors.newFixedThreadPool(1).execute(() -> {});
        ForkJoinPool.commonPool().execute(() -> {});
        start(() -> await(new CountDownLatch(1)));
        start(() -> awaitNotice(new Ledger()));
    }

    static Thread start(Runnable action) {
        Thread thread = new Thread(action);
        thread.start();
        return thread;
    }

    static void takeBoth(boolean monitorIsFirst, CountDownLatch bothHoldOne) {
        withLock(monitorIsFirst, () -> {
            bothHoldOne.countDown();
            await(bothHoldOne);
            withLock(!monitorIsFirst, () -> {});
        });
    }

    static void monitorFirst(CountDownLatch bothHoldOne) { takeBoth(true, bothHoldOne); }
    static void lockFirst(CountDownLatch bothHoldOne) { takeBoth(false, bothHoldOne); }
    static void queueBehind() { withLock(true, () -> {}); }

    static void deadlock() throws Exception {
        CountDownLatch bothHoldOne = new CountDownLatch(2);
        Thread first = start(() -> monitorFirst(bothHoldOne));
        Thread second = start(() -> lockFirst(bothHoldOne));
        bothHoldOne.await();
        Thread third = start(Contended::queueBehind);
        while (!LOCK.hasQueuedThread(first) || second.getState() != Thread.State.BLOCKED || third.getState() != Thread.State.BLOCKED) {
            Thread.sleep(10);
        }
        new java.io.File("ready").createNewFile();
    }

    public static void main(String[] args) throws Exception {
        startIdleThreads();
        if (args[0].equals("deadlock")) {
            deadlock();
            return;
        }
        boolean isMonitor = args[0].equals("monitor");
        start(() -> keep(isMonitor));
        // The profiler takes a moment to find the JVM.
        Thread.sleep(300);
        System.out.println(visit(isMonitor, () -> {}));
        System.exit(0);
    }
}
