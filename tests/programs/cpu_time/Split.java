import java.io.FileInputStream;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Spends half of its main thread's CPU time in system calls. The argument is the time in milliseconds. */
public class Split {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static final byte[] BYTES = new byte[1 << 16];
    static long sum;

    /** When the thread's CPU time can reach `end`. That clock is seldom read, for the reason that loads.c gives. */
    static long earliest(long end) {
        return System.nanoTime() + end - THREADS.getCurrentThreadCpuTime();
    }

    static void in_user(long nanoseconds) {
        for (long end = THREADS.getCurrentThreadCpuTime() + nanoseconds; THREADS.getCurrentThreadCpuTime() < end; ) {
            for (long until = earliest(end); System.nanoTime() < until; ) {
                for (long number = 0; number < 50000; number++) sum = (sum + number * number) % 1009;
            }
        }
    }

    static void in_calls(FileInputStream random, long nanoseconds) throws IOException {
        for (long end = THREADS.getCurrentThreadCpuTime() + nanoseconds; THREADS.getCurrentThreadCpuTime() < end; ) {
            for (long until = earliest(end); System.nanoTime() < until; ) random.read(BYTES);
        }
    }

    public static void main(String[] arguments) throws IOException {
        FileInputStream random = new FileInputStream("/dev/urandom");
        for (int done = 0; done < Integer.parseInt(arguments[0]); done += 250) {
            in_user(125_000_000);
            in_calls(random, 125_000_000);
        }
    }
}
