import java.util.function.LongUnaryOperator;

/** Spends its time in a lambda, below frames that stay in the interpreter. */
public class Lambdas {
    static long grind(long state) {
        for (int step = 0; step < 100000; step++) state = state * 6364136223846793005L + (state >>> 17);
        return state;
    }

    static long serve(LongUnaryOperator work) {
        long state = 1;
        for (int round = 0; round < 3000; round++) state = work.applyAsLong(state);
        return state;
    }

    public static void main(String[] arguments) {
        System.out.println(serve(state -> grind(state)) != 0);
    }
}
