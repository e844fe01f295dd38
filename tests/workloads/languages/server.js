// The server that tests/e2e/languages.py describes, and what test_language_v8.py asks of it besides.
"use strict";
const fs = require("fs");
const v8 = require("v8");
const vm = require("vm");
const zlib = require("zlib");
const threads = require("worker_threads");

const never = new Int32Array(new SharedArrayBuffer(4));
const schedstat = fs.openSync("/proc/thread-self/schedstat");
const buffer = Buffer.alloc(256);
let steps = 20000;
let sink = 0;

// Asking for the process's time makes the kernel bring the thread's up to date.
function threadNs() {
    process.cpuUsage();
    return parseInt(buffer.latin1Slice(0, fs.readSync(schedstat, buffer, 0, 64, 0)));
}

function spin(count) {
    let x = sink;
    for (let i = 0; i < count; i++) x = (Math.imul(x, 31) + i) | 0; // in spin
    return (sink = x);
}

function parse() {
    return spin(steps) + 1; // in parse
}

class Cart {
    total() {
        const unused = /[}{]/;
        return spin(2 * steps) + unused.lastIndex; // in Cart.total
    }
}

const render = () => spin(steps >> 1) + 1;

function readRequest(spent) {
    const start = threadNs();
    parse(); // in readRequest
    spent.parse += threadNs() - start;
}

function checkOut(spent) {
    const start = threadNs();
    new Cart().total(); // in checkOut
    spent["Cart.total"] += threadNs() - start;
}

function respond(spent) {
    const start = threadNs();
    render();
    spent.render += threadNs() - start;
}

// Each function is named after its file, and is called only by the one with the same number.
let made = 0;
function makeAndDiscard(round, tools) {
    const n = made++;
    const source = `(function outer${n}() {
        const inner${n} = function () { let x = 0; for (let i = 0; i < 30000; i++) x ^= i; return x; };
        return inner${n}() + 1;
    })`;
    vm.runInThisContext(source, {filename: `made${n}.js`})();
    if (round % 10 === 0) tools.collect();
    if (round % 60 === 30) [spin, parse, render, checkOut].forEach(tools.deoptimize);
}

function serve(rounds, tools) {
    const spent = {"parse": 0, "Cart.total": 0, "render": 0};
    for (let round = 0; round < rounds; round++) {
        const before = spent.parse;
        readRequest(spent);
        checkOut(spent);
        respond(spent);
        steps = Math.min(steps * (spent.parse - before < 1e6 ? 1.25 : 0.8), 4e6) | 0;
        if (tools) makeAndDiscard(round, tools);
        Atomics.wait(never, 0, 0, 1); // in serve
    }
    return spent;
}

function churn(rounds) {
    v8.setFlagsFromString("--expose-gc");
    v8.setFlagsFromString("--allow-natives-syntax");
    return serve(rounds, {
        collect: vm.runInNewContext("gc"),
        deoptimize: new Function("f", "%DeoptimizeFunction(f)"),
    });
}

function repeat(ms, work) {
    const end = threadNs() + ms * 1e6;
    while (threadNs() < end) work();
}

// Little but prologues and epilogues, or else all inlined.
function leaf(x) {
    return Math.imul(x, x) ^ Math.imul(x, 7) ^ (x / 3); // in leaf
}
function otherLeaf(x) {
    return Math.imul(x, 5) ^ (x / 7);
}
function middle(x) {
    return leaf(x) + 1; // in middle
}
function otherMiddle(x) {
    return otherLeaf(x) + 1;
}
function calls() {
    for (let i = 0; i < 20000; i++) {
        sink = middle(sink + i) | 0; // in calls
        sink = otherMiddle(sink + i) | 0;
    }
}

// The first is too large to inline, and the second is always inlined.
const large = new Function("x", "x = Math.imul(x, x) ^ (x / 3);".repeat(60) + "return x;");
function wrapper(x) {
    return large(x) + 1; // in wrapper
}
function nested() {
    for (let i = 0; i < 1000; i++) sink = wrapper(sink + i) | 0;
}

function descend(depth) {
    return depth ? descend(depth - 1) + 1 : spin(1e6);
}

function Legacy() {}
Legacy.prototype.assigned = function () {
    spin(1e5);
};
class Größe {
    get 合計() {
        return spin(1e5);
    }
}
const COMPUTED = Symbol();
class Keyed {
    [COMPUTED]() { spin(1e5); } // in computed
}
const HOSTILE = "a;b\n\x1b[31m<i>\ud800";
const hostile = {"a;b\n\x1b[31m<i>\ud800"() { spin(1e5); }};
function* produce() {
    yield spin(1e5);
}
async function awaiting() {
    await null;
    spin(1e5);
}
function compare(a, b) {
    return (spin(100) & 0) + a - b;
}
function revive(key, value) {
    spin(1e5);
    return value;
}
const noise = require("crypto").randomBytes(8000);
function compress() {
    zlib.deflateSync(noise);
}
function features() {
    new Legacy().assigned();
    sink = new Größe().合計;
    hostile[HOSTILE]();
    new Keyed()[COMPUTED]();
    produce().next();
    [1].forEach(() => spin(1e5)); // in anonymous
    Array.from(noise.subarray(0, 200)).sort(compare);
    JSON.parse("1", revive);
    compress();
}

function inWorker() {
    spin(1e5);
}

const commands = {
    serve,
    churn,
    calls(ms) { repeat(ms, calls); },
    nested(ms) { repeat(ms, nested); },
    deep(depth) { repeat(100, function deepest() { descend(depth); }); },
    async features(rounds) {
        for (let i = 0; i < rounds; i++) {
            features();
            await awaiting();
        }
    },
    worker(ms) {
        const worker = new threads.Worker(__filename, {workerData: ms});
        return new Promise(resolve => worker.on("exit", resolve));
    },
};

function nextLine() {
    return buffer.latin1Slice(0, fs.readSync(0, buffer)); // in nextLine
}

function execute(line) {
    const [command, number] = line.split(" ");
    return commands[command](Number(number));
}

async function main() {
    await null;
    fs.writeSync(1, "ready\n");
    for (let line; (line = nextLine());)
        fs.writeSync(1, JSON.stringify((await execute(line)) ?? null) + "\n");
}

if (threads.isMainThread) main();
else repeat(threads.workerData, inWorker);
