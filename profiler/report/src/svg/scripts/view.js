// Holds what is shown, and has the steps that change it.

// A match is given at least this many pixels, so that a part of its name can be read.
const WIDTH_OF_A_MATCH = 40;

// These are the reader's choices. address.js describes the fields.
let view = FIRST_VIEW;
// This is the tree that the boxes are made from.
let shownTree;
// This is the box of the whole graph.
let root;
// This box fills the width.
let zoomed;
// The arrow keys or the search have chosen this box, if any.
let selected;

const sideOf = ({ before }) => (before ? BEFORE : AFTER);

// Makes the boxes. With a `callee`, the graph is that of this label's callers.
function build(next, tree, callee) {
  shownTree = callee ? endingAt(tree, callee) : tree;
  root = new Box(next.invert ? leavesFirst(shownTree) : rootFirst(shownTree), sideOf(next), undefined, 0);
  selected = undefined;
  search(next.search);
}

// Shows the view that an address holds.
async function openView(next) {
  const callee = next.callers ? labels[parseInt(next.zoom)] : undefined;
  build(next, await treeOf(next), callee);
  const box = boxAt(next.zoom);
  if (!box) return openView(FIRST_VIEW);
  view = next;
  zoomed = box;
  scrollToZoom();
}

// Changes some of the switches and menus, and stays with the zoomed function where that is still there.
async function changeView(changes) {
  const next = { ...view, ...changes };
  const hadCallers = view.callers || !view.invert;
  zoomed = await buildAroundZoom(next);
  view = { ...next, zoom: zoomOf(labelsTo(zoomed)), callers: next.invert && hadCallers && zoomed !== root };
  scrollToZoom();
}

async function zoomTo(box) {
  // Above a function's callers is the ordinary inverted graph, which has other boxes.
  if (box === root && view.callers) return openView({ ...view, zoom: "", callers: false });
  zoomed = box;
  view = { ...view, zoom: zoomOf(labelsTo(box)) };
  if (selected) selected = box;
  scrollIntoView(box);
}

async function resetZoom() {
  selected = undefined;
  await zoomTo(root);
}

// While the reader types, the page scrolls to a match if it must, but the zoom stays.
function changeSearch(query) {
  view = { ...view, search: query };
  selected = undefined;
  search(query);
  const drawable = matches.filter((box) => isInZoom(box) && widthOf(box) >= narrowest);
  if (drawable.length > 0 && !drawable.some(isRowInWindow)) scrollIntoView(drawable[0]);
}

// Selects the next match, or with a step of -1 the previous one. The zoom changes if the match cannot be seen in it.
async function goToMatch(step) {
  if (matches.length === 0) return;
  const current = matches.indexOf(selected);
  const first = step > 0 ? 0 : -1;
  const match = matches.at(current < 0 ? first : (current + step) % matches.length);

  const leavesRoom = (box) => (match.weight / box.weight) * graphWidth() >= WIDTH_OF_A_MATCH;
  if (!isInZoom(match) || !leavesRoom(zoomed)) {
    const choices = view.callers ? match.path : [root, ...match.path];
    await zoomTo(choices.find(leavesRoom) ?? match);
  }
  selected = match;
  scrollIntoView(match);
}

function isInZoom(box) {
  return box.depth >= zoomed.depth && box.start >= zoomed.start && box.start < zoomed.start + zoomed.weight;
}
