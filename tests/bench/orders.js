// Builds, sorts, encodes and searches orders until it is killed.
function step(number) {
  const orders = Array.from({ length: 2000 }, (_, id) => ({ id, price: (id * 7919 + number) % 10007 }));
  const text = JSON.stringify(orders.sort((a, b) => a.price - b.price));
  const dearest = Math.max(...text.match(/\d+/g).map(Number));
  return JSON.parse(text).filter((order) => order.price < dearest).length;
}

for (let number = 0; ; number++) step(number);
