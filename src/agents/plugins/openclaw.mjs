const LONGEST_WAIT_MS = 600_000;

/**
 * Whether a command would run on a node or in a container, where the shim is not its shell.
 * @param {any} config
 * @param {string} agentId
 * @param {{host?: string, node?: string}} params
 */
function isRemote(config, agentId, params) {
  const agent = config.agents?.entries?.[agentId];
  const hosts = [params.host, agent?.tools?.exec?.host, config.tools?.exec?.host];
  const sandbox = (agent?.sandbox ?? config.agents?.defaults?.sandbox)?.mode ?? "off";
  const host = hosts.find((host) => host && host !== "auto");
  return Boolean(params.node) || (host ? host !== "gateway" : sandbox !== "off");
}

/**
 * @param {any} api
 * @param {{toolName: string, toolKind?: string, params: object}} call
 * @param {{agentId?: string, abortSignal?: AbortSignal}} context
 */
async function check(api, call, { agentId = "main", abortSignal }) {
  const project = api.runtime.agent.resolveAgentWorkspaceDir(api.config, agentId);
  const model = api.config.agents?.entries?.[agentId]?.model ?? api.config.agents?.defaults?.model;
  const place = { session_id: agentId, member: agentId, cwd: project, project };
  if (call.toolName === "exec" && !process.env.SHELL?.endsWith("/execgate-sh")) {
    process.env.SHELL = `${await ask({ ...place, hook_event_name: "ShellRequest" })}/execgate-sh`;
  }
  const event = {
    ...place,
    model: typeof model === "string" ? model : model?.primary,
    tool_name: call.toolKind === "code_mode_exec" ? call.toolKind : call.toolName,
    tool_input: call.params,
    is_remote: isRemote(api.config, agentId, call.params),
  };
  await ask(event, abortSignal);
}

export default {
  id: "execgate",
  name: "execgate",
  /** @param {any} api */
  register(api) {
    /** @type {(call: any, context: any) => Promise<object | void>} */
    const beforeToolCall = (call, context) =>
      check(api, call, context).catch((error) => ({ block: true, blockReason: error.message }));
    api.on("before_tool_call", beforeToolCall, { timeoutMs: LONGEST_WAIT_MS });
  },
};
