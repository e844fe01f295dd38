//! Builds, sorts, formats and indexes orders in two threads until it is killed.
use std::collections::{BTreeMap, HashMap};

fn step(number: u64) -> usize {
    let mut orders: Vec<_> = (0..2000).map(|id| ((id * 7919 + number) % 10007, id)).collect();
    orders.sort();
    let by_name: BTreeMap<_, _> = orders.iter().map(|order| (format!("{order:?}"), order)).collect();
    let by_price: HashMap<_, _> = by_name.iter().map(|(name, order)| (order.0, name)).collect();
    by_price.len()
}

fn work() {
    for number in 0.. {
        println!("{}", step(number));
    }
}

fn main() {
    std::thread::spawn(work);
    work();
}
