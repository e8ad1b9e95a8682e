interface Point { x: number }
type Named = Point & { name: string };
interface Shape { corner: Named }

function hotLoop(n: number): number {
  let t: number = 0;
  for (let i = 0; i < n; i++) {
    t = (t * 31 + i) % 1000003;
  }
  return t;
}
for (let k = 0; k < 400; k++) hotLoop(1e5);
