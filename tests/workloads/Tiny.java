// Makes args[0] rounds of tiny calls, which HotSpot inlines: round > link_0 > link_1 > link_2 > link_3.
public class Tiny {
    static final int[] TABLE = new int[1024];

    static int link_3(int a) {
        return TABLE[a & 1023] += a * 31;
    }

    static int link_2(int a) {
        return link_3(a + 7) % 8191;
    }

    static int link_1(int a) {
        return link_2(a) * link_2(a ^ 5);
    }

    static int link_0(int a) {
        return link_1(a) % 65521;
    }

    static int round(int state) {
        for (int call = 0; call < 20000; call++) {
            state = link_0(state + call);
        }
        return state;
    }

    public static void main(String[] args) {
        int state = 0;
        for (int rounds = Integer.parseInt(args[0]); rounds > 0; rounds--) {
            state = round(state);
        }
        System.out.println(state);
    }
}
