// These scenarios find their way through a graph: its address, its search, its zoom and its switches.
const assert = require("assert").strict;
const { COLLECTOR, COMPILER, graphOf, library, own } = require("./profiles.js");

const LONG_NAME = `render${"WithAVeryLongName".repeat(25)}`;
const STEPS = own(...Array.from({ length: 120 }, (_, index) => `step${index}`));
// These add up to ten seconds.
const STACKS = [
  { frames: [...own("main", "load"), COMPILER], milliseconds: 4300 },
  { frames: [COMPILER], milliseconds: 2000, thread: "helper" },
  { frames: [...own("main", "load"), COLLECTOR], milliseconds: 700 },
  { frames: own("main", "load", "parse", "scan"), milliseconds: 600 },
  { frames: own("main", "check", "parse", "scan"), milliseconds: 300 },
  { frames: own("main", "check", "parse", "scan"), milliseconds: 200, thread: "worker" },
  { frames: [...own("main"), ...library("route", "next", "call"), ...own("handle")], milliseconds: 400 },
  { frames: [...own("main"), ...library("route", "guard"), ...own("handle")], milliseconds: 200 },
  { frames: [...own("main"), "[task]", ...own("job"), "[GIL]"], milliseconds: 300 },
  { frames: own("main", LONG_NAME), milliseconds: 500 },
  { frames: [...own("main"), ...STEPS, ...own("needle")], milliseconds: 499 },
  { frames: own("main", "check", "tiny", "needle"), milliseconds: 1 },
];
const SHOP = graphOf("shop", STACKS);

async function theAddressKeepsTheView(graph) {
  await graph.open(SHOP);
  const steps = [
    () => graph.zoom("check"),
    () => graph.choose("thread", "main").then(() => graph.press("Enter")),
    () => graph.search("pars").then(() => graph.press("ArrowDown")),
    () => graph.use("fold"),
    () => graph.use("hide"),
    () => graph.use("all"),
    () => graph.use("invert"),
  ];
  const states = [await graph.state()];
  for (const step of steps) {
    await step();
    assert.notDeepEqual(await graph.state(), states.at(-1));
    states.push(await graph.state());
    assert.match(await graph.zoomed(), /check/);
  }
  await graph.reload();
  assert.deepEqual(await graph.state(), states.at(-1));
  for (const state of states.slice(0, -1).reverse()) {
    await graph.travel(-1);
    assert.deepEqual(await graph.state(), state);
  }
  await graph.travel(1);
  assert.deepEqual(await graph.state(), states[1]);
  await graph.travel(2);
  await graph.open(SHOP, { fragment: await graph.fragment() });
  assert.deepEqual(await graph.state(), states[3]);
}

async function aBadAddressGivesTheWholeGraph(graph) {
  await graph.open(SHOP);
  const whole = await graph.state();
  await graph.zoom("check");
  await graph.press("g");
  const good = await graph.fragment();
  const bad = [
    good.slice(0, -3),
    good.replace("zoom=", "zoom=99999."),
    good.replace("hide=1", "hide=%"),
    good.replace("hide=1", "thread=77"),
    good.replace("hide=1", "before=1"),
    good.replace("hide=1", "constructor=1"),
    good.replace(/zoom=[\d.]+/, "invert=1&callers=1&zoom=99999"),
    "#section-2",
  ];
  for (const fragment of bad) {
    await graph.open(SHOP, { fragment });
    assert.deepEqual(await graph.state(), whole, fragment);
  }
  // This graph has the same labels under the same numbers.
  await graph.open(graphOf("other", [...STACKS, STACKS[0]]), { fragment: good });
  assert.equal(await graph.zoomed(), "all");
}

async function aSearchTakesNamesAsTheyAreShown(graph) {
  await graph.open(SHOP);
  const results = {
    "[compilation]": "63.00% of the time, in 2 frames",
    "[jitperf]": "No match",
    "^(parse|scan)$": "11.00% of the time, in 4 frames",
    "handle  (shop/app.js:7)": "6.00% of the time, in 2 frames",
    "web/index.js": "6.00% of the time, in 4 frames",
    "(": "No match",
  };
  for (const [query, result] of Object.entries(results)) {
    await graph.search(query);
    assert.equal(await graph.text("matched"), result, query);
    await graph.press("Escape");
  }
}

async function aSearchLeadsToEachMatch(graph) {
  await graph.open(SHOP);
  await graph.search("needle");
  assert.ok((await graph.frame("needle")).isInView, "the page has not scrolled to the match");
  const expectMatch = async (position, figures) => {
    const match = await graph.selected();
    assert.ok(match.name === "needle" && match.isInView && match.width >= 39, JSON.stringify(match));
    assert.equal(match.figures, figures);
    assert.equal(await graph.text("matched"), `5.00% of the time, frame ${position} of 2`);
  };
  await graph.press("Enter");
  await expectMatch(1, "499 samples, 4.99%");
  await graph.press("Enter");
  await expectMatch(2, "1 samples, 0.01%");
  await graph.use("previous");
  await expectMatch(1, "499 samples, 4.99%");
  await graph.press("i", "Escape");
  await graph.search("step0");
  await graph.press("ArrowDown", "n");
  assert.ok((await graph.selected()).isInView, "the match in the inverted graph is not shown");
}

async function aLongNameCanBeReadAndSelected(graph) {
  for (const width of [640, 1280]) {
    await graph.open(SHOP, { width });
    await graph.zoom(LONG_NAME);
    const overflowing = await graph.page.evaluate(() => {
      const isOutside = ({ left, right, bottom }) => left < 0 || right > innerWidth || bottom > innerHeight + 1;
      const isCut = (element) => element.matches("div") && element.scrollWidth > element.clientWidth;
      const elements = [...document.querySelectorAll("#panels *")];
      return elements.filter((it) => isOutside(it.getBoundingClientRect()) || isCut(it)).map((it) => it.outerHTML);
    });
    assert.deepEqual(overflowing, []);
    assert.ok((await graph.frame("all")).isInView, "the controls cover the root");

    // On its way to the name, the mouse passes over another frame.
    await graph.pointAt(await graph.frame("main"));
    await graph.pointAt(await graph.placeOf("details"));
    const { left, top, right, bottom } = await graph.placeOf("caption");
    const { mouse } = graph.page;
    await mouse.move(Math.round(left) + 1, Math.round(top) + 5);
    await mouse.down();
    await mouse.move(Math.round(right) - 2, Math.round(bottom) - 5, { steps: 3 });
    await mouse.up();
    await graph.pointAt(await graph.placeOf("figures"));
    assert.equal(await graph.page.evaluate(() => getSelection().toString()), `${LONG_NAME}  (shop/app.js:7)`);
  }
}

async function invertingAZoomShowsItsCallers(graph) {
  await graph.open(SHOP);
  // This function has no time of its own, and this is the narrower of its two frames.
  await graph.zoom("check");
  await graph.zoom("parse");
  const upright = await graph.state();
  await graph.use("invert");
  const rows = (await graph.frames()).map(({ name, figures }) => `${name}: ${figures}`);
  const expected = ["parse: 1100 samples, 11.00%", "load: 600 samples, 6.00%", "check: 500 samples, 5.00%"];
  assert.deepEqual(rows.slice(1, 4), expected);
  await graph.press("i");
  assert.deepEqual(await graph.state(), upright);

  await graph.press("i");
  await graph.zoom("load");
  await graph.press("i");
  assert.equal(await graph.zoomed(), "parse");
  assert.equal((await graph.frame("parse")).figures, "600 samples, 6.00%");

  await graph.press("i");
  await graph.use("reset");
  const [, first] = await graph.frames();
  assert.deepEqual([first.name, first.figures], ["[compilation]", "6300 samples, 63.00%"]);
}

async function resettingScrollsToTheRoot(graph) {
  await graph.open(SHOP);
  await graph.scrollTo(900);
  await graph.zoom("step60");
  await graph.reload();
  assert.ok((await graph.frame("step60")).isInView, "the zoom is out of view after a reload");
  await graph.use("reset");
  assert.ok((await graph.frame("all")).isInView);
  assert.equal(await graph.zoomed(), "all");
}

async function theKeysWorkAfterAMenu(graph) {
  await graph.open(SHOP);
  await graph.choose("thread", "worker");
  await graph.press("i");
  assert.deepEqual(await graph.names(), ["all", "scan", "parse", "check", "main"]);
  await graph.press("t", "Enter", "ArrowDown", "ArrowDown", "Enter");
  assert.equal(await graph.zoomed(), "scan");
}

async function collectionAndCompilationCanBeHidden(graph) {
  await graph.open(SHOP);
  await graph.use("hide");
  assert.deepEqual((await graph.names()).filter((name) => name.startsWith("[")), ["[task]", "[GIL]"]);
  assert.equal((await graph.frame("job")).figures, "300 samples, 10.00%");
  await graph.press("a");
  assert.equal((await graph.frame("all")).figures, "3000 samples, 100.00%");
}

async function librariesCanBeFolded(graph) {
  await graph.open(SHOP);
  await graph.use("fold");
  await graph.zoom("route");
  assert.deepEqual(await graph.names(), ["main", "all", "route", "handle"]);
  assert.equal((await graph.frame("handle")).figures, "600 samples, 6.00%");
  await graph.zoom("handle");
  await graph.press("f");
  assert.deepEqual(await graph.names(), ["call", "next", "route", "main", "all", "handle"]);
}

module.exports = {
  theAddressKeepsTheView,
  aBadAddressGivesTheWholeGraph,
  aSearchTakesNamesAsTheyAreShown,
  aSearchLeadsToEachMatch,
  aLongNameCanBeReadAndSelected,
  invertingAZoomShowsItsCallers,
  resettingScrollsToTheRoot,
  theKeysWorkAfterAMenu,
  collectionAndCompilationCanBeHidden,
  librariesCanBeFolded,
};
