// Draws the boxes that are wide enough and near the window. picture.rs draws the same boxes for the still picture.
const svg = document.documentElement;
const { margin, header: headerHeight, row: rowHeight, letter: letterWidth, narrowest } = data.layout;
// The pixels on each side of a box's text.
const PADDING = 3;
// This many rows are drawn beyond each edge of the window.
const EXTRA_ROWS = 8;
// If the graph goes on below what is drawn, the page is this many rows taller, so that scrolling finds the rest.
const ROWS_TO_SCROLL_INTO = 40;

const boxOfElement = new WeakMap();
// The box of the whole graph.
let root;
// The box that fills the width.
let zoomed;
// The box that the arrow keys have chosen, if any.
let selected;

const percent = (weight, whole) => `${((100 * weight) / (whole || 1)).toFixed(2)}%`;
const graphWidth = () => svg.getBoundingClientRect().width - 2 * margin;
const widthOf = (box) => (Math.min(box.weight, zoomed.weight) * graphWidth()) / zoomed.weight;

function addElement(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI ?? svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function shortened(name, width) {
  const letters = Math.floor((width - 2 * PADDING) / letterWidth);
  if (name.length <= letters) return name;
  if (letters < 3) return "";
  return `${name.slice(0, letters - 1)}…`;
}

function colourOf(box) {
  const change = growth(box.amount);
  if (!change) return box.label.kind;
  const direction = change > 0 ? "slower" : "faster";
  const strength = Math.min(3, Math.ceil(6 * Math.abs(change)));
  return `${direction}${strength}`;
}

function classOf(box) {
  const classes = ["frame", colourOf(box), `shade${box.label.shade}`];
  if (box.isInlined) classes.push("inlined");
  if (box.label.matches) classes.push("match");
  if (box.depth < zoomed.depth) classes.push("caller");
  if (box === selected) classes.push("selected");
  return classes.join(" ");
}

function drawBox(parent, box, x, width) {
  const y = headerHeight + box.depth * rowHeight;
  const frame = addElement(parent, "g", { class: classOf(box) });
  boxOfElement.set(frame, box);

  const figures = `${box.amount.samples[box.side]} samples, ${percent(box.weight, root.weight)}`;
  addElement(frame, "title", {}, `${box.label.name} (${figures})`);
  addElement(frame, "rect", { x, y, width, height: rowHeight - 1, rx: 2 });
  const waiting = (width * box.amount.waiting[box.side]) / box.weight;
  if (waiting >= narrowest) {
    addElement(frame, "rect", { class: "wait", x, y: y + rowHeight - 4, width: waiting, height: 3 });
  }
  const text = shortened(box.label.name, width);
  if (text) addElement(frame, "text", { x: x + PADDING, y: y + rowHeight - 5 }, text);
}

function draw() {
  const frames = document.createDocumentFragment();
  const width = graphWidth();
  const pixelsPerWeight = width / zoomed.weight;
  const firstDepth = scrollY / rowHeight - EXTRA_ROWS;
  const lastDepth = (scrollY + innerHeight - headerHeight) / rowHeight + EXTRA_ROWS;

  for (let caller = zoomed.parent; caller && caller.depth >= firstDepth; caller = caller.parent) {
    drawBox(frames, caller, margin, width);
  }
  let row = zoomed.weight > 0 ? [zoomed] : [];
  let depth = zoomed.depth;
  while (row.length > 0 && depth <= lastDepth) {
    if (depth >= firstDepth) {
      for (const box of row) {
        drawBox(frames, box, margin + (box.start - zoomed.start) * pixelsPerWeight, box.weight * pixelsPerWeight);
      }
    }
    row = row.flatMap((box) => box.children.filter((child) => child.weight * pixelsPerWeight >= narrowest));
    depth++;
  }
  byId("frames").replaceChildren(frames);

  const rows = depth + (row.length > 0 ? ROWS_TO_SCROLL_INTO : 1);
  svg.setAttribute("height", Math.max(innerHeight - 4, headerHeight + rows * rowHeight));
  byId("header").setAttribute("transform", `translate(0 ${scrollY})`);
  byId("controls").setAttribute("width", Math.max(0, width));
  byId("reset").disabled = zoomed === root;
}

function describeChange(amount) {
  const change = amount.weights[AFTER] / data.yardstick.scale - amount.weights[BEFORE];
  const sign = change > 0 ? "+" : "";
  const verdict = growth(amount) ? "" : " (noise)";
  return `change ${sign}${percent(change, root.amount.weights[BEFORE])}${verdict}`;
}

// The line of details about a box.
function describe(box) {
  const { label, amount, side, weight } = box;
  const figures = [`${amount.samples[side]} samples`, percent(weight, root.weight)];
  if (zoomed !== root && box.depth > zoomed.depth) figures.push(`${percent(weight, zoomed.weight)} of the zoom`);
  if (amount.waiting[side] > 0) figures.push(`${percent(amount.waiting[side], weight)} of it waiting`);
  if (data.yardstick) figures.push(describeChange(amount));

  const parts = [`${figures.join(", ")}:`, label.name];
  if (label.location) parts.push(`(${label.location})`);
  if (box.isInlined) parts.push("inlined here");
  if (label.note) parts.push(`[${label.note}]`);
  return parts.join("  ");
}
