package com.shop;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;

/** Prints "ready", and answers "COMMAND MILLISECONDS" once it has run that for so much CPU time. */
public class Features {
    static volatile long result;
    static volatile boolean isDone;
    static long untilNs;

    static long cpuNs() {
        return Server.CLOCK.getCurrentThreadCpuTime();
    }

    static long spin(long x) {
        for (long left = 100_000; left > 0; left -= x & 2) x = x * 6364136223846793005L + 1; // spin
        return x;
    }

    static long inner(long x) {
        return spin(x) + 1; // inner
    }

    static long outer(long x) {
        return inner(x) + 1; // outer
    }

    static void nested() {
        while (cpuNs() < untilNs) result = outer(result); // nested
    }

    // These are little more than prologues, epilogues and the stubs between them.
    interface Shape {
        int area(int x);
    }

    static class Square implements Shape {
        public int area(int x) { return leaf(x) + 1; }
    }

    static class Circle implements Shape {
        public int area(int x) { return wide(x, x, x, x, x, x, x, x, x) + 2; }
    }

    static class Line implements Shape {
        public int area(int x) { return copy(x) + 3; }
    }

    static final Shape[] SHAPES = {new Square(), new Circle(), new Line()};
    static final byte[] FROM = new byte[256], TO = new byte[256];

    static int leaf(int x) { return x + 1; }

    static int wide(int a, int b, int c, int d, int e, int f, int g, int h, int i) { return leaf(a + i); }

    static int copy(int x) {
        System.arraycopy(FROM, 0, TO, 0, x & 255);
        return x;
    }

    static int measure(int x) {
        for (int i = 0; i < 300; i++) x = SHAPES[i % 3].area(x);
        return x;
    }

    static void calls() {
        while (cpuNs() < untilNs) for (int i = 0; i < 100; i++) result = measure((int) result);
    }

    static native long down(long x);

    static long up(long x) {
        return spin(x);
    }

    static void jni() {
        while (cpuNs() < untilNs) result = down(result);
    }

    static void recurse(int depth) {
        if (depth > 0) recurse(depth - 1);
        else nested();
        result++;
    }

    static void gr\u00f6\u00dfe_\u5408\u8a08_\ud801\udc00() {
        nested();
    }

    // While Base has no subclass, its method is inlined, and loading one deoptimizes `hopeful`.
    static class Base {
        long get(long x) { return x; }
    }

    static class Derived extends Base {
        long get(long x) { return x + 1; }
    }

    static Base base = new Base();

    static void betray(boolean now) throws Exception {
        if (!now) return;
        Class.forName(Features.class.getName() + "$Derived");
        nested();
    }

    static void hopeful(boolean now) throws Exception {
        betray(now); // hopeful
        result = base.get(result);
    }

    static void deoptimized() throws Exception {
        for (int i = 50_000; i >= 0; i--) hopeful(i == 0);
    }

    static void threads(long ms) throws Exception {
        for (String name : List.of("a-worker-with-a-long-name-1", "a-worker-with-a-long-name-\u5408")) {
            Thread thread = new Thread(() -> {
                untilNs = cpuNs() + ms * 1_000_000;
                nested();
                isDone = true;
                while (true) java.util.concurrent.locks.LockSupport.park();
            }, name);
            isDone = false;
            thread.setDaemon(true);
            thread.start();
            while (!isDone) Thread.sleep(1);
        }
    }

    static void collect(long ms) {
        List<int[]> kept = new ArrayList<>();
        for (int i = 0; i < 300_000; i++) kept.add(new int[2]);
        for (long end = System.nanoTime() + ms * 1_000_000; System.nanoTime() < end; ) System.gc();
        result = kept.size();
    }

    static void run(String command, long ms) throws Exception {
        untilNs = cpuNs() + ms * 1_000_000;
        switch (command) {
            case "nested": nested(); break;
            case "calls": calls(); break;
            case "jni": System.load(System.getProperty("library")); jni(); break;
            case "deep": recurse(5000); break;
            case "name": gr\u00f6\u00dfe_\u5408\u8a08_\ud801\udc00(); break;
            case "deoptimized": deoptimized(); break;
            case "threads": threads(ms); break;
            case "collect": collect(ms); break;
            default: throw new IllegalArgumentException(command);
        }
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0) {
            run(arguments[0], Long.parseLong(arguments[1]));
            return;
        }
        cpuNs();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; ) { // read
            String[] words = line.split(" ");
            run(words[0], Long.parseLong(words[1]));
            System.out.println("done");
        }
    }
}
