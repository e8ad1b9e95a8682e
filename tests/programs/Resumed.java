// Virtual threads that work after they have been resumed, and that switch often.
public class Resumed {
    static volatile int sink;

    static void work() {
        Thread.yield();
        for (int round = 0; round < 20000; round++) sink += round;
    }

    static void handler() {
        for (int turn = 0; turn < 200; turn++) work();
        sink++;
    }

    public static void main(String[] args) throws Exception {
        var threads = new Thread[10];
        for (int index = 0; index < threads.length; index++) threads[index] = Thread.startVirtualThread(Resumed::handler);
        for (var thread : threads) thread.join();
    }
}
