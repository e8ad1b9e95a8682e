// Prints the milliseconds until graph.svg is drawn, and those that inverting it takes. benches/report.py runs this.
async function timing(graph) {
  const now = () => graph.page.evaluate(() => performance.now());
  await graph.open("graph.svg");
  const drawn = await now();
  await graph.press("i");
  console.log(Math.round(drawn), Math.round((await now()) - drawn));
}

module.exports = { timing };
