// Draws the boxes that are wide enough and near the window, and the panels above and below them. picture.rs draws the
// same boxes for the still picture.
const { margin, row: rowHeight, bar: barHeight, letter: letterWidth, narrowest } = data.layout;
// A box's text has this many pixels on each side.
const PADDING = 3;
// This many rows are drawn beyond each edge of the window.
const EXTRA_ROWS = 8;
// If the graph goes on below what is drawn, the page is this many rows taller, so that scrolling finds the rest.
const ROWS_TO_SCROLL_INTO = 40;
// After a jump to the zoomed box, this many of the rows above it are in the window.
const ROWS_ABOVE_ZOOM = 3;
const HINT = "Click a frame to zoom, and to keep its name here.";
const KEYS_HINT = "Arrows choose, Enter zooms, Backspace zooms out, Esc resets, / search, n next, i invert, a all frames, f fold, g GC, t thread";

const boxOfElement = new WeakMap();

const graphWidth = () => svg.getBoundingClientRect().width - 2 * margin;
const widthOf = (box) => (Math.min(box.weight, zoomed.weight) * graphWidth()) / zoomed.weight;
const headerHeight = () => byId("header").offsetHeight;
const heightBetweenPanels = () => innerHeight - headerHeight() - byId("details").offsetHeight;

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

function classOf(box) {
  const classes = ["frame", isComparison ? colourOfChange(box) : box.label.kind, `shade${box.label.shade}`];
  if (box.isInlined) classes.push("inlined");
  if (box.label.matches) classes.push("match");
  if (box.depth < zoomed.depth) classes.push("caller");
  if (box === selected) classes.push("selected");
  return classes.join(" ");
}

function drawBox(parent, box, x, width) {
  const y = box.depth * rowHeight;
  const frame = addElement(parent, "g", { class: classOf(box) });
  boxOfElement.set(frame, box);

  addElement(frame, "title", {}, tooltipOf(box));
  addElement(frame, "rect", { x, y, width, height: rowHeight - 1, rx: 2 });
  const blocked = (width * box.amount.blocked[box.side]) / box.weight;
  if (blocked >= narrowest && !onlyState()) {
    addElement(frame, "rect", { class: "bar", x, y, width: blocked, height: barHeight });
  }
  const text = shortened(box.label.name, width);
  if (text) addElement(frame, "text", { x: x + PADDING, y: y + rowHeight - 5 }, text);
}

// Draws the graph as it looks when the page is scrolled to `top`, and makes the page tall enough for that.
function drawBoxes(top) {
  const frames = document.createDocumentFragment();
  const width = graphWidth();
  const pixelsPerWeight = width / zoomed.weight;
  const firstDepth = top / rowHeight - EXTRA_ROWS;
  const lastDepth = (top + innerHeight - headerHeight()) / rowHeight + EXTRA_ROWS;

  for (let caller = zoomed.parent; caller && caller.depth >= firstDepth; caller = caller.parent) {
    if (caller.depth <= lastDepth) drawBox(frames, caller, margin, width);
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

  const rows = depth + (row.length > 0 ? ROWS_TO_SCROLL_INTO : 1);
  const heightOfPanels = innerHeight - heightBetweenPanels();
  svg.setAttribute("height", Math.max(innerHeight, heightOfPanels + rows * rowHeight));
  byId("frames").setAttribute("transform", `translate(0 ${headerHeight()})`);
  byId("frames").replaceChildren(frames);
}

// Nothing in an SVG file can be fixed to the window, so the panels are moved along as the page scrolls.
function placePanels() {
  byId("panels").setAttribute("y", scrollY);
  byId("panels").setAttribute("height", innerHeight);
}

function draw() {
  placePanels();
  const width = graphWidth();
  drawBoxes(scrollY);
  // A scroll bar comes and goes with the height of the page, and no event tells of that.
  if (graphWidth() !== width) drawBoxes(scrollY);
}

// Writing a text again would drop the reader's selection in it.
function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

// Describes the box under the mouse, or else the selected or the zoomed one.
function showDetails(hovered) {
  const box = hovered ?? selected ?? (zoomed === root ? undefined : zoomed);
  byId("details").classList.toggle("hovering", hovered !== undefined);
  if (box) {
    setText("figures", figuresOf(box));
    setText("caption", captionOf(box.label));
  } else {
    setText("figures", root.weight > 0 ? HINT : "There are no samples to show.");
    setText("caption", KEYS_HINT);
  }
}

function scrollPage(top) {
  // The page is only as tall as the part that was last drawn, and a browser does not scroll beyond that.
  drawBoxes(top);
  scrollTo(0, top);
}

// Gives the range of scroll positions at which a box's row is between the panels.
function positionsShowing(box) {
  const highest = box.depth * rowHeight;
  return { lowest: highest + 2 * rowHeight - heightBetweenPanels(), highest };
}

function isRowInWindow(box) {
  const { lowest, highest } = positionsShowing(box);
  return lowest <= scrollY && scrollY <= highest;
}

// Scrolls no further than it takes to show the box's row.
function scrollIntoView(box) {
  // A long name makes the lower panel taller, which leaves less room.
  showDetails();
  if (isRowInWindow(box)) return;
  const { lowest, highest } = positionsShowing(box);
  scrollPage(Math.min(highest, Math.max(scrollY, lowest)));
}

function scrollToZoom() {
  const isInUpperHalf = zoomed.depth * rowHeight < heightBetweenPanels() / 2;
  scrollPage(isInUpperHalf ? 0 : (zoomed.depth - ROWS_ABOVE_ZOOM) * rowHeight);
}
