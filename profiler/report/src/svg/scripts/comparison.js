// Judges and words the change of a box in a comparison.
//
// The reader's choices make boxes that no table has, so the verdicts cannot be worked out beforehand. Each function here
// repeats its namesake in the folder diff/, which explains the steps. A test holds the results against the table's.
const isComparison = data.figures.kind === "comparison";

// This repeats NoiseModel::differs.
function differs(weights, ratio) {
  const { periods, threshold, fewestSamples, leastChange } = data.figures;
  const samples = weights[BEFORE] / periods[BEFORE] + weights[AFTER] / periods[AFTER];
  if (samples < fewestSamples) return false;
  const periodBefore = periods[BEFORE];
  const periodAfter = periods[AFTER] / ratio;
  const commonWeight = samples / (1 / periodBefore + 1 / periodAfter);
  const variance = commonWeight * (periodBefore + periodAfter);
  const change = Math.abs(weights[AFTER] / ratio - weights[BEFORE]);
  return change > leastChange && change / Math.sqrt(variance) > threshold;
}

// This repeats Diff::shown_verdict and Judge::verdict.
function verdictOf({ label, amount: { weights } }) {
  const { unchanged, expected, unsampled } = data.figures;
  if (label.name === unsampled) return "unknown";
  const hasChanged = differs(weights, unchanged);
  if (!differs(weights, expected)) return hasChanged ? "alike" : "noise";
  const hasGrown = weights[AFTER] > unchanged * weights[BEFORE];
  const isAboveExpected = weights[AFTER] > expected * weights[BEFORE];
  if (!hasChanged && hasGrown !== isAboveExpected) return "noise";
  return hasGrown ? "slower" : "faster";
}

// This repeats Judge::growth, and Figures::class_of in figures.rs.
function colourOfChange(box) {
  const verdict = verdictOf(box);
  if (verdict !== "slower" && verdict !== "faster") return box.label.kind;
  const before = box.amount.weights[BEFORE];
  const after = box.amount.weights[AFTER] / data.figures.unchanged;
  const growth = Math.abs(after - before) / Math.max(after, before);
  return `${verdict}${Math.min(3, Math.ceil(6 * growth))}`;
}

// This repeats Diff::shown_change, and adds the verdict.
function describeChange(box) {
  const { unit, unchanged } = data.figures;
  const [before, after] = box.amount.weights;
  const shown = (weight) => `${rounded(weight / unit.divisor, unit.decimals)}${unit.suffix}`;
  let ratio = `${rounded(after / before / unchanged, 2)}x`;
  if (after === 0) ratio = "gone";
  if (before === 0) ratio = "new";
  return `${shown(before)} before, ${shown(after / unchanged)} after (${ratio}), ${verdictOf(box)}`;
}
