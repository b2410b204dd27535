/** @param {{directory: string}} project */
export const Execgate = async ({ directory }) => {
  const place = { session_id: directory, cwd: directory, project: directory };
  /** @type {unknown} */
  let fault = new Error("execgate: opencode did not take the gate's shell");
  /** @type {string | undefined} */
  let model;
  return {
    /** @param {{shell?: string}} config */
    async config(config) {
      try {
        config.shell = `${await ask({ ...place, hook_event_name: "ShellRequest" })}/bash`;
        fault = undefined;
      } catch (error) {
        fault = new Error(`${/** @type {Error} */ (error).message}\nThen restart opencode.`);
      }
    },
    /** @param {{agent: string, model: {providerID: string, id: string}}} input */
    async "chat.params"(input) {
      if (input.agent !== "title") model = `${input.model.providerID}/${input.model.id}`;
    },
    /**
     * @param {{tool: string}} call
     * @param {{args: unknown}} input
     */
    async "tool.execute.before"({ tool }, { args }) {
      if (fault) throw fault;
      await ask({ ...place, model, tool_name: tool, tool_input: args });
    },
  };
};
