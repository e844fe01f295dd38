//! As leaky.c, with vectors. Its one command is "rounds N".
use std::io::BufRead;
use std::time::Duration;

const BLOCK_BYTES: usize = 65536;

#[inline(never)]
fn harmless() {
    let block = vec![1u8; BLOCK_BYTES];
    unsafe { std::ptr::read_volatile(block.as_ptr()) };
}

/// The vector grows twice, so that it is moved too.
#[inline(never)]
fn leak() {
    let mut block = Vec::new();
    for size_bytes in [BLOCK_BYTES / 2, BLOCK_BYTES] {
        block.resize(size_bytes, 1u8);
        unsafe { std::ptr::read_volatile(block.as_ptr()) };
    }
    std::mem::forget(block);
}

#[inline(never)]
fn serve_rounds(count: usize) -> usize {
    for _ in 0..count {
        for i in 1..=100 {
            harmless();
            if i % 10 == 0 {
                std::thread::sleep(Duration::from_micros(6400));
            }
        }
        leak();
    }
    count * BLOCK_BYTES
}

fn main() {
    let input = std::io::stdin();
    println!("ready");
    for line in input.lock().lines() {
        let count = line.unwrap().trim_start_matches("rounds ").parse().unwrap();
        println!("{}", serve_rounds(count));
    }
}
