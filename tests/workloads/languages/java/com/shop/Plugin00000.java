package com.shop;

import java.util.function.LongUnaryOperator;

/** Server loads it under other numbers, and drops it. */
public class Plugin00000 implements LongUnaryOperator {
    public long applyAsLong(long x) {
        for (long left = 300_000; left > 0; left -= x & 2) x = x * 6364136223846793005L + 1;
        return x;
    }
}
