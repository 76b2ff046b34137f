// Repeats a read of the gateway.

/**
 * Runs `task` now, and again `intervalMs` after each end. Runs never overlap, so a slow gateway
 * gets no backlog and an old answer never replaces a newer one. `onEnd` gets a run's error, if any.
 */
export function poll(task, intervalMs, onEnd) {
  let timer;
  /** `idle`, `running`, `stale` (running, and wanted again) or `stopped`. */
  let state = "idle";

  async function now() {
    if (state === "running") state = "stale";
    if (state !== "idle") return;
    clearTimeout(timer);
    state = "running";
    const error = await task().then(
      () => undefined,
      (thrown) => thrown,
    );
    if (state === "stopped") return;
    timer = setTimeout(now, state === "stale" ? 0 : intervalMs);
    state = "idle";
    onEnd(error);
  }

  function stop() {
    state = "stopped";
    clearTimeout(timer);
  }

  now();
  return { now, stop };
}
