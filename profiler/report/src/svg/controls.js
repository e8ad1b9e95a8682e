// The mouse, the keys and the controls in the header.
const hint = "Click a frame to zoom. Keys: arrows choose, Enter zooms, Backspace goes back, / search, i invert, a all frames, t thread, Esc reset.";
const trees = [];
let nodes, leaves;

function tell(box = selected) {
  byId("details").textContent = box ? describe(box) : hint;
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
  for (const label of labels) {
    label.matches = query !== "" && label.kind !== "group" && (test(label.name) || (label.location !== "" && test(label.location)));
  }
  byId("matched").textContent = query && `${share(matchingWeight(nodes, leaves, root.side), root)} of samples match`;
  draw();
}

async function rebuild() {
  svg.setAttribute("aria-busy", "true");
  const index = Number(byId("all").checked !== data.hasAllFramesFirst);
  const tree = await (trees[index] ??= unpack(data.trees[index]));
  if (index !== Number(byId("all").checked !== data.hasAllFramesFirst)) return;
  const [thread, state] = [byId("thread").value, byId("state").value];
  nodes = tree.nodes;
  leaves = tree.leaves.filter((leaf) => (!thread || leaf.thread === Number(thread)) && (!state || leaf.waits === Number(state)));
  const part = (byId("invert").checked ? leavesFirst : rootFirst)(nodes, leaves);
  root = focus = new Box(part, byId("before").checked ? 0 : 1, undefined, 0);
  selected = undefined;
  scrollTo(0, 0);
  search();
  tell();
  svg.setAttribute("aria-busy", "false");
}

function zoom(box) {
  focus = box;
  selected &&= box;
  draw();
  tell();
}

function select(box) {
  if (!box) return;
  selected = box;
  if (box.depth < focus.depth) focus = box;
  const y = box.depth * row;
  scrollTo(0, Math.min(y, Math.max(scrollY, y + header + 2 * row - innerHeight)));
  draw();
  tell();
}

const visible = (boxes) => boxes.filter((box) => widthOf(box) >= narrowest);

function neighbour(step) {
  let level = [focus];
  for (let depth = focus.depth; depth < selected.depth; depth++) level = visible(level.flatMap((box) => box.children));
  return level[level.indexOf(selected) + step];
}

function toggle(id) {
  if (!byId(id).parentNode.hidden) byId(id).click();
}

const move = (find) => () => select(selected ? find() : focus);
const keys = {
  ArrowUp: move(() => selected.parent),
  ArrowDown: move(() => visible(selected.children).sort((a, b) => b.weight - a.weight)[0]),
  ArrowLeft: move(() => neighbour(-1)),
  ArrowRight: move(() => neighbour(1)),
  Enter: () => zoom(selected ?? focus),
  Backspace: () => zoom(focus.parent ?? root),
  "/": () => byId("search").focus({ preventScroll: true }),
  i: () => toggle("invert"),
  a: () => toggle("all"),
  b: () => toggle("before"),
  t: () => byId("thread").focus({ preventScroll: true }),
};

function press(event) {
  const isInField = event.target.matches("select, #search") || (event.key === "Enter" && event.target.matches("button"));
  const key = event.ctrlKey || event.metaKey || event.altKey ? event.key === "f" && "/" : event.key;
  if (key === "Escape") {
    byId("search").value = "";
    event.target.blur?.();
    rebuild();
  } else if (key === "Enter" && event.target === byId("search")) {
    event.target.blur();
  } else if (!isInField && Object.hasOwn(keys, key)) {
    event.preventDefault();
    keys[key]();
  }
}

async function start() {
  data.threads.forEach((name, value) => add(byId("thread"), "option", { value }, name));
  byId("all").parentNode.hidden = data.trees.length < 2;
  byId("before").parentNode.hidden = !data.yardstick;
  byId("state").hidden = !data.hasWaits;
  byId("all").checked = data.hasAllFramesFirst;
  byId("invert").checked = data.isInverted;
  // Until this has worked, the still picture stays.
  await (trees[0] = unpack(data.trees[0]));
  svg.removeAttribute("viewBox");
  svg.setAttribute("width", "100%");
  byId("controls").removeAttribute("display");
  await rebuild();

  const boxAt = (event) => boxOf.get(event.target.closest(".frame"));
  svg.addEventListener("click", (event) => boxAt(event) && zoom(boxAt(event)));
  svg.addEventListener("mousemove", (event) => tell(boxAt(event)));
  for (const id of ["invert", "all", "before", "thread", "state"]) byId(id).addEventListener("change", rebuild);
  byId("search").addEventListener("input", search);
  byId("reset").addEventListener("click", () => zoom(root));
  addEventListener("resize", draw);
  addEventListener("scroll", draw);
  addEventListener("keydown", press);
}

start();
