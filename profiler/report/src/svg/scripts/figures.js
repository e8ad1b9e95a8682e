// Puts the amount of a box into words. The tooltips are the same as those of figures.rs.

// Rust rounds an exact half to the even digit, and `toFixed` rounds it up. The graph must agree with the tables.
function rounded(value, decimals) {
  const halves = value * 2 ** (decimals + 1);
  const isExactHalf = halves % 2 === 1;
  if (!isExactHalf) return value.toFixed(decimals);
  const scale = 10 ** decimals;
  return ((2 * Math.round((value * scale) / 2)) / scale).toFixed(decimals);
}

const percent = (weight, whole) => `${rounded((100 * weight) / (whole || 1), 2)}%`;
const seconds = (weight) => `${rounded(weight * data.figures.secondsPerWeight, 3)} s`;

// Gives the state of all the samples that are shown, unless they are in several.
function onlyState() {
  if (view.state !== "") return view.state;
  return data.states.length === 1 ? data.states[0] : undefined;
}

function describeShare(weight) {
  const share = percent(weight, root.weight);
  if (data.figures.kind === "events") return `${share} of the events`;
  if (isComparison) return `${share} of the run ${view.before ? "before" : "after"}`;
  return `${share} of the time`;
}

function tooltipOf(box) {
  if (isComparison) return `${box.label.name} (${describeChange(box)})`;
  const amount = data.figures.kind === "wall" ? seconds(box.weight) : `${box.amount.samples[box.side]} samples`;
  return `${box.label.name} (${amount}, ${percent(box.weight, root.weight)})`;
}

function describeWallTime({ amount, side, weight }) {
  const state = onlyState();
  // The weight of a holder is not its own time, and can be far more than that.
  if (state === "holding") return `${seconds(weight)} that others waited for its lock`;
  if (state) return `${seconds(weight)} ${state}`;
  const blocked = amount.blocked[side];
  const preempted = amount.preempted[side];
  const parts = [];
  for (const [name, part] of Object.entries({ running: weight - blocked - preempted, blocked, preempted })) {
    if (part > 0) parts.push(`${seconds(part)} ${name}`);
  }
  return `${seconds(weight)} (${parts.join(", ")})`;
}

function describeAmount(box) {
  if (isComparison) return describeChange(box);
  if (data.figures.kind === "wall") return describeWallTime(box);
  const samples = `${box.amount.samples[box.side]} samples`;
  return data.figures.kind === "cpu" ? `${seconds(box.weight)}, ${samples}` : samples;
}

// Gives the first line of the details.
function figuresOf(box) {
  const parts = [describeAmount(box), describeShare(box.weight)];
  if (zoomed !== root && box.depth > zoomed.depth) parts.push(`${percent(box.weight, zoomed.weight)} of the zoom`);
  if (box.isInlined) parts.push("inlined here");
  if (box.label.note) parts.push(`own time: ${box.label.note}`);
  return parts.join(" · ");
}

// Gives the name and the location, as the tables write them.
function captionOf({ name, location }) {
  return location ? `${name}  (${location})` : name;
}
