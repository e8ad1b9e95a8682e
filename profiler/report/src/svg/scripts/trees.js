// Makes the tree of calls that a view asks for.

// The second tree is unpacked only when it is asked for, since that takes a while in a large graph.
const unpackedTrees = [];

async function treeOf({ all, fold, hide, thread, state }) {
  const index = all === data.hasAllFramesFirst ? 0 : 1;
  unpackedTrees[index] ??= await unpack(data.trees[index]);
  let { nodes, leaves } = unpackedTrees[index];
  if (thread !== "") leaves = leaves.filter((leaf) => leaf.thread === Number(thread));
  if (state !== "") leaves = leaves.filter((leaf) => leaf.state === state);
  if (hide) leaves = leaves.filter((leaf) => !leaf.isService);

  const tree = fold ? withLibrariesFolded({ nodes, leaves }) : { nodes, leaves };
  addUpAmounts(tree);
  return tree;
}

// Of each run of library frames, only the first stays, and it gets the time and the callees of the others. The first
// frame is the one that the reader's own code has called, so its name says the most.
function withLibrariesFolded({ nodes, leaves }) {
  const copies = new Map();
  const foldedNodes = [];
  for (const node of nodes) {
    const { label, isInlined } = node;
    const caller = copies.get(node.caller);
    if (label.isLibrary && caller?.label.isLibrary) {
      copies.set(node, caller);
      continue;
    }
    let copy = caller?.calleesByLabel.get(label);
    if (!copy) {
      copy = { label, isInlined, caller, calleesByLabel: new Map() };
      caller?.calleesByLabel.set(label, copy);
      foldedNodes.push(copy);
    }
    copies.set(node, copy);
  }
  for (const node of foldedNodes) node.callees = [...node.calleesByLabel.values()].sort(byName);
  return { nodes: foldedNodes, leaves: leaves.map((leaf) => ({ ...leaf, node: copies.get(leaf.node) })) };
}

function byName(left, right) {
  if (left.label.name === right.label.name) return 0;
  return left.label.name < right.label.name ? -1 : 1;
}

// Gives each node the amount of the stacks that end in it or pass through it.
function addUpAmounts({ nodes, leaves }) {
  for (const node of nodes) node.amount = new Amount();
  for (const leaf of leaves) leaf.node.amount.addLeaf(leaf);
  for (let index = nodes.length - 1; index > 0; index--) nodes[index].caller.amount.add(nodes[index].amount);
}

// Ends each stack at its innermost frame with this label, as `--callers` does, and leaves out the stacks that have none.
function endingAt({ nodes, leaves }, label) {
  const ends = new Map();
  for (const node of nodes) {
    const end = node.label === label ? node : ends.get(node.caller);
    if (end) ends.set(node, end);
  }
  const leavesBelow = leaves.filter((leaf) => ends.has(leaf.node));
  return { nodes, leaves: leavesBelow.map((leaf) => ({ ...leaf, node: ends.get(leaf.node) })) };
}
