import {
  type ContentBlock,
  type GetPromptResult,
  type InputRequiredResult,
  inputRequired,
  ProtocolError,
  ProtocolErrorCode,
  ResourceNotFoundError,
  Server,
  type ServerContext,
  type ServerNotifier,
} from "@modelcontextprotocol/server";
import { embedded, image, says, type Tool, text } from "./content.ts";
import { answers, form, modernTools, rounds } from "./questions.ts";
import { TASKS, taskTools } from "./tasks.ts";
import { commonTools, legacyTools } from "./tools.ts";

interface Prompt {
  description: string;
  takes?: string[];
  get(args: Record<string, string>, context: ServerContext): GetPromptResult | InputRequiredResult;
}

function messages(...blocks: ContentBlock[]): GetPromptResult {
  return { messages: blocks.map((content) => ({ role: "user", content })) };
}

const prompts: Record<string, Prompt> = {
  test_simple_prompt: { description: "Has no arguments", get: () => messages(text("A prompt")) },
  test_prompt_with_arguments: {
    description: "Repeats its arguments",
    takes: ["arg1", "arg2"],
    get: ({ arg1, arg2 }) => messages(text(`arg1='${arg1}', arg2='${arg2}'`)),
  },
  test_prompt_with_embedded_resource: {
    description: "Embeds a resource",
    takes: ["resourceUri"],
    get: ({ resourceUri }) =>
      messages(embedded(resourceUri, "text/plain", "Embedded text"), text("Read this")),
  },
  test_prompt_with_image: {
    description: "Holds an image",
    get: () => messages(image, text("Describe this")),
  },
  test_input_required_result_prompt: {
    description: "Asks the user for its context",
    get(_, context) {
      const inputRequests = { user_context: form("Which context?", "context", "string") };
      const given = answers(context, inputRequests);
      return given ? messages(text(given)) : inputRequired({ inputRequests });
    },
  },
};

const resources = [
  { uri: "test://static-text", mimeType: "text/plain", text: "Static text" },
  { uri: "test://static-binary", mimeType: image.mimeType, blob: image.data },
  { uri: "test://watched-resource", mimeType: "text/plain", text: "Watched text" },
];

/** `tasks.ts` answers the calls of these before the SDK sees them. */
const tasks = Object.keys(taskTools).map((name): [string, Tool] => [
  name,
  { description: "Runs as a task", run: () => says("") },
]);

const tools = {
  legacy: { ...commonTools, ...legacyTools },
  modern: { ...commonTools, ...modernTools, ...Object.fromEntries(tasks) },
};

/** Unlisted tools that each change a list: a proxy may drop a notification of no real change. */
function triggers(notifier?: ServerNotifier): Record<string, Tool> {
  return {
    test_trigger_tool_change: {
      description: "Adds a tool",
      run() {
        tools.modern[`added_${Object.keys(tools.modern).length}`] = commonTools.test_simple_text;
        notifier?.toolsChanged();
        return says("Added a tool");
      },
    },
    test_trigger_prompt_change: {
      description: "Adds a prompt",
      run() {
        prompts[`added_${Object.keys(prompts).length}`] = prompts.test_simple_prompt;
        notifier?.promptsChanged();
        return says("Added a prompt");
      },
    },
  };
}

function named<T>(table: Record<string, T>, name: string): T {
  if (Object.hasOwn(table, name)) return table[name];
  throw new ProtocolError(ProtocolErrorCode.InvalidParams, `Unknown name: ${name}`);
}

function serveTools(server: Server, listed: Record<string, Tool>, notifier?: ServerNotifier): void {
  server.setRequestHandler("tools/list", () => ({
    tools: Object.entries(listed).map(([name, { description, takes = [], schema }]) => ({
      name,
      description,
      inputSchema: {
        type: "object" as const,
        properties: Object.fromEntries(takes.map((key) => [key, { type: "string" }])),
        required: takes,
        ...schema,
      },
    })),
  }));
  server.setRequestHandler("tools/call", ({ params }, context) =>
    named({ ...listed, ...triggers(notifier) }, params.name).run(context, params.arguments ?? {}),
  );
}

function servePrompts(server: Server): void {
  server.setRequestHandler("prompts/list", () => ({
    prompts: Object.entries(prompts).map(([name, { description, takes = [] }]) => ({
      name,
      description,
      arguments: takes.map((key) => ({ name: key, required: true })),
    })),
  }));
  server.setRequestHandler("prompts/get", ({ params }, context) =>
    named(prompts, params.name).get(params.arguments ?? {}, context),
  );
  server.setRequestHandler("completion/complete", ({ params }) => ({
    completion: { values: ["test", "text"].filter((v) => v.startsWith(params.argument.value)) },
  }));
}

function serveResources(server: Server): void {
  server.setRequestHandler("resources/list", () => ({
    resources: resources.map(({ uri, mimeType }) => ({
      uri,
      mimeType,
      name: uri,
      description: mimeType,
    })),
  }));
  server.setRequestHandler("resources/templates/list", () => ({
    resourceTemplates: [{ name: "data", uriTemplate: "test://template/{id}/data" }],
  }));
  server.setRequestHandler("resources/read", ({ params: { uri } }) => {
    const id = /^test:\/\/template\/([^/]+)\/data$/.exec(uri)?.[1];
    const found = id
      ? { uri, mimeType: "application/json", text: JSON.stringify({ id }) }
      : resources.find((resource) => resource.uri === uri);
    if (!found) throw new ResourceNotFoundError(uri);
    return { contents: [found] };
  });
  // No resource ever changes, so a subscription has nothing to record.
  server.setRequestHandler("resources/subscribe", () => ({}));
  server.setRequestHandler("resources/unsubscribe", () => ({}));
}

export function buildServer(era: "legacy" | "modern", notifier?: ServerNotifier): Server {
  const server = new Server(
    { name: "conformance-upstream", version: "1.0.0" },
    {
      capabilities: {
        tools: { listChanged: true },
        prompts: { listChanged: true },
        resources: { subscribe: true },
        completions: {},
        logging: {},
        ...(era === "modern" && { extensions: { [TASKS]: {} } }),
      },
      requestState: { verify: rounds.verify },
    },
  );
  serveTools(server, tools[era], notifier);
  servePrompts(server);
  serveResources(server);
  return server;
}
