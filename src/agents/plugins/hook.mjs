// Written by execgate. To remove it, run `execgate setup AGENT --undo`.

import { execFile } from "node:child_process";

const HOOK = ["execgate-shim"];

/**
 * Resolves to the gate's output. Rejects with its refusal, or if there is no answer.
 * @param {object} event
 * @param {AbortSignal} [signal]
 * @returns {Promise<string>}
 */
function ask(event, signal) {
  return new Promise((resolve, reject) => {
    const hook = execFile(HOOK[0], HOOK.slice(1), { signal }, (error, stdout, stderr) =>
      error
        ? reject(new Error(stderr.trim() || `execgate: nothing was run: ${error.message}`))
        : resolve(stdout),
    );
    // A hook that ends before it has read its input is reported above.
    hook.stdin?.on("error", () => {}).end(JSON.stringify(event));
  });
}
