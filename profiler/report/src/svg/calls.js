// The call trees. A box's children are worked out only when it is drawn.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const labels = data.labels.map(([name, location, kind, shade, note]) => ({ name, location, kind, shade, note }));

// The format is described in packing.rs. Node 0 is the root.
async function unpack(text) {
  const packed = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("gzip"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let offset = 0;
  const number = () => {
    for (let value = 0, unit = 1; ; unit *= 128) {
      value += (bytes[offset] & 127) * unit;
      if (bytes[offset++] < 128) return value;
    }
  };
  const [nodes, leaves, path] = [[], [], []];
  while (offset < bytes.length) {
    path.length -= number();
    const [code, caller] = [number(), path.at(-1)];
    const node = { label: labels[code >> 1], isInlined: (code & 1) === 1, caller, callees: [] };
    for (let count = number(); count > 0; count--) {
      const [series, weight, samples] = [number(), number(), number()];
      leaves.push({ node, thread: series >> 2, waits: (series >> 1) & 1, side: 1 - (series & 1), weight, samples });
    }
    caller?.callees.push(node);
    nodes.push(node);
    path.push(node);
  }
  return { nodes, leaves };
}

// Side 0 is the earlier of two runs that are compared, and side 1 the later or only one.
class Amount {
  weights = [0, 0];
  samples = [0, 0];
  waiting = [0, 0];

  addLeaf({ side, weight, samples, waits }) {
    this.weights[side] += weight;
    this.samples[side] += samples;
    this.waiting[side] += waits * weight;
  }

  add(other) {
    for (const side of [0, 1]) {
      this.weights[side] += other.weights[side];
      this.samples[side] += other.samples[side];
      this.waiting[side] += other.waiting[side];
    }
  }
}

class Box {
  #children;

  constructor({ label, isInlined, amount, expand }, side, parent, start) {
    Object.assign(this, { label, isInlined, amount, expand, side, parent, start });
    this.weight = amount.weights[side];
    this.depth = parent ? parent.depth + 1 : 0;
  }

  get children() {
    let start = this.start;
    return (this.#children ??= this.expand().map((part) => {
      const box = new Box(part, this.side, this, start);
      start += box.weight;
      return box;
    }));
  }
}

function rootFirst(nodes, leaves) {
  for (const node of nodes) node.amount = new Amount();
  for (const leaf of leaves) leaf.node.amount.addLeaf(leaf);
  for (let index = nodes.length - 1; index > 0; index--) nodes[index].caller.amount.add(nodes[index].amount);
  const part = (node) => ({ ...node, expand: () => node.callees.map(part) });
  return part(nodes[0]);
}

// Each walk goes from a leaf up to the root, and is at some node on the way.
function leavesFirst(nodes, leaves) {
  function part(label, walks) {
    const amount = new Amount();
    let inlined = 0;
    for (const { leaf, at } of walks) {
      amount.addLeaf(leaf);
      inlined += at.isInlined ? leaf.samples : -leaf.samples;
    }
    return { label, amount, isInlined: inlined > 0, expand: () => callers(walks) };
  }
  function callers(walks) {
    const groups = new Map();
    for (const { leaf, at } of walks) {
      if (!at.caller?.caller) continue;
      if (!groups.has(at.caller.label)) groups.set(at.caller.label, []);
      groups.get(at.caller.label).push({ leaf, at: at.caller });
    }
    const parts = Array.from(groups, ([label, group]) => part(label, group));
    return parts.sort((a, b) => b.amount.weights[1] - a.amount.weights[1]);
  }
  return part(nodes[0].label, leaves.map((leaf) => ({ leaf, at: { caller: leaf.node } })));
}

// The weight of the leaves with a matching label on their stack.
function matchingWeight(nodes, leaves, side) {
  for (const node of nodes) node.isMatched = node.label.matches || node.caller?.isMatched;
  return leaves.reduce((sum, leaf) => sum + (leaf.side === side && leaf.node.isMatched ? leaf.weight : 0), 0);
}

// As Yardstick::growth in noise.rs.
function growth({ weights, samples }) {
  if (!data.yardstick || samples[0] + samples[1] < 20) return 0;
  const { scale, threshold, periods } = data.yardstick;
  const [before, after, steps] = [weights[0], weights[1] / scale, [periods[0], periods[1] / scale]];
  const common = (before / steps[0] + after / steps[1]) / (1 / steps[0] + 1 / steps[1]);
  const isSignificant = Math.abs(after - before) > threshold * Math.sqrt(common * (steps[0] + steps[1]));
  return isSignificant ? (after - before) / Math.max(before, after) : 0;
}
