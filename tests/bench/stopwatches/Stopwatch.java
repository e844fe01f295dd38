// As tests/workloads/stopwatch.c.
import java.util.Scanner;
import java.util.stream.LongStream;

public class Stopwatch {
    static long lostPpm() {
        long start = System.nanoTime(), last = start, lost = 0;
        while (last - start < 101_000_000) {
            long now = System.nanoTime();
            if (now - last > 2000)
                lost += now - last;
            last = now;
        }
        return lost * 1_000_000 / (last - start);
    }

    static long descend(int depth) {
        return depth > 0 ? descend(depth - 1) : lostPpm();
    }

    public static void main(String[] arguments) {
        System.out.println("ready");
        for (Scanner input = new Scanner(System.in); input.hasNextInt();) {
            int rounds = input.nextInt();
            long[] losses = LongStream.range(0, rounds).map(i -> descend(30)).sorted().toArray();
            System.out.println(losses[rounds / 2]);
        }
    }
}
