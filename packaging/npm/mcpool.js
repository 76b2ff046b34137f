#!/usr/bin/env node
// Runs the mcpool binary from the package for this platform, which npm has installed beside this one.

const { spawn } = require("node:child_process");

/** @returns {string} */
function findBinary() {
  const isMusl =
    process.platform === "linux" &&
    !JSON.stringify(process.report.getReport()).includes("glibcVersionRuntime");
  const name = `mcpool-${process.platform}-${process.arch}${isMusl ? "-musl" : ""}`;
  try {
    return require.resolve(`${name}/mcpool${process.platform === "win32" ? ".exe" : ""}`);
  } catch {
    console.error(
      `error: the package ${name} is not installed; install mcpool again with its optional dependencies`,
    );
    process.exit(2);
  }
}

// The report would otherwise look up the name of every open socket.
Object.assign(process.report, { excludeNetwork: true });
const child = spawn(findBinary(), process.argv.slice(2), { stdio: "inherit" });
for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
  // On Windows the console tells the child itself, and `kill` would end it at once.
  process.on(signal, () => process.platform !== "win32" && child.kill(signal));
}
child.on("error", (error) => {
  console.error(`error: mcpool did not start: ${error.message}`);
  process.exit(1);
});
child.on("exit", (code, signal) => {
  process.exit(code ?? 128 + (signal ? require("node:os").constants.signals[signal] : 0));
});
