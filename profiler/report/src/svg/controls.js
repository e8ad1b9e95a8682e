// The mouse, the keys and the controls in the header.
const HINT = "Click a frame to zoom. Keys: arrows choose, Enter zooms, Backspace goes back, / search, i invert, a all frames, t thread, Esc reset.";
// The value of the choice "Waiting" in the menu of states.
const WAITING = "1";
// A promise for each tree that has been asked for.
const unpackedTrees = [];
// The nodes of the chosen tree, and those of its leaves that the menus let pass.
let shownTree;

function unpackedTree(index) {
  unpackedTrees[index] ??= unpack(data.trees[index]);
  return unpackedTrees[index];
}

function showDetails(box = selected) {
  byId("details").textContent = box ? describe(box) : HINT;
}

// A query matches as plain text as well as a pattern, since names are full of brackets. Capitals make case matter.
function matcher(query) {
  const isCaseSensitive = query !== query.toLowerCase();
  const contains = (text) => (isCaseSensitive ? text : text.toLowerCase()).includes(query);
  try {
    const pattern = new RegExp(query, isCaseSensitive ? "" : "i");
    return (text) => contains(text) || pattern.test(text);
  } catch {
    return contains;
  }
}

function search() {
  const query = byId("search").value;
  const matches = matcher(query);
  for (const label of labels) {
    const isSearched = query !== "" && label.kind !== "group";
    label.matches = isSearched && (matches(label.name) || (label.location !== "" && matches(label.location)));
  }
  let result = "";
  if (query !== "") result = `${percent(matchingWeight(shownTree, root.side), root.weight)} of samples match`;
  byId("matched").textContent = result;
  draw();
}

const chosenTreeIndex = () => (byId("all").checked === data.hasAllFramesFirst ? 0 : 1);

// In both menus, the empty value means all.
function chosenLeaves(leaves) {
  const thread = byId("thread").value;
  const state = byId("state").value;
  if (thread !== "") leaves = leaves.filter((leaf) => leaf.thread === Number(thread));
  if (state !== "") leaves = leaves.filter((leaf) => leaf.waits === (state === WAITING));
  return leaves;
}

// Makes the graph that the controls ask for.
async function rebuild() {
  svg.setAttribute("aria-busy", "true");
  const index = chosenTreeIndex();
  const tree = await unpackedTree(index);
  // If the choice has changed in the meantime, another call is at work on it.
  if (index !== chosenTreeIndex()) return;

  shownTree = { nodes: tree.nodes, leaves: chosenLeaves(tree.leaves) };
  const branch = byId("invert").checked ? leavesFirst(shownTree) : rootFirst(shownTree);
  root = new Box(branch, byId("before").checked ? BEFORE : AFTER, undefined, 0);
  zoomed = root;
  selected = undefined;
  scrollTo(0, 0);
  search();
  showDetails();
  svg.setAttribute("aria-busy", "false");
}

function zoom(box) {
  zoomed = box;
  if (selected) selected = box;
  draw();
  showDetails();
}

// Scrolls no further than it takes to show the box's row.
function scrollIntoView(box) {
  const withRowAtTop = box.depth * rowHeight;
  const withRowAtBottom = withRowAtTop + headerHeight + 2 * rowHeight - innerHeight;
  scrollTo(0, Math.min(withRowAtTop, Math.max(scrollY, withRowAtBottom)));
}

// Selects the box that `findNext` gives, if there is one. The first arrow key selects the zoomed box instead.
function moveSelection(findNext) {
  const box = selected ? findNext() : zoomed;
  if (!box) return;
  selected = box;
  if (box.depth < zoomed.depth) zoomed = box;
  scrollIntoView(box);
  draw();
  showDetails();
}

const wideEnough = (boxes) => boxes.filter((box) => widthOf(box) >= narrowest);
const widestChild = (box) => wideEnough(box.children).sort((left, right) => right.weight - left.weight)[0];

// The box that is `step` places to the right of the selected one, in the same row.
function neighbour(step) {
  let row = [zoomed];
  for (let depth = zoomed.depth; depth < selected.depth; depth++) row = wideEnough(row.flatMap((box) => box.children));
  return row[row.indexOf(selected) + step];
}

function toggle(id) {
  if (!byId(id).parentNode.hidden) byId(id).click();
}

const keyActions = {
  ArrowUp: () => moveSelection(() => selected.parent),
  ArrowDown: () => moveSelection(() => widestChild(selected)),
  ArrowLeft: () => moveSelection(() => neighbour(-1)),
  ArrowRight: () => moveSelection(() => neighbour(1)),
  Enter: () => zoom(selected ?? zoomed),
  Backspace: () => zoom(zoomed.parent ?? root),
  "/": () => byId("search").focus({ preventScroll: true }),
  i: () => toggle("invert"),
  a: () => toggle("all"),
  b: () => toggle("before"),
  t: () => byId("thread").focus({ preventScroll: true }),
};

function onKey(event) {
  let key = event.key;
  if (event.ctrlKey || event.metaKey || event.altKey) {
    // Of the browser's shortcuts, only the one for searching is taken over.
    if (key !== "f") return;
    key = "/";
  }
  const isForControl = event.target.matches("select, #search") || (key === "Enter" && event.target.matches("button"));
  if (key === "Escape") {
    byId("search").value = "";
    event.target.blur?.();
    rebuild();
  } else if (key === "Enter" && event.target === byId("search")) {
    event.target.blur();
  } else if (!isForControl && Object.hasOwn(keyActions, key)) {
    event.preventDefault();
    keyActions[key]();
  }
}

function setUpControls() {
  for (const [value, name] of data.threads.entries()) addElement(byId("thread"), "option", { value }, name);
  byId("all").parentNode.hidden = data.trees.length < 2;
  byId("before").parentNode.hidden = !data.yardstick;
  byId("state").hidden = !data.hasWaits;
  byId("all").checked = data.hasAllFramesFirst;
  byId("invert").checked = data.isInverted;
}

function listen() {
  const boxAt = (event) => boxOfElement.get(event.target.closest(".frame"));
  svg.addEventListener("click", (event) => {
    const box = boxAt(event);
    if (box) zoom(box);
  });
  svg.addEventListener("mousemove", (event) => showDetails(boxAt(event)));
  for (const id of ["invert", "all", "before", "thread", "state"]) byId(id).addEventListener("change", rebuild);
  byId("search").addEventListener("input", search);
  byId("reset").addEventListener("click", () => zoom(root));
  addEventListener("resize", draw);
  addEventListener("scroll", draw);
  addEventListener("keydown", onKey);
}

async function start() {
  setUpControls();
  // Until the first tree has been unpacked, the still picture stays.
  await unpackedTree(0);
  svg.removeAttribute("viewBox");
  svg.setAttribute("width", "100%");
  byId("controls").removeAttribute("display");
  await rebuild();
  listen();
}

start();
