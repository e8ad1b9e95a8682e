// Marks the labels that match the search, and finds their boxes.

// Next and Previous go through at most this many boxes, since an inverted graph can have millions.
const MOST_MATCHES = 200;

// These are the boxes that match, the widest first.
let matches = [];
let hasMoreMatches = false;
// This is the weight of the stacks that have a match. A stack counts once, however many it has.
let matchingWeight = 0;

// Names are full of brackets and dots, so a query is a pattern only if no name has it as plain text. A query in square
// brackets never is one: where there is no `[compilation]`, that pattern would match nearly every name.
function matcher(query) {
  const isCaseSensitive = query !== query.toLowerCase();
  const contains = (text) => (isCaseSensitive ? text : text.toLowerCase()).includes(query);
  const hasText = (label) => contains(label.name) || contains(label.location) || captionOf(label) === query;
  if (/^\[[^\]]*\]$/.test(query) || labels.some(hasText)) return hasText;
  try {
    const pattern = new RegExp(query, isCaseSensitive ? "" : "i");
    return (label) => pattern.test(label.name) || (label.location !== "" && pattern.test(label.location));
  } catch {
    return hasText;
  }
}

function markLabels(query) {
  const isMatch = matcher(query);
  for (const label of labels) {
    // The root and the programs are on every stack, so a chance match there would make the share meaningless.
    const isSearched = label.kind !== "group" || (label.name === query && label !== root.label);
    label.matches = query !== "" && isSearched && isMatch(label);
  }
}

// Notes in each node whether it or any of its callers matches, and whether it or any of its callees does.
function markNodes(nodes) {
  for (const node of nodes) {
    node.hasMatchAbove = node.label.matches || (node.caller?.hasMatchAbove ?? false);
    node.hasMatchBelow = node.label.matches;
  }
  for (let index = nodes.length - 1; index > 0; index--) {
    if (nodes[index].hasMatchBelow) nodes[index].caller.hasMatchBelow = true;
  }
}

// Goes through the boxes in rounds, each for boxes half as wide as the last, and stops once it has enough. So the many
// narrow boxes of a large graph are never worked out.
function findMatches() {
  const found = [];
  let pending = [root];
  for (let least = root.weight; pending.length > 0 && found.length <= MOST_MATCHES; least /= 2) {
    const narrower = [];
    while (pending.length > 0) {
      const box = pending.pop();
      if (box.weight < least) {
        narrower.push(box);
      } else if (box.hasMatch()) {
        if (box.label.matches) found.push(box);
        for (const child of box.children) pending.push(child);
      }
    }
    pending = narrower;
  }
  return found.sort((left, right) => widestFirst(left, right) || left.depth - right.depth || left.start - right.start);
}

function search(query) {
  markLabels(query);
  markNodes(shownTree.nodes);
  matchingWeight = 0;
  for (const leaf of shownTree.leaves) {
    if (leaf.side === root.side && leaf.node.hasMatchAbove) matchingWeight += leaf.weight;
  }
  const found = findMatches();
  matches = found.slice(0, MOST_MATCHES);
  hasMoreMatches = found.length > MOST_MATCHES;
}

function describeMatches() {
  if (view.search === "") return "";
  if (matches.length === 0) return "No match";
  const count = `${matches.length}${hasMoreMatches ? "+" : ""}`;
  const position = matches.indexOf(selected) + 1;
  const share = describeShare(matchingWeight);
  if (position > 0) return `${share}, frame ${position} of ${count}`;
  return `${share}, in ${count} ${matches.length === 1 ? "frame" : "frames"}`;
}
