package com.shop;

import java.io.BufferedReader;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

/** The server that tests/e2e/languages.py describes. */
public class Server {
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    static long steps = 10;
    static long result, parseNs, totalNs, renderNs;
    static int plugins;
    static byte[] template;

    // A loop that ends by its values has a safepoint in each turn, so it has a line when inlined.
    static long parse(long x) {
        for (long left = 3 * steps; left > 0; left -= x & 2) x = x * 6364136223846793005L + 1; // parse
        return x;
    }

    static long total(long x) {
        for (long left = 6 * steps; left > 0; left -= x & 2) x = x * 6364136223846793005L + 1; // total
        return x;
    }

    static long render(long x) {
        for (long left = 9 * steps; left > 0; left -= x & 2) x = x * 6364136223846793005L + 1; // render
        return x;
    }

    static long checkout(long x) {
        return total(x); // checkout
    }

    static void handle() {
        LongUnaryOperator page = x -> render(x);
        long start = CLOCK.getCurrentThreadCpuTime();
        result = parse(result);
        long parsed = CLOCK.getCurrentThreadCpuTime();
        result = checkout(result); // handle
        long totalled = CLOCK.getCurrentThreadCpuTime();
        result = page.applyAsLong(result);
        renderNs += CLOCK.getCurrentThreadCpuTime() - totalled;
        totalNs += totalled - parsed;
        parseNs += parsed - start;
    }

    static class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    static long even(LongUnaryOperator plugin) {
        return plugin.applyAsLong(result);
    }

    static long odd(LongUnaryOperator plugin) {
        return plugin.applyAsLong(result);
    }

    // Each class differs from the last only in its name, and so is likely to be given its addresses.
    static void churn() throws Exception {
        String name = String.format("Plugin%05d", ++plugins);
        String text = new String(template, StandardCharsets.ISO_8859_1).replace("Plugin00000", name);
        Class<?> loaded = new Loader().define(text.getBytes(StandardCharsets.ISO_8859_1));
        LongUnaryOperator plugin = (LongUnaryOperator) loaded.getConstructor().newInstance();
        result = plugins % 2 == 0 ? even(plugin) : odd(plugin);
    }

    static void serve(int rounds, boolean churns) throws Exception {
        for (int round = 0; round < rounds; round++) {
            handle();
            if (churns && round % 5 == 0) churn();
            if (churns && round % 5 == 0 && plugins % 3 == 0) System.gc();
            Thread.sleep(1); // sleep
        }
    }

    public static void main(String[] arguments) throws Exception {
        try (InputStream file = Server.class.getResourceAsStream("Plugin00000.class")) {
            template = file.readAllBytes();
        }
        // As in a server that has run for a while, its own methods have been compiled for good.
        for (int i = Integer.getInteger("warm", 0); i > 0; i--) handle();
        steps = 100_000;
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; ) { // read
            String[] words = line.split(" ");
            parseNs = totalNs = renderNs = 0;
            serve(Integer.parseInt(words[1]), words[0].equals("churn"));
            System.out.printf(
                "{\"%1$s.parse\": %2$d, \"%1$s.total\": %3$d, \"%1$s.render\": %4$d}%n",
                Server.class.getName(), parseNs, totalNs, renderNs);
        }
    }
}
