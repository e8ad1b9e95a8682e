// Writes profiles whose times are known exactly, and has jitperf draw them. JITPERF names the command.
const { execFileSync } = require("child_process");
const fs = require("fs");
const { gzipSync } = require("zlib");

function varint(value) {
  const bytes = [];
  let rest = BigInt(value);
  for (; rest >= 128n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

const number = (field, value) => Buffer.concat([varint(field << 3), varint(value)]);

function message(field, ...parts) {
  const content = Buffer.concat(parts);
  return Buffer.concat([varint((field << 3) | 2), varint(content.length), content]);
}

// Gives a value's index in a list, to which the value is added if it is new.
function indexIn(list, value) {
  if (!list.includes(value)) list.push(value);
  return list.indexOf(value);
}

// Writes a pprof file of Node, with one sample for each millisecond. A stack has `frames` from the root on, `milliseconds`,
// and perhaps a `thread` and a `state`.
function writeProfile(file, stacks, { seconds = 10 } = {}) {
  const strings = [""];
  const functions = [];
  const threads = [];
  const text = (field, value) => number(field, indexIn(strings, value));
  const parts = [
    message(1, text(1, "samples"), text(2, "count")),
    message(1, text(1, "cpu"), text(2, "nanoseconds")),
    message(3, number(1, 1), text(5, "[jit]")),
    message(3, number(1, 2), text(5, "/usr/bin/node")),
    number(9, 1.7e18),
    number(10, seconds * 1e9),
  ];
  for (const { frames, milliseconds, thread = "main", state = "running" } of stacks) {
    const locations = frames.map((frame) => number(1, indexIn(functions, frame) + 1)).reverse();
    const labels = [
      message(3, text(1, "process"), text(2, "node")),
      message(3, text(1, "thread"), text(2, thread)),
      message(3, text(1, "state"), text(2, state)),
      message(3, text(1, "pid"), number(3, 100)),
      message(3, text(1, "tid"), number(3, 100 + indexIn(threads, thread))),
    ];
    parts.push(message(2, ...locations, number(2, milliseconds), number(2, milliseconds * 1e6), ...labels));
  }
  for (const [index, name] of functions.entries()) {
    const mapping = name.startsWith("v8::") ? 2 : 1;
    parts.push(message(4, number(1, index + 1), number(2, mapping), message(4, number(1, index + 1))));
    parts.push(message(5, number(1, index + 1), text(2, name)));
  }
  for (const string of strings) parts.push(message(6, Buffer.from(string)));
  fs.writeFileSync(file, gzipSync(Buffer.concat(parts)));
}

const jitperf = (...words) => execFileSync(process.env.JITPERF, words, { encoding: "utf8", stdio: "pipe" });

// Gives the name of the file that has the graph of some stacks.
function graphOf(name, stacks, ...options) {
  writeProfile(`${name}.pb.gz`, stacks);
  jitperf("report", "-i", `${name}.pb.gz`, "-o", `${name}.svg`, ...options);
  return `${name}.svg`;
}

const own = (...names) => names.map((name) => `JS:*${name} /shop/app.js:7:1`);
const library = (...names) => names.map((name) => `JS:*${name} /shop/node_modules/web/index.js:3:1`);
const COMPILER = "v8::internal::Compiler::Compile";
const COLLECTOR = "v8::internal::Heap::CollectGarbage";

module.exports = { COLLECTOR, COMPILER, graphOf, jitperf, library, own, writeProfile };
