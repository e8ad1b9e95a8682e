// Compiles hot.ts in memory, as tsx and ts-node do, and runs it for half a second. With argv[2], it adds a source map.
const ts = require(process.env.TYPESCRIPT), filename = `${process.cwd()}/hot.ts`;
const compilerOptions = { inlineSourceMap: process.argv[2] === "mapped", removeComments: true };
const { outputText } = ts.transpileModule(require("fs").readFileSync(filename, "utf8"), { compilerOptions, fileName: "hot.ts" });
require("vm").runInThisContext(outputText, { filename });
