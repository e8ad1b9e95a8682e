// V8's perf flags also start an empty log for each thread, in the working directory. The flag that says
// otherwise is not allowed in NODE_OPTIONS.
const fs = require("fs");

if (!process.execArgv.some((flag) => /^--(prof|log)/.test(flag))) {
  try {
    for (const name of fs.readdirSync(".")) {
      if (name.startsWith("isolate-") && name.endsWith(`-${process.pid}-v8.log`)) fs.unlinkSync(name);
    }
  } catch {
    // The program must run all the same.
  }
}
