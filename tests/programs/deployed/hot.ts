// Without its types, this file has other lines.
interface Point {
  x: number;
}

type Named = Point & { name: string };

function grind(state: number): number {
  for (let step = 0; step < 100000; step++) state = (state * 31 + step) % 1000003;
  return state;
}
for (let round = 0; round < 600; round++) grind(round);
