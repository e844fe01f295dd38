import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.math.BigInteger;
import java.net.InetSocketAddress;
import java.util.Arrays;
import java.util.LinkedList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Executors;

/** A small HTTP service, with a path for each way in which it can go wrong. */
public class Shop {
    static final int[] PRICES = new Random(1).ints(30_000).toArray();
    static final Object STOCK = new Object();
    static final List<int[]> SESSIONS = new LinkedList<>();

    static int readStock() {
        synchronized (STOCK) {
            return PRICES.length;
        }
    }

    static void recountStock() {
        synchronized (STOCK) {
            try {
                Thread.sleep(2000);
            } catch (InterruptedException interruption) {
                Thread.currentThread().interrupt();
            }
        }
    }

    static long rankOffers() {
        int[] prices = Arrays.copyOf(PRICES, readStock());
        Arrays.sort(prices);
        return prices[0];
    }

    static long scoreMatches() {
        long score = 0;
        for (int round = 1; round <= 30; round++) {
            for (int price : PRICES) {
                score = score * 31 + price % (round + 6);
            }
        }
        return score;
    }

    static long signReceipt() {
        BigInteger modulus = BigInteger.ONE.shiftLeft(3072).subtract(BigInteger.valueOf(47));
        return modulus.shiftRight(1).modPow(modulus.shiftRight(2), modulus).longValue();
    }

    static void openSessions() {
        for (int i = 0; i < 5_000_000; i++) {
            SESSIONS.add(new int[] {i});
        }
        System.gc();
    }

    static void closeSessions() {
        SESSIONS.clear();
        System.gc();
    }

    static void handle(HttpExchange exchange) throws IOException {
        long answer = 0;
        switch (exchange.getRequestURI().getPath()) {
            case "/cart" -> answer = rankOffers();
            case "/cached" -> answer = 1;
            case "/search" -> answer = scoreMatches();
            case "/receipt" -> answer = signReceipt();
            case "/recount" -> recountStock();
            case "/open-sessions" -> openSessions();
            case "/close-sessions" -> closeSessions();
            case "/tidy" -> System.gc();
            default -> throw new IOException("no such path");
        }
        byte[] body = Long.toString(answer).getBytes();
        exchange.sendResponseHeaders(200, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        int port = Integer.parseInt(arguments[0]);
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 0);
        server.createContext("/", Shop::handle);
        server.setExecutor(Executors.newFixedThreadPool(6));
        server.start();
    }
}
