// Reads what `Page::data_for_scripts` in mod.rs has written.
const svg = document.documentElement;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

const labels = data.labels.map(([name, location, kind, shade, note, isLibrary, functionId], index) => {
  // A label that is no function, such as a program's, is the same only as itself.
  const identity = functionId ?? `label ${index}`;
  return { index, name, location, kind, shade, note, isLibrary, identity };
});

// These are the sides of a comparison. A single profile has only the side AFTER.
const BEFORE = 0;
const AFTER = 1;

async function decompress(base64) {
  const packed = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// Reads the format that packing.rs describes, and gives a tree. A tree has `nodes`, in which the root is first and callers
// come before their callees, and `leaves`, each of which is some samples whose stacks end in one node.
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
    return {
      node,
      weight,
      samples,
      thread: series >> 5,
      state: data.stateNames[(series >> 2) & 7],
      isService: (series & 2) !== 0,
      side: series & 1 ? BEFORE : AFTER,
    };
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
