// Uses a flame graph of awkward_names.c in headless Chromium, with real mouse and key events.
// Usage: node browse_flamegraph.js FILE.svg [SCREENSHOT.png]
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
  (await send("Runtime.evaluate", { expression: `(${code})()`, returnByValue: true })).result.value;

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
}
const press = (key) => send("Input.dispatchKeyEvent", { type: "keyDown", key });

async function load(file) {
  const { targetId } = await send("Target.createTarget", { url: "about:blank" });
  ({ sessionId } = await send("Target.attachToTarget", { targetId, flatten: true }));
  await send("Emulation.setDeviceMetricsOverride", { width: 1400, height: 800, deviceScaleFactor: 1, mobile: false });
  for (const domain of ["Page", "Runtime", "Network"]) await send(`${domain}.enable`);
  await Promise.all([next("Page.loadEventFired"), send("Page.navigate", { url: pathToFileURL(file).href })]);
}

async function namesStayText() {
  assert.equal(await inPage(() => document.querySelectorAll("parsererror").length), 0);
  assert.equal(await inPage(() => document.querySelectorAll("script").length), 1);
  assert.equal(await inPage(() => window.injected), undefined);
  for (const name of ["semi;colon", "</text><script>window.injected=1</script>", "]]>&amp;\"'\\", "new\\nline 7"]) {
    assert.ok(await frame(name), name);
  }
  assert.notEqual((await frame("outermost")).fill, (await frame("dispatch")).fill, "JIT and native look alike");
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
  if (process.argv[3]) fs.writeFileSync(process.argv[3], (await send("Page.captureScreenshot")).data, "base64");
  await press("Escape");
  await click(before[0]);
  assert.deepEqual(await frames(), before);
}

async function foldsTheInterpreter() {
  const gap = async () => (await frame("semi;colon")).y - (await frame("outermost")).y;
  const before = await gap();
  await click(await control("fold"));
  assert.equal(await gap(), before / 2);
}

async function main() {
  await load(process.argv[2]);
  await namesStayText();
  await zooms();
  await searches("[2J", ["\\u{1b}[2Jescape\\u{7}"]);
  await searches("^(inn|out)ermost", ["outermost", "innermost"]);
  await foldsTheInterpreter();
  const count = (method) => events.filter((event) => event.method === method).length;
  assert.equal(count("Runtime.exceptionThrown"), 0);
  assert.equal(count("Network.requestWillBeSent"), 1, "the file is not self-contained");
  console.log("passed");
}

// Chromium ends when its pipe closes.
main().finally(() => browser.stdio[3].end());
