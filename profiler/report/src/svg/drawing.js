// Draws the boxes that are wide enough and near the window.
const svg = document.documentElement;
const { margin, header, row, letter, narrowest } = data.layout;
const boxOf = new WeakMap();
// The whole graph, the box that fills the width, and the one that the keys have chosen.
let root, focus, selected;

const share = (weight, whole) => `${((100 * weight) / (whole.weight || 1)).toFixed(2)}%`;
const pageWidth = () => svg.getBoundingClientRect().width;
const widthOf = (box) => (Math.min(box.weight, focus.weight) * (pageWidth() - 2 * margin)) / focus.weight;

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI ?? svg.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function shortened(name, width) {
  const room = Math.floor((width - 6) / letter);
  return name.length <= room ? name : room < 3 ? "" : `${name.slice(0, room - 1)}…`;
}

function classOf(box) {
  const change = growth(box.amount);
  const colour = change ? `${change > 0 ? "slower" : "faster"}${Math.min(3, Math.ceil(6 * Math.abs(change)))}` : box.label.kind;
  const marks = { inlined: box.isInlined, match: box.label.matches, caller: box.depth < focus.depth, selected: box === selected };
  return ["frame", colour, `shade${box.label.shade}`, ...Object.keys(marks).filter((mark) => marks[mark])].join(" ");
}

function drawBox(parent, box, x, width) {
  const [y, frame] = [header + box.depth * row, add(parent, "g", { class: classOf(box) })];
  const [text, waiting] = [shortened(box.label.name, width), (width * box.amount.waiting[box.side]) / box.weight];
  add(frame, "title", {}, `${box.label.name} (${box.amount.samples[box.side]} samples, ${share(box.weight, root)})`);
  add(frame, "rect", { x, y, width, height: row - 1, rx: 2 });
  if (waiting >= narrowest) add(frame, "rect", { class: "wait", x, y: y + row - 4, width: waiting, height: 3 });
  if (text) add(frame, "text", { x: x + 3, y: y + row - 5 }, text);
  boxOf.set(frame, box);
}

// The page is always a little taller than what is drawn, so that scrolling finds the rest.
function draw() {
  const [frames, width] = [document.createDocumentFragment(), pageWidth() - 2 * margin];
  const [top, bottom] = [scrollY / row - 8, (scrollY + innerHeight - header) / row + 8];
  const scale = width / focus.weight;
  for (let box = focus.parent; box; box = box.parent) if (box.depth >= top) drawBox(frames, box, margin, width);
  let [level, depth] = [focus.weight ? [focus] : [], focus.depth];
  for (; level.length > 0 && depth <= bottom; depth++) {
    for (const box of depth >= top ? level : []) {
      drawBox(frames, box, margin + (box.start - focus.start) * scale, box.weight * scale);
    }
    level = level.flatMap((box) => box.children.filter((child) => child.weight * scale >= narrowest));
  }
  byId("frames").replaceChildren(frames);
  svg.setAttribute("height", Math.max(innerHeight - 4, header + (depth + (level.length > 0 ? 40 : 1)) * row));
  byId("header").setAttribute("transform", `translate(0 ${scrollY})`);
  byId("controls").setAttribute("width", Math.max(0, width));
  byId("reset").disabled = focus === root;
}

function describe(box) {
  const { label, amount, side, weight } = box;
  const figures = [`${amount.samples[side]} samples`, share(weight, root)];
  if (focus !== root && box.depth > focus.depth) figures.push(`${share(weight, focus)} of the zoom`);
  if (amount.waiting[side]) figures.push(`${share(amount.waiting[side], box)} of it waiting`);
  if (data.yardstick) {
    const change = amount.weights[1] / data.yardstick.scale - amount.weights[0];
    const size = share(change, { weight: root.amount.weights[0] });
    figures.push(`change ${change > 0 ? "+" : ""}${size}${growth(amount) ? "" : " (noise)"}`);
  }
  const notes = [label.location && `(${label.location})`, box.isInlined && "inlined here", label.note && `[${label.note}]`];
  return [`${figures.join(", ")}:`, label.name, ...notes].filter(Boolean).join("  ");
}
