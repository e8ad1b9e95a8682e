// Spends args[0] seconds in wl_outer > wl_middle > wl_inner > wl_leaf. HotSpot inlines these calls unless it
// is given -XX:-Inline.
public class Chain {
    static int wl_leaf(int rounds) {
        int state = 7;
        for (; rounds > 0; rounds--) {
            state = (state * 5 + rounds) % 65521;
        }
        return state;
    }

    static int wl_inner(int rounds) {
        return wl_leaf(rounds) ^ 1;
    }

    static int wl_middle(int rounds) {
        return wl_inner(rounds) ^ 2;
    }

    static int wl_outer(int rounds) {
        return wl_middle(rounds) ^ 4;
    }

    public static void main(String[] args) {
        double seconds = args.length > 0 ? Double.parseDouble(args[0]) : 1;
        long deadline = System.nanoTime() + (long) (seconds * 1e9);
        int sum = 0;
        while (System.nanoTime() < deadline) {
            sum += wl_outer(5000);
        }
        System.out.println(sum);
    }
}
