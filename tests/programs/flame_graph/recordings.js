// These scenarios use the graphs of real programs, which the caller has recorded.
const assert = require("assert").strict;
const fs = require("fs");
const { pathToFileURL } = require("url");

const AWKWARD = "awkward.data.svg";

async function theStillPictureWorksAsAnImage(graph) {
  await graph.openStill(AWKWARD);
  await graph.frame("innermost");
  fs.writeFileSync("image.html", `<img src="${AWKWARD}">`);
  await graph.page.goto(pathToFileURL("image.html").href);
  assert.equal(await graph.page.evaluate(() => document.images[0].naturalWidth), 1200);
}

async function namesStayText(graph) {
  const requests = [];
  const note = (request) => requests.push(request.url());
  graph.page.on("request", note);
  await graph.open(AWKWARD);
  for (const name of ["semi;colon", "]]>&amp;\"'\\", "new\\nline 7", "</text><script>window.injected=1</script>"]) {
    await graph.zoom(name);
    await graph.search(name);
    await graph.reload();
    assert.equal(await graph.text("caption"), name);
    assert.match(await graph.text("matched"), /in 1 frame$/);
    await graph.press("Escape");
  }
  assert.equal(await graph.page.evaluate(() => document.querySelectorAll("script, parsererror").length), 1);
  assert.equal(await graph.page.evaluate(() => window.injected), undefined);
  graph.page.off("request", note);
  const isOwn = (url) => url === "about:blank" || url.startsWith(pathToFileURL(AWKWARD).href);
  assert.deepEqual(requests.filter((url) => !isOwn(url)), [], "the file is not self-contained");
}

async function aClickZooms(graph) {
  await graph.open(AWKWARD);
  const all = await graph.frame("all");
  const thread = await graph.frame("in_thread");
  assert.ok(all.width > 1200 && thread.width < all.width / 2);
  await graph.click(thread);
  assert.ok(Math.abs((await graph.frame("in_thread")).width - all.width) < 1);
  assert.ok(!(await graph.names()).includes("outermost"));
  await graph.use("reset");
  assert.equal((await graph.frame("in_thread")).width, thread.width);
}

async function aSearchMarksFrames(graph) {
  await graph.open(AWKWARD);
  const before = await graph.frames();
  const results = { "[2J": ["\\u{1b}[2Jescape\\u{7}"], "^(inn|out)ermost": ["outermost", "innermost"] };
  for (const [query, expected] of Object.entries(results)) {
    await graph.search(query);
    const marked = (await graph.frames()).filter((frame, index) => frame.fill !== before[index].fill);
    assert.deepEqual([...new Set(marked.map((frame) => frame.name))], expected);
    // Nested matches count once.
    const share = parseFloat(await graph.text("matched"));
    assert.ok(Math.abs(share - (100 * marked[0].width) / before[0].width) < 0.1, `${share}%`);
    await graph.press("Escape");
    assert.deepEqual((await graph.frames()).map(({ fill }) => fill), before.map(({ fill }) => fill));
  }
}

async function allFramesAreShown(graph) {
  await graph.open(AWKWARD);
  const gap = async () => Math.round((await graph.frame("semi;colon")).y - (await graph.frame("outermost")).y);
  const before = await gap();
  await graph.use("all");
  assert.equal(await gap(), 2 * before);
  assert.notEqual((await graph.frame("outermost")).fill, (await graph.frame("dispatch")).fill, "JIT and native look alike");
  await graph.press("a");
  assert.equal(await gap(), before);
}

async function invertingPutsLeavesFirst(graph) {
  await graph.open(AWKWARD);
  const upright = await graph.frame("innermost");
  await graph.use("invert");
  const inverted = await graph.frame("innermost");
  assert.ok(inverted.y < upright.y && inverted.y < (await graph.frame("outermost")).y);
  await graph.press("i");
  assert.deepEqual(await graph.frame("innermost"), upright);
}

async function aThreadCanBeChosen(graph) {
  await graph.open(AWKWARD);
  await graph.choose("thread", "worker");
  assert.ok((await graph.frame("in_thread")).width > 1100 && !(await graph.names()).includes("outermost"));
  await graph.press("Home", "Escape");
  await graph.frame("outermost");
}

async function theArrowsChooseAFrame(graph) {
  await graph.open(AWKWARD);
  await graph.press("ArrowDown", "ArrowDown");
  assert.equal(await graph.text("caption"), "awkward_names");
  await graph.press("ArrowLeft");
  assert.notEqual(await graph.text("caption"), "awkward_names");
  await graph.press("ArrowRight", "Enter");
  assert.equal(await graph.zoomed(), "awkward_names");
  await graph.press("Backspace", "ArrowDown", "ArrowUp");
  assert.equal(await graph.zoomed(), "all");
  assert.match(await graph.text("figures"), /100.00% of the time/);
}

async function foldingBringsDjangosViewUp(graph) {
  await graph.open("django.data.svg");
  const rowsAbove = async (name) => ((await graph.frame(name)).y - (await graph.frame("all")).y) / 18;
  assert.ok((await rowsAbove("users")) > 10);
  await graph.press("f");
  assert.ok((await rowsAbove("users")) < 6);
}

async function aSleepIsBlocked(graph) {
  await graph.open("wall.data.svg");
  const inAllStates = await graph.frame("call_backend");
  await graph.choose("state", "Only blocked");
  assert.ok((await graph.frame("call_backend")).width > inAllStates.width);
  assert.match(await graph.figuresOf("call_backend"), /^\d+\.\d+ s blocked/);
  await graph.choose("state", "Only running");
  const running = (await graph.frames()).find((frame) => frame.name === "call_backend");
  assert.ok((running?.width ?? 0) < inAllStates.width / 2);
}

module.exports = {
  theStillPictureWorksAsAnImage,
  namesStayText,
  aClickZooms,
  aSearchMarksFrames,
  allFramesAreShown,
  invertingPutsLeavesFirst,
  aThreadCanBeChosen,
  theArrowsChooseAFrame,
  foldingBringsDjangosViewUp,
  aSleepIsBlocked,
};
