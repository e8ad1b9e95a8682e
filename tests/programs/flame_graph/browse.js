// Uses flame graphs in a headless browser, with real mouse and key events.
// Usage: node browse.js chromium|firefox FILE_OF_SCENARIOS [SCENARIO...]
// NODE_PATH must lead to puppeteer-core. The graphs, and all that the browser writes, are in the working directory.
const assert = require("assert");
const fs = require("fs");
const path = require("path");
const puppeteer = require("puppeteer-core");
const { Graph } = require("./graph.js");

// A loaded machine may be very slow, so this only keeps a broken test from waiting for ever.
const TIMEOUT = 180_000;

const BROWSERS = {
  chromium: {
    browser: "chrome",
    executablePath: "/usr/bin/chromium",
    pipe: true,
    ignoreDefaultArgs: ["--hide-scrollbars"],
    args: ["--no-sandbox", "--disable-gpu", "--disable-component-update", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"],
  },
  firefox: {
    browser: "firefox",
    executablePath: "/usr/bin/firefox-esr",
    extraPrefsFirefox: {
      "app.normandy.enabled": false,
      "app.update.enabled": false,
      "datareporting.healthreport.uploadEnabled": false,
      "datareporting.policy.dataSubmissionEnabled": false,
      "datareporting.usage.uploadEnabled": false,
      "extensions.systemAddon.update.enabled": false,
      "network.captive-portal-service.enabled": false,
      "network.connectivity-service.enabled": false,
      "network.dns.disabled": true,
      "network.proxy.type": 0,
      "toolkit.telemetry.enabled": false,
      "toolkit.telemetry.unified": false,
    },
  },
};

function launch(name) {
  const home = fs.mkdtempSync(path.resolve(name));
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    TMPDIR: home,
    MOZ_CRASHREPORTER_DISABLE: "1",
    DBUS_SESSION_BUS_ADDRESS: "disabled:",
    DBUS_SYSTEM_BUS_ADDRESS: "disabled:",
  };
  const userDataDir = path.join(home, "profile");
  return puppeteer.launch({ ...BROWSERS[name], env, userDataDir, timeout: TIMEOUT, protocolTimeout: TIMEOUT });
}

async function main(browserName, file, ...chosen) {
  const scenarios = require(`./${file}.js`);
  const browser = await launch(browserName);
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(TIMEOUT);
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    const graph = new Graph(page);
    // One failure does not hide the others, since starting a browser takes longer than most scenarios.
    for (const name of chosen.length > 0 ? chosen : Object.keys(scenarios)) {
      try {
        await scenarios[name](graph);
        assert.deepEqual(errors.splice(0), []);
      } catch (error) {
        console.error(`${name} has failed in ${browserName}:`, error.stack);
        process.exitCode = 1;
      }
    }
  } finally {
    await browser.close();
  }
}

main(...process.argv.slice(2));
