// V8 tells profilers nothing of the functions that it inlines, so they would be missing from stacks. The
// flags against that are not allowed in NODE_OPTIONS.
const v8 = require("v8");

v8.setFlagsFromString("--no-turbo-inlining");
if (parseInt(process.versions.v8) >= 11) v8.setFlagsFromString("--no-maglev-inlining");
