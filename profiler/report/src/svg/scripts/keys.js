// Gives the keys their meanings.

// Selects the box that `findNext` gives, if there is one. The first arrow key selects the zoomed box instead.
function moveSelection(findNext) {
  perform(async () => {
    const box = selected ? findNext() : zoomed;
    if (!box) return;
    selected = box;
    if (box.depth < zoomed.depth) {
      await zoomTo(box);
    } else {
      scrollIntoView(box);
    }
  });
}

function wideEnough(boxes) {
  const leastWeight = (narrowest * zoomed.weight) / graphWidth();
  return boxes.filter((box) => box.weight >= leastWeight);
}

// Gives the box that is `step` places to the right of the selected one, in the same row.
function neighbour(step) {
  let row = [zoomed];
  for (let depth = zoomed.depth; depth < selected.depth; depth++) row = wideEnough(row.flatMap((box) => box.children));
  return row[row.indexOf(selected) + step];
}

function toggle(id) {
  if (!byId(id).parentNode.hidden) byId(id).click();
}

const focusOn = (id) => byId(id).focus({ preventScroll: true });
const leaveControl = () => document.activeElement?.blur();

function startSearch() {
  focusOn("search");
  byId("search").select();
}

const GRAPH_KEYS = {
  ArrowUp: () => moveSelection(() => selected.parent),
  ArrowDown: () => moveSelection(() => wideEnough(selected.children).sort(widestFirst)[0]),
  ArrowLeft: () => moveSelection(() => neighbour(-1)),
  ArrowRight: () => moveSelection(() => neighbour(1)),
  Enter: () => perform(() => zoomTo(selected ?? zoomed)),
  Backspace: () => perform(() => zoomTo(zoomed.parent ?? root)),
  Escape: () =>
    perform(() => {
      changeSearch("");
      return resetZoom();
    }),
  "/": startSearch,
  n: () => stepThroughMatches(1),
  N: () => stepThroughMatches(-1),
  i: () => toggle("invert"),
  a: () => toggle("all"),
  f: () => toggle("fold"),
  g: () => toggle("hide"),
  b: () => toggle("before"),
  t: () => focusOn("thread"),
  s: () => focusOn("state"),
};

const SEARCH_KEYS = {
  Enter: (event) => stepThroughMatches(event.shiftKey ? -1 : 1),
  ArrowDown: leaveControl,
  Escape: () => {
    leaveControl();
    perform(() => changeSearch(""));
  },
};

function actionOf({ key, target, ctrlKey, metaKey, altKey }) {
  // Of the browser's shortcuts, only the one for searching is taken over.
  if (ctrlKey || metaKey) return key === "f" ? startSearch : undefined;
  if (altKey) return undefined;
  if (target === byId("search")) return SEARCH_KEYS[key];
  if (target.matches("button") && key === "Enter") return undefined;
  if (target.matches("select")) {
    // A menu keeps only the keys that move in it. Any other key of the graph ends the choosing.
    if (key === "ArrowUp" || key === "ArrowDown") return undefined;
    if (key === "Enter" || key === "Escape") return leaveControl;
    if (GRAPH_KEYS[key]) leaveControl();
  }
  return GRAPH_KEYS[key];
}

function onKey(event) {
  const action = actionOf(event);
  if (!action || event.isComposing) return;
  event.preventDefault();
  action(event);
}
