// Finds the zoomed box again when the graph is built anew.

const labelsTo = (box) => box.path.map((step) => step.label);
const zoomOf = (path) => path.map((label) => label.index).join(".");

// Gives the box that the field `zoom` of a view names, if the graph has it.
function boxAt(zoom) {
  if (zoom === "") return root;
  let box = root;
  for (const index of zoom.split(".")) {
    box = box?.children.find((child) => String(child.label.index) === index);
  }
  return box;
}

// Follows a path of labels from the root, for as long as the graph has their functions.
function boxAlong(path) {
  let box = root;
  for (const { identity } of path) {
    const [child] = box.children.filter((child) => child.label.identity === identity).sort(widestFirst);
    if (!child) break;
    box = child;
  }
  return box;
}

// Gives the path in a tree that is most like a path from another tree, in which frames may have come or gone. Both go from
// caller to callee. The result ends in the innermost function of `path` that the tree has. Among that function's nodes,
// it takes the one that has most nearly the same callers, and then the widest.
function mostAlikePath({ nodes }, path, side) {
  const lengthUpTo = new Map(path.map((label, index) => [label.identity, index + 1]));
  const sharedFrames = new Map([[nodes[0], 0]]);
  let best = { node: nodes[0], length: 0 };
  for (const node of nodes.slice(1)) {
    const length = lengthUpTo.get(node.label.identity) ?? 0;
    const shared = sharedFrames.get(node.caller) + (length > 0 ? 1 : 0);
    sharedFrames.set(node, shared);
    const candidate = { node, length, difference: Math.abs(shared - length), weight: node.amount.weights[side] };
    if (length > 0 && candidate.weight > 0 && isMoreAlike(candidate, best)) best = candidate;
  }
  const found = [];
  for (let node = best.node; node.caller; node = node.caller) found.push(node.label);
  return found.reverse();
}

function isMoreAlike(candidate, best) {
  if (candidate.length !== best.length) return candidate.length > best.length;
  if (candidate.difference !== best.difference) return candidate.difference < best.difference;
  return candidate.weight > best.weight;
}

// This is the zoom from which the reader last inverted the graph. A function may have many boxes, and inverting twice
// must lead back to the same one.
let pathBeforeInverting = [];

// Builds the graph of the view `next`, and gives the box in it that stands for the one which is zoomed now.
async function buildAroundZoom(next) {
  const tree = await treeOf(next);
  const side = sideOf(next);
  let path = labelsTo(zoomed);

  if (!next.invert) {
    if (view.invert) {
      const isWayBack = path.length === 1 && path[0].identity === pathBeforeInverting.at(-1)?.identity;
      path = isWayBack ? pathBeforeInverting : path.reverse();
    }
    build(next, tree);
    const samePlace = boxAt(zoomOf(path));
    return !view.invert && samePlace ? samePlace : boxAt(zoomOf(mostAlikePath(tree, path, side)));
  }

  let showsCallers = view.callers;
  if (!view.invert) {
    pathBeforeInverting = path;
    // The root and a program have no callers to show.
    showsCallers = zoomed.label.kind !== "group";
    path = showsCallers ? [zoomed.label] : [];
  }
  const callee = showsCallers ? mostAlikePath(tree, [path[0]], side).at(-1) : undefined;
  build(next, tree, callee);
  return boxAlong(path);
}
