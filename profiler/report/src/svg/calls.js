// The call trees, and the boxes that show them.
const byId = (id) => document.getElementById(id);
// Page::data_for_scripts in mod.rs writes this. Only a comparison has a `yardstick`, which is its model of noise.
const data = JSON.parse(byId("data").textContent);
const labels = data.labels.map(([name, location, kind, shade, note]) => ({ name, location, kind, shade, note }));

// The sides of a comparison. A single profile has only the side AFTER.
const BEFORE = 0;
const AFTER = 1;
// As in noise.rs.
const FEWEST_SAMPLES = 20;

async function decompress(base64) {
  const packed = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// Reads the format that packing.rs describes. The root is the first node, and callers come before their callees.
async function unpack(base64) {
  const bytes = await decompress(base64);
  let offset = 0;
  // This multiplies, since JavaScript's shifts have only 32 bits.
  function readNumber() {
    let value = 0;
    for (let unit = 1; ; unit *= 128) {
      const byte = bytes[offset++];
      value += (byte & 127) * unit;
      if (byte < 128) return value;
    }
  }
  function readLeaf(node) {
    const series = readNumber();
    const weight = readNumber();
    const samples = readNumber();
    return { node, thread: series >> 2, waits: (series & 2) !== 0, side: series & 1 ? BEFORE : AFTER, weight, samples };
  }

  const nodes = [];
  const leaves = [];
  const path = [];
  while (offset < bytes.length) {
    const levelsUp = readNumber();
    const labelAndFlag = readNumber();
    const leafCount = readNumber();
    path.length -= levelsUp;
    const caller = path.at(-1);
    const node = { label: labels[labelAndFlag >> 1], isInlined: (labelAndFlag & 1) === 1, caller, callees: [] };
    for (let index = 0; index < leafCount; index++) leaves.push(readLeaf(node));
    caller?.callees.push(node);
    nodes.push(node);
    path.push(node);
  }
  return { nodes, leaves };
}

// Each list has an entry for each side.
class Amount {
  weights = [0, 0];
  samples = [0, 0];
  waiting = [0, 0];

  addLeaf({ side, weight, samples, waits }) {
    this.weights[side] += weight;
    this.samples[side] += samples;
    if (waits) this.waiting[side] += weight;
  }

  add(other) {
    for (const side of [BEFORE, AFTER]) {
      this.weights[side] += other.weights[side];
      this.samples[side] += other.samples[side];
      this.waiting[side] += other.waiting[side];
    }
  }
}

// A box places a branch of the graph. A branch has a label, an amount, `isInlined`, and a function `expand` that gives
// the branches below it. So only as much of the graph is worked out as is drawn.
class Box {
  #expand;
  #children;

  // `side` chooses the weights that set the widths, and `start` is the weight to the left of the box.
  constructor(branch, side, parent, start) {
    this.label = branch.label;
    this.amount = branch.amount;
    this.isInlined = branch.isInlined;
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
        this.#children.push(child);
        start += child.weight;
      }
    }
    return this.#children;
  }
}

// The top branch of the graph in which callees are below their callers.
function rootFirst({ nodes, leaves }) {
  for (const node of nodes) node.amount = new Amount();
  for (const leaf of leaves) leaf.node.amount.addLeaf(leaf);
  for (let index = nodes.length - 1; index > 0; index--) nodes[index].caller.amount.add(nodes[index].amount);
  function branchOf({ label, amount, isInlined, callees }) {
    return { label, amount, isInlined, expand: () => callees.map(branchOf) };
  }
  return branchOf(nodes[0]);
}

// The top branch of the inverted graph. A branch is made of walks. Each walk goes from a leaf up to the root, and has
// got as far as its `node`.
function leavesFirst({ nodes, leaves }) {
  const rootNode = nodes[0];
  function branchOf(label, walks) {
    const amount = new Amount();
    let inliningVotes = 0;
    for (const { leaf, node } of walks) {
      amount.addLeaf(leaf);
      inliningVotes += node.isInlined ? leaf.samples : -leaf.samples;
    }
    return { label, amount, isInlined: inliningVotes > 0, expand: () => stepToCallers(walks) };
  }
  function stepToCallers(walks) {
    const walksByLabel = new Map();
    for (const { leaf, node } of walks) {
      const { caller } = node;
      if (caller === rootNode) continue;
      if (!walksByLabel.has(caller.label)) walksByLabel.set(caller.label, []);
      walksByLabel.get(caller.label).push({ leaf, node: caller });
    }
    const branches = Array.from(walksByLabel, ([label, group]) => branchOf(label, group));
    return branches.sort((left, right) => right.amount.weights[AFTER] - left.amount.weights[AFTER]);
  }
  // Each walk starts at a stand-in below its leaf, so that its first step reaches the leaf.
  const walks = leaves.map((leaf) => ({ leaf, node: { caller: leaf.node } }));
  return branchOf(rootNode.label, walks);
}

// The weight of the leaves that have a label on their stack which matches the search.
function matchingWeight({ nodes, leaves }, side) {
  for (const node of nodes) node.isMatched = node.label.matches || node.caller?.isMatched;
  let weight = 0;
  for (const leaf of leaves) {
    if (leaf.side === side && leaf.node.isMatched) weight += leaf.weight;
  }
  return weight;
}

// The change as a fraction of the greater weight, or 0 if noise could explain it. NoiseModel::growth in noise.rs does
// the same for the still picture, and explains the steps.
function growth({ weights, samples }) {
  if (!data.yardstick || samples[BEFORE] + samples[AFTER] < FEWEST_SAMPLES) return 0;
  const { scale, threshold, periods } = data.yardstick;
  const before = weights[BEFORE];
  const after = weights[AFTER] / scale;
  const periodBefore = periods[BEFORE];
  const periodAfter = periods[AFTER] / scale;
  const commonWeight = (before / periodBefore + after / periodAfter) / (1 / periodBefore + 1 / periodAfter);
  const variance = commonWeight * (periodBefore + periodAfter);
  const isSignificant = Math.abs(after - before) > threshold * Math.sqrt(variance);
  return isSignificant ? (after - before) / Math.max(before, after) : 0;
}
