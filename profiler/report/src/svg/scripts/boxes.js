// Lays a tree of calls out as boxes, upright or inverted.

// Each list has an entry for each side.
class Amount {
  weights = [0, 0];
  samples = [0, 0];
  blocked = [0, 0];
  preempted = [0, 0];

  addLeaf({ side, weight, samples, state }) {
    this.weights[side] += weight;
    this.samples[side] += samples;
    if (state === "blocked") this.blocked[side] += weight;
    if (state === "preempted") this.preempted[side] += weight;
  }

  add(other) {
    for (const side of [BEFORE, AFTER]) {
      this.weights[side] += other.weights[side];
      this.samples[side] += other.samples[side];
      this.blocked[side] += other.blocked[side];
      this.preempted[side] += other.preempted[side];
    }
  }
}

// A box places a branch of the graph. A branch has a label, an amount, `isInlined`, and a function `expand` that gives
// the branches below it. So only as much of the graph is worked out as is drawn. Its function `hasMatch` tells whether the
// search has marked the branch or any below it.
class Box {
  #expand;
  #children;

  // `side` chooses the weights that set the widths, and `start` is the weight to the left of the box.
  constructor(branch, side, parent, start) {
    this.label = branch.label;
    this.amount = branch.amount;
    this.isInlined = branch.isInlined;
    this.hasMatch = branch.hasMatch;
    this.#expand = branch.expand;
    this.side = side;
    this.parent = parent;
    this.start = start;
    this.weight = branch.amount.weights[side];
    this.depth = parent ? parent.depth + 1 : 0;
  }

  get children() {
    if (!this.#children) {
      this.#children = [];
      let start = this.start;
      for (const branch of this.#expand()) {
        const child = new Box(branch, this.side, this, start);
        if (child.weight > 0) this.#children.push(child);
        start += child.weight;
      }
    }
    return this.#children;
  }

  // The boxes that lead to this one, without the root and with this one last.
  get path() {
    const boxes = [];
    for (let box = this; box.parent; box = box.parent) boxes.push(box);
    return boxes.reverse();
  }
}

const widestFirst = (left, right) => right.weight - left.weight;

// Gives the top branch of the graph in which callees are below their callers.
function rootFirst({ nodes }) {
  function branchOf(node) {
    const { label, amount, isInlined, callees } = node;
    return { label, amount, isInlined, expand: () => callees.map(branchOf), hasMatch: () => node.hasMatchBelow };
  }
  return branchOf(nodes[0]);
}

// Gives the top branch of the inverted graph. A branch is made of walks. Each walk goes from a leaf up to the root, and
// has got as far as its `node`.
function leavesFirst({ nodes, leaves }) {
  const rootNode = nodes[0];
  function branchOf(label, walks) {
    const amount = new Amount();
    let inliningVotes = 0;
    for (const { leaf, node } of walks) {
      amount.addLeaf(leaf);
      inliningVotes += node.isInlined ? leaf.samples : -leaf.samples;
    }
    return {
      label,
      amount,
      isInlined: inliningVotes > 0,
      expand: () => branchesOf(walks.map(({ leaf, node }) => ({ leaf, node: node.caller }))),
      hasMatch: () => walks.some(({ node }) => node.hasMatchAbove),
    };
  }
  function branchesOf(walks) {
    const walksByLabel = new Map();
    for (const walk of walks) {
      if (walk.node === rootNode) continue;
      const { label } = walk.node;
      if (!walksByLabel.has(label)) walksByLabel.set(label, []);
      walksByLabel.get(label).push(walk);
    }
    const branches = Array.from(walksByLabel, ([label, group]) => branchOf(label, group));
    return branches.sort((left, right) => right.amount.weights[AFTER] - left.amount.weights[AFTER]);
  }
  return {
    label: rootNode.label,
    amount: rootNode.amount,
    isInlined: false,
    expand: () => branchesOf(leaves.map((leaf) => ({ leaf, node: leaf.node }))),
    hasMatch: () => rootNode.hasMatchBelow,
  };
}
