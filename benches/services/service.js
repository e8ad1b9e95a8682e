// A service that keeps compiling new code, and forking workers that do the same. Usage: service.js SECONDS
const { fork } = require("child_process");

let number = 0;
function serve() {
  const name = `generated_${number++}`;
  const body = `let x = ${number}; for (let i = 0; i < 2e5; i++) x = (x * 31 + i) % 1000003; return x;`;
  new Function(`return function ${name}() { ${body} }`)()();
}

setInterval(serve, 50);
if (!process.send) setInterval(() => fork(__filename, ["1"]), 5000);
setTimeout(() => process.exit(), 1000 * process.argv[2]);
