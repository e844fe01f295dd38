// A small HTTP service, with a path for each way in which it can go wrong.
'use strict';

const fs = require('fs');
const http = require('http');

const items = Array.from({ length: 6000 }, (_, i) => ({ id: i, price: (i * 7919) % 1009 }));

function rankOffers() {
  return items.slice().sort((a, b) => a.price - b.price)[0].id;
}

function exportLedger() {
  let sum = 0;
  for (const end = Date.now() + 600; Date.now() < end; ) {
    for (const item of items) sum += JSON.stringify(item).length;
  }
  return sum;
}

const paths = {
  '/cart': rankOffers,
  '/cached': () => 0,
  '/export': exportLedger,
  '/abort': () => process.abort(),
};

if (fs.existsSync('broken')) process.abort();

http
  .createServer((request, response) => response.end(String(paths[request.url]())))
  .listen(Number(process.argv[2]), '127.0.0.1');
