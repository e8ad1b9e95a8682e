// Uses a flame graph in headless Chromium, with real mouse and key events.
// Usage: node browse_flamegraph.js SCENARIO FILE.svg [SCREENSHOT.png], with a scenario from the end of this file.
const assert = require("assert");
const { spawn } = require("child_process");
const fs = require("fs");
const { pathToFileURL } = require("url");

const flags = `--headless --no-sandbox --disable-gpu --remote-debugging-pipe --user-data-dir=chromium
  --no-first-run --disable-background-networking --disable-component-update --no-proxy-server`.split(/\s+/);
const browser = spawn("chromium", [...flags, "--host-resolver-rules=MAP * ~NOTFOUND", "about:blank"], {
  stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"],
  env: { ...process.env, DBUS_SESSION_BUS_ADDRESS: "disabled:", DBUS_SYSTEM_BUS_ADDRESS: "disabled:" },
});

// The DevTools protocol: JSON messages, each ended by a NUL.
const waiting = new Map();
const events = [];
let [unread, lastId, sessionId] = ["", 0, undefined];
browser.stdio[4].setEncoding("utf8").on("data", (text) => {
  const messages = (unread + text).split("\0");
  unread = messages.pop();
  for (const message of messages.map((message) => JSON.parse(message))) {
    if (message.method) events.push(message);
    waiting.get(message.id ?? message.method)?.(message);
  }
});
const next = (key) => new Promise((resolve) => waiting.set(key, resolve));

async function send(method, params = {}) {
  browser.stdio[3].write(`${JSON.stringify({ id: ++lastId, method, params, sessionId })}\0`);
  const { result, error } = await next(lastId);
  assert.ifError(error ?? result.exceptionDetails);
  return result;
}

const inPage = async (code) =>
  (await send("Runtime.evaluate", { expression: `(${code})()`, returnByValue: true, awaitPromise: true })).result.value;

const settled = () =>
  inPage(async () => {
    while (document.documentElement.getAttribute("aria-busy") !== "false") await new Promise(requestAnimationFrame);
  });
const details = () => inPage(() => document.getElementById("details").textContent);
const frames = () =>
  inPage(() =>
    [...document.querySelectorAll(".frame")].map((frame) => ({
      name: frame.querySelector("title").textContent.replace(/ \(\d+ samples, [\d.]+%\)$/, ""),
      fill: getComputedStyle(frame.querySelector("rect")).fill,
      ...frame.querySelector("rect").getBoundingClientRect().toJSON(),
    })),
  );
const frame = async (name) => (await frames()).find((frame) => frame.name === name);
const control = (id) => inPage(`() => document.getElementById("${id}").getBoundingClientRect().toJSON()`);

async function click({ x, y, width, height }) {
  const place = { x: x + width / 2, y: y + height / 2, button: "left", clickCount: 1 };
  for (const type of ["mouseMoved", "mousePressed", "mouseReleased"]) {
    await send("Input.dispatchMouseEvent", { type, ...place });
  }
  await settled();
}

async function press(...keys) {
  for (const key of keys) {
    const windowsVirtualKeyCode = { ArrowDown: 40, Home: 36 }[key];
    await send("Input.dispatchKeyEvent", { type: "keyDown", key, windowsVirtualKeyCode });
    await settled();
  }
}

async function load(file, runsScripts) {
  const { targetId } = await send("Target.createTarget", { url: "about:blank" });
  ({ sessionId } = await send("Target.attachToTarget", { targetId, flatten: true }));
  await send("Emulation.setDeviceMetricsOverride", { width: 1400, height: 800, deviceScaleFactor: 1, mobile: false });
  for (const domain of ["Page", "Runtime", "Network"]) await send(`${domain}.enable`);
  await send("Emulation.setScriptExecutionDisabled", { value: !runsScripts });
  await Promise.all([next("Page.loadEventFired"), send("Page.navigate", { url: pathToFileURL(file).href })]);
  if (runsScripts) await settled();
}

async function namesStayText() {
  assert.equal(await inPage(() => document.querySelectorAll("parsererror").length), 0);
  assert.equal(await inPage(() => document.querySelectorAll("script").length), 1);
  assert.equal(await inPage(() => window.injected), undefined);
  for (const name of ["semi;colon", "</text><script>window.injected=1</script>", "]]>&amp;\"'\\", "new\\nline 7"]) {
    assert.ok(await frame(name), name);
  }
}

async function zooms() {
  const [all, thread] = [await frame("all"), await frame("in_thread")];
  assert.ok(all.width > 1300 && thread.width < all.width / 2);
  await click(thread);
  assert.ok(Math.abs((await frame("in_thread")).width - all.width) < 1);
  assert.equal(await frame("outermost"), undefined);
  await click(await control("reset"));
  assert.equal((await frame("in_thread")).width, thread.width);
}

async function searches(query, expected) {
  const before = await frames();
  await press("/");
  await send("Input.insertText", { text: query });
  const marked = (await frames()).filter((frame, index) => frame.fill !== before[index].fill);
  assert.deepEqual([...new Set(marked.map((frame) => frame.name))], expected);
  // Nested matches count once.
  const share = parseFloat(await inPage(() => document.getElementById("matched").textContent));
  assert.ok(Math.abs(share - (100 * marked[0].width) / before[0].width) < 0.1, `${share}%`);
  await press("Escape");
  await click(before[0]);
  assert.deepEqual(await frames(), before);
}

async function showsAllFrames() {
  const gap = async () => (await frame("semi;colon")).y - (await frame("outermost")).y;
  const before = await gap();
  await click(await control("all"));
  assert.equal(await gap(), 2 * before);
  assert.notEqual((await frame("outermost")).fill, (await frame("dispatch")).fill, "JIT and native look alike");
  await press("a");
  assert.equal(await gap(), before);
}

async function inverts() {
  const inner = await frame("innermost");
  await click(await control("invert"));
  assert.ok((await frames()).some((it) => it.name === "innermost" && it.y < inner.y && it.width <= inner.width + 0.1));
  await click(await frame("innermost"));
  assert.ok((await frame("innermost")).y < (await frame("outermost")).y);
  await press("i");
  assert.deepEqual(await frame("innermost"), inner);
}

async function choosesAThread() {
  const names = await inPage(() => [...document.getElementById("thread").options].map((option) => option.text));
  await press("t", ...Array(names.findIndex((name) => name.startsWith("worker"))).fill("ArrowDown"));
  assert.ok((await frame("in_thread")).width > 1200 && !(await frame("outermost")));
  await press("Home", "Escape");
  assert.ok(await frame("outermost"));
}

async function followsTheKeys() {
  const [all, program] = [await frame("all"), await frame("awkward_names")];
  await press("ArrowDown", "ArrowDown");
  assert.match(await details(), /awkward_names/);
  await press("ArrowLeft");
  assert.doesNotMatch(await details(), /awkward_names/);
  await press("ArrowRight", "Enter");
  assert.ok(Math.abs((await frame("awkward_names")).width - all.width) < 1);
  await press("Backspace", "ArrowDown", "ArrowUp");
  assert.equal((await frame("awkward_names")).width, program.width);
  assert.match(await details(), /100.00%: +all/);
}

const [scenario, file, screenshot] = process.argv.slice(2);
const scenarios = {
  // Of awkward_names.c.
  async controls() {
    await load(file, false);
    assert.ok(await frame("innermost"), "there is no picture without scripts");
    await load(file, true);
    await namesStayText();
    await zooms();
    await searches("[2J", ["\\u{1b}[2Jescape\\u{7}"]);
    await searches("^(inn|out)ermost", ["outermost", "innermost"]);
    await showsAllFrames();
    await inverts();
    await choosesAThread();
    await followsTheKeys();
  },
  // Of shares.c, with and without SLOWER.
  async comparison() {
    await load(file, false);
    const still = await frame("encode");
    await load(file, true);
    const [encode, parse] = [await frame("encode"), await frame("parse")];
    assert.ok(encode.fill === still.fill && encode.fill !== parse.fill);
    await click(await control("before"));
    assert.ok((await frame("encode")).width < 0.85 * encode.width);
  },
  // Of a program that mostly sleeps in call_backend.
  async waiting() {
    await load(file, true);
    const both = await frame("call_backend");
    await inPage(() => document.getElementById("state").focus());
    await press("ArrowDown");
    assert.ok(((await frame("call_backend"))?.width ?? 0) < both.width / 2);
    await press("ArrowDown");
    assert.ok((await frame("call_backend")).width > both.width);
  },
  // Of any profile. Prints the milliseconds until it is drawn, and that inverting it takes.
  async timing() {
    await load(file, true);
    const drawn = await inPage(() => performance.now());
    await press("i");
    const inverted = await inPage(() => performance.now());
    await press("i");
    console.log(Math.round(drawn), Math.round(inverted - drawn));
  },
};

async function main() {
  await scenarios[scenario]();
  if (screenshot) fs.writeFileSync(screenshot, (await send("Page.captureScreenshot")).data, "base64");
  assert.deepEqual(events.filter((event) => event.method === "Runtime.exceptionThrown"), []);
  const requests = events.filter((event) => event.method === "Network.requestWillBeSent");
  assert.ok(requests.every(({ params }) => params.request.url === pathToFileURL(file).href), "it is not self-contained");
  console.log("passed");
}

// Chromium ends when its pipe closes.
main().finally(() => browser.stdio[3].end());
