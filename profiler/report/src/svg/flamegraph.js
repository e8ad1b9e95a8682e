"use strict";
const svg = document.documentElement;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { margin, header, row, letter, narrowest } = data.layout;
const functions = data.functions.map(([name, kind, module, shade]) => ({ name, kind, module, shade }));
const hint = "Click a frame to zoom in. Press / to search, Escape to reset.";

// Each tree lists its nodes from left to right, a caller before its callees.
const trees = data.trees.map((flat) => {
  const nodes = [];
  for (let i = 0; i < flat.length; i += 5) {
    nodes.push({ fn: functions[flat[i]], depth: flat[i + 1], start: flat[i + 2], weight: flat[i + 3], samples: flat[i + 4] });
  }
  return nodes;
});
const nodeOf = new WeakMap();
let tree, focus;

const share = (weight, whole) => `${((100 * weight) / (whole.weight || 1)).toFixed(2)}%`;

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS(svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function label(name, width) {
  const room = Math.floor((width - 6) / letter);
  return name.length <= room ? name : room < 3 ? "" : `${name.slice(0, room - 1)}…`;
}

function draw() {
  const pageWidth = svg.getBoundingClientRect().width;
  const scale = (pageWidth - 2 * margin) / focus.weight;
  const frames = document.createDocumentFragment();
  let deepest = 0;
  for (const node of tree) {
    const start = Math.max(node.start, focus.start);
    const width = (Math.min(node.start + node.weight, focus.start + focus.weight) - start) * scale;
    if (!(width >= narrowest)) continue;
    const { name, kind, shade, matches } = node.fn;
    const state = `${matches ? " match" : ""}${node.depth < focus.depth ? " caller" : ""}`;
    const [x, y] = [margin + (start - focus.start) * scale, header + node.depth * row];
    const frame = add(frames, "g", { class: `frame ${kind} shade${shade}${state}` });
    add(frame, "title", {}, `${name} (${node.samples} samples, ${share(node.weight, tree[0])})`);
    add(frame, "rect", { x, y, width, height: row - 1, rx: 2 });
    add(frame, "text", { x: x + 3, y: y + row - 5 }, label(name, width));
    nodeOf.set(frame, node);
    deepest = Math.max(deepest, node.depth);
  }
  byId("frames").replaceChildren(frames);
  svg.setAttribute("height", header + (deepest + 2) * row);
  byId("controls").setAttribute("width", Math.max(0, pageWidth - margin - byId("controls").getAttribute("x")));
  byId("reset").disabled = focus === tree[0];
}

// Text counts as itself as well as a pattern, since names are full of brackets. Capitals make case matter.
function matcher(query) {
  const exact = query !== query.toLowerCase();
  const contains = (name) => (exact ? name : name.toLowerCase()).includes(query);
  try {
    const pattern = new RegExp(query, exact ? "" : "i");
    return (name) => contains(name) || pattern.test(name);
  } catch {
    return contains;
  }
}

function search() {
  const query = byId("search").value;
  const test = matcher(query);
  for (const fn of functions) fn.matches = query !== "" && fn.kind !== "group" && test(fn.name);
  let [weight, end] = [0, 0];
  for (const node of tree) {
    if (node.fn.matches && node.start >= end) [weight, end] = [weight + node.weight, node.start + node.weight];
  }
  byId("matched").textContent = query && `${share(weight, tree[0])} of samples match`;
  draw();
}

function zoom(node) {
  focus = node;
  draw();
}

function chooseTree() {
  tree = trees[Number(byId("fold").checked)];
  focus = tree[0];
  search();
}

function describe(node) {
  if (!node) return hint;
  const zoomed = focus !== tree[0] && node.depth > focus.depth ? `, ${share(node.weight, focus)} of the zoom` : "";
  const module = node.fn.module && `  (${node.fn.module})`;
  return `${node.samples} samples, ${share(node.weight, tree[0])}${zoomed}:  ${node.fn.name}${module}`;
}

const nodeAt = (event) => nodeOf.get(event.target.closest(".frame"));
svg.addEventListener("click", (event) => nodeAt(event) && zoom(nodeAt(event)));
svg.addEventListener("mouseover", (event) => (byId("details").textContent = describe(nodeAt(event))));
byId("search").addEventListener("input", search);
byId("fold").addEventListener("change", chooseTree);
byId("reset").addEventListener("click", () => zoom(tree[0]));
addEventListener("resize", draw);
addEventListener("scroll", () => byId("header").setAttribute("transform", `translate(0 ${scrollY})`));
addEventListener("keydown", (event) => {
  const wantsSearch = event.key === "/" || (event.key === "f" && (event.ctrlKey || event.metaKey));
  if (event.key === "Escape") {
    byId("search").value = "";
    chooseTree();
  } else if (wantsSearch && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus({ preventScroll: true });
  }
});

svg.removeAttribute("viewBox");
svg.setAttribute("width", "100%");
byId("controls").removeAttribute("display");
byId("details").textContent = hint;
byId("fold").checked = data.folded;
chooseTree();
