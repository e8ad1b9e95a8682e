// Phase by phase, loads a class anew under another name, runs it hot, and has it unloaded. Each phase's class is
// called by a method of that phase alone, so a name from another phase is a stale one.
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.function.IntUnaryOperator;

public class Replaced extends ClassLoader {
    static void evenPhase(IntUnaryOperator work) {
        for (long end = System.nanoTime() + 150_000_000; System.nanoTime() < end;) work.applyAsInt(2000);
    }

    static void oddPhase(IntUnaryOperator work) {
        for (long end = System.nanoTime() + 150_000_000; System.nanoTime() < end;) work.applyAsInt(2000);
    }

    public static void main(String[] args) throws Exception {
        String template = new String(Files.readAllBytes(Paths.get("Work_.class")), StandardCharsets.ISO_8859_1);
        for (int phase = 0; phase < 10; phase++) {
            byte[] bytes = template.replace("Work_", "Work" + phase % 2).getBytes(StandardCharsets.ISO_8859_1);
            java.lang.reflect.Constructor<?> make = new Replaced().defineClass(null, bytes, 0, bytes.length).getDeclaredConstructor();
            make.setAccessible(true);
            if (phase % 2 == 0) evenPhase((IntUnaryOperator) make.newInstance());
            else oddPhase((IntUnaryOperator) make.newInstance());
            make = null;
            System.gc();
        }
    }
}

class Work_ implements IntUnaryOperator {
    public int applyAsInt(int rounds) {
        int state = 7;
        for (; rounds > 0; rounds--) state = (state * 5 + rounds) % 65521;
        return state;
    }
}
