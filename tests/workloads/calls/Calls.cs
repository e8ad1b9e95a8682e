static class Calls {
    static int leaf(int n) {
        int state = 7;
        for (int i = 0; i < n; i++) state = (state * 5 + i) % 65521;
        return state;
    }

    static int middle(int n) => leaf(n) + leaf(n + 1);

    static int outer(int rounds) {
        int sum = 0;
        for (int round = 0; round < rounds; round++) sum ^= middle(50 + round % 2);
        return sum;
    }

    static void Main(string[] arguments) {
        long sum = 0;
        for (int left = int.Parse(arguments[0]); left > 0; left--) sum += outer(1000);
        System.Console.WriteLine(sum);
    }
}
