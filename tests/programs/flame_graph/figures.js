// These scenarios read the figures of waiting time and of comparisons.
const assert = require("assert").strict;
const fs = require("fs");
const { graphOf, jitperf, own, writeProfile } = require("./profiles.js");

const WAITS = [
  { frames: own("main", "busy_loop"), milliseconds: 1000 },
  { frames: own("main", "busy_loop"), milliseconds: 2000, state: "preempted" },
  { frames: own("main", "short_sleep"), milliseconds: 1000, state: "blocked" },
  { frames: ["[task]", ...own("fetch")], milliseconds: 7000, state: "awaiting" },
  { frames: [...own("main", "hog"), "[GIL]"], milliseconds: 1500, state: "holding" },
];

// Checks that the still picture says what the scripts say, and leaves the graph open.
async function openBothWays(graph, file) {
  const read = async () => (await graph.frames()).map((it) => [it.name, it.figures, it.fill, Boolean(it.bar)]).sort();
  await graph.openStill(file);
  const still = await read();
  await graph.open(file);
  assert.deepEqual(await read(), still);
}

async function preemptionIsNotBlocking(graph) {
  await openBothWays(graph, graphOf("waits", WAITS));
  const loop = await graph.frame("busy_loop");
  const sleep = await graph.frame("short_sleep");
  assert.equal(loop.figures, "3.000 s, 75.00%");
  assert.match(await graph.figuresOf("busy_loop"), /^3.000 s \(1.000 s running, 2.000 s preempted\) · 75.00% of the time/);
  assert.ok(!loop.bar && Math.abs(sleep.bar.width - sleep.width) < 2);
  assert.ok(sleep.bar.bottom < sleep.y + sleep.height / 4, "the bar is in the way of the name");

  await graph.search("sleep");
  assert.equal(await graph.text("matched"), "25.00% of the time, in 1 frame");
  await graph.press("Escape");
  await graph.choose("state", "Only blocked");
  await graph.reload();
  assert.deepEqual(await graph.names(), ["all", "main", "short_sleep"]);
}

async function awaitingAndHoldingAreNamed(graph) {
  await openBothWays(graph, graphOf("awaiting", WAITS, "--state", "awaiting"));
  assert.match(await graph.figuresOf("fetch"), /^7.000 s awaiting · 100.00%/);
  assert.equal((await graph.frame("fetch")).bar, undefined);
  assert.equal((await graph.placeOf("state")).width, 0);
  await openBothWays(graph, graphOf("holding", WAITS, "--state", "holding"));
  assert.match(await graph.figuresOf("hog"), /^1.500 s that others waited for its lock/);
}

function writeRun(file, times, options) {
  const stacks = Object.entries(times).map(([name, milliseconds]) => ({ frames: own("main", name), milliseconds }));
  writeProfile(file, stacks, options);
}

// Compares each row of the table with its frame, and gives the table.
async function expectAgreement(graph, ...words) {
  const table = jitperf("diff", ...words, "--sort", "total");
  jitperf("diff", ...words, "-o", "diff.svg");
  await openBothWays(graph, "diff.svg");
  const frames = await graph.frames();
  await graph.use("before");
  await graph.reload();
  frames.push(...(await graph.frames()));

  const [heading, rows] = table.trim().split(/\n\n.*\n/);
  assert.equal(await graph.text("remark"), heading.split("\n")[1] ?? "");
  for (const row of rows.split("\n")) {
    const [before, after, ratio, verdict, name] = row.trim().split(/ {2,}/);
    const frame = frames.find((frame) => frame.name === name);
    assert.equal(frame.figures, `${before} before, ${after} after (${ratio}), ${verdict}`);
    const colour = frame.classes[1].replace(/\d$/, "");
    assert.equal(colour, ["slower", "faster"].includes(verdict) ? verdict : "same", row);
  }
  return table;
}

async function aComparisonAgreesWithItsTable(graph) {
  // The ratio of `half` is exactly 1.125, which Rust and JavaScript round differently.
  writeRun("a.pb.gz", { doubled: 800, same: 2000, steady: 1500, half: 80, quick: 600, gone: 100 });
  writeRun("b.pb.gz", { doubled: 1600, same: 2010, steady: 1490, half: 90, quick: 200, fresh: 100 });
  await expectAgreement(graph, "a.pb.gz", "b.pb.gz");
  assert.match(await graph.figuresOf("doubled"), /^0.800 s before, 1.600 s after \(2.00x\), slower/);

  writeRun("a.pb.gz", { first: 1000, second: 800, third: 600, worse: 300 });
  writeRun("b.pb.gz", { first: 2000, second: 1600, third: 1200, worse: 1500 });
  assert.match(await expectAgreement(graph, "a.pb.gz", "b.pb.gz"), / alike /);
  assert.match(await expectAgreement(graph, "a.pb.gz", "b.pb.gz", "--scale"), /divided by 2/);

  for (const folder of ["short", "long"]) fs.mkdirSync(folder, { recursive: true });
  writeRun("short/period.pb.gz", { same: 2000, steady: 1000, doubled: 500 }, { seconds: 10 });
  writeRun("long/period.pb.gz", { same: 6000, steady: 3000, doubled: 3000 }, { seconds: 30 });
  await expectAgreement(graph, "short", "long");
  assert.match(await graph.figuresOf("doubled"), /^50.0 ms\/s before, 100.0 ms\/s after \(2.00x\), slower/);
}

module.exports = { preemptionIsNotBlocking, awaitingAndHoldingAreNamed, aComparisonAgreesWithItsTable };
