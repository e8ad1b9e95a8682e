/** The main thread waits for a line, two calls deep, while another thread waits for its monitor. */
public class Stuck {
    static synchronized void contend() {}

    static void inner() throws Exception {
        System.out.println("ready");
        System.out.println((char) System.in.read());
    }

    static synchronized void outer() throws Exception {
        Thread contender = new Thread(Stuck::contend, "contender");
        contender.start();
        while (contender.getState() != Thread.State.BLOCKED) Thread.sleep(10);
        inner();
    }

    public static void main(String[] arguments) throws Exception {
        outer();
    }
}
