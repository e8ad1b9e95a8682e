// A flame graph in a browser's tab, as a reader sees and uses it.
const assert = require("assert");
const fs = require("fs");
const { pathToFileURL } = require("url");

// This runs in the page. A frame is in view if the mouse can reach it.
function readFrames() {
  return [...document.querySelectorAll(".frame")].map((frame) => {
    const [, name, figures] = /^(.*) \((\d[\d.]*(?: samples,| s,| s before| ms\/s before).*)\)$/.exec(frame.firstChild.textContent);
    const rect = frame.querySelector("rect");
    // Firefox counts the outline of a frame under the mouse in its bounds, so the size is taken from the shape.
    const bounds = rect.getBoundingClientRect();
    const { width, height } = rect.getBBox();
    const x = Math.round(bounds.x + (bounds.width - width) / 2);
    const y = Math.round(bounds.y + (bounds.height - height) / 2);
    const bar = frame.querySelector(".bar")?.getBoundingClientRect();
    const isInView = frame.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    const { fill } = getComputedStyle(rect);
    return { name, figures, x, y, width, height, fill, isInView, classes: [...frame.classList], bar: bar?.toJSON() };
  });
}

class Graph {
  constructor(page) {
    this.page = page;
  }

  async open(file, { fragment = "", width = 1280 } = {}) {
    // Without this, another fragment of the same file would not load the page anew.
    await this.page.goto("about:blank");
    await this.page.setViewport({ width, height: 720 });
    await this.page.goto(pathToFileURL(file).href + fragment);
    await this.settled();
  }

  // Opens what a viewer without scripts shows.
  async openStill(file) {
    fs.writeFileSync(`still-${file}`, fs.readFileSync(file, "utf8").replace(/<script>.*<\/script>/s, ""));
    await this.page.setViewport({ width: 1280, height: 720 });
    await this.page.goto(pathToFileURL(`still-${file}`).href);
  }

  // Waits until the scripts have finished, and the browser has sent the scroll events that they caused.
  settled() {
    return this.page.evaluate(async () => {
      do await new Promise(requestAnimationFrame);
      while (document.documentElement.getAttribute("aria-busy") !== "false");
    });
  }

  async reload() {
    await this.page.reload();
    await this.settled();
  }

  // Presses Back for -1, and Forward for 1.
  async travel(steps) {
    await this.page.evaluate((steps) => {
      const arrival = new Promise((resolve) => addEventListener("popstate", () => resolve(), { once: true }));
      history.go(steps);
      return arrival;
    }, steps);
    await this.settled();
  }

  fragment() {
    return this.page.evaluate(() => location.hash);
  }

  frames() {
    return this.page.evaluate(readFrames);
  }

  async names() {
    return (await this.frames()).map((frame) => frame.name);
  }

  // Gives the widest frame of this name.
  async frame(name) {
    const namesakes = (await this.frames()).filter((frame) => frame.name === name);
    assert.ok(namesakes.length > 0, `no frame is called ${name}`);
    return namesakes.sort((left, right) => right.width - left.width)[0];
  }

  async selected() {
    return (await this.frames()).find((frame) => frame.classes.includes("selected"));
  }

  // Gives the name of the zoomed frame, which is the first that is not drawn as a caller.
  async zoomed() {
    return (await this.frames()).find((frame) => !frame.classes.includes("caller")).name;
  }

  text(id) {
    return this.page.evaluate((id) => document.getElementById(id).textContent, id);
  }

  placeOf(id) {
    return this.page.evaluate((id) => document.getElementById(id).getBoundingClientRect().toJSON(), id);
  }

  // Gives what the reader has chosen, and what is drawn for it.
  async state() {
    const controls = await this.page.evaluate(() =>
      [...document.querySelectorAll("input, select")].map((control) => [control.id, control.value, control.checked]),
    );
    const frames = (await this.frames()).map(({ name, figures, x, width, fill }) => ({ name, figures, x, width, fill }));
    return { controls, frames };
  }

  async pointAt({ x, y, width, height }) {
    await this.page.mouse.move(Math.round(x + width / 2), Math.round(y + height / 2));
    await this.settled();
  }

  async click({ x, y, width, height }) {
    await this.page.mouse.click(Math.round(x + width / 2), Math.round(y + height / 2));
    await this.settled();
  }

  async zoom(name) {
    await this.click(await this.frame(name));
  }

  async use(id) {
    await this.click(await this.placeOf(id));
  }

  // Gives the figures that appear when the mouse points at a frame.
  async figuresOf(name) {
    await this.pointAt(await this.frame(name));
    return this.text("figures");
  }

  async press(...keys) {
    for (const key of keys) {
      await this.page.keyboard.press(key);
      await this.settled();
    }
  }

  async search(query) {
    await this.press("/");
    await this.page.keyboard.type(query);
    await this.settled();
  }

  // Chooses from a menu with the keys, and leaves the focus in it.
  async choose(id, start) {
    const texts = await this.page.evaluate((id) => [...document.getElementById(id).options].map(({ text }) => text), id);
    const position = texts.findIndex((text) => text.startsWith(start));
    assert.ok(position >= 0, `${start} is not among ${texts}`);
    await this.press(id === "thread" ? "t" : "s", "Home", ...Array(position).fill("ArrowDown"));
  }

  async scrollTo(top) {
    await this.page.evaluate((top) => scrollTo(0, top), top);
    await this.settled();
  }
}

module.exports = { Graph };
