// The tools of both eras, and those that ask their questions in the legacy way.
import { setTimeout as sleep } from "node:timers/promises";
import type { ElicitRequestFormParams, ServerContext } from "@modelcontextprotocol/server";
import { audio, embedded, image, type Outcome, says, type Tool, text } from "./content.ts";

type Schema = ElicitRequestFormParams["requestedSchema"];

/** Calls `report` for each step, with the pause that lets a client see them arrive one by one. */
async function paced<T>(steps: T[], report: (step: T) => Promise<void>): Promise<Outcome> {
  for (const step of steps) {
    await report(step);
    await sleep(50);
  }
  return says("Done");
}

const logging: Tool = {
  description: "Logs three messages",
  run: ({ mcpReq }) =>
    paced(["Tool execution started", "Tool processing data", "Tool execution completed"], (line) =>
      mcpReq.log("info", line),
    ),
};

export const commonTools: Record<string, Tool> = {
  test_simple_text: {
    description: "Returns text",
    run: () => says("This is a simple text response for testing."),
  },
  test_image_content: { description: "Returns an image", run: () => ({ content: [image] }) },
  test_audio_content: { description: "Returns audio", run: () => ({ content: [audio] }) },
  test_embedded_resource: {
    description: "Returns a resource",
    run: () => ({ content: [embedded("test://embedded-resource", "text/plain", "Embedded text")] }),
  },
  test_multiple_content_types: {
    description: "Returns text, an image and a resource",
    run: () => ({
      content: [
        text("Three kinds of content"),
        image,
        embedded("test://mixed-content-resource", "application/json", '{"value":123}'),
      ],
    }),
  },
  test_error_handling: {
    description: "Fails",
    run: () => ({ ...says("This tool always fails"), isError: true }),
  },
  greet: { description: "Greets", takes: ["name"], run: (_, { name }) => says(`Hello, ${name}!`) },
  mirrored: {
    description: "Has an argument that a header mirrors",
    schema: { properties: { region: { type: "string", "x-mcp-header": "Region" } } },
    run: (_, { region }) => says(`${region}`),
  },
  json_schema_2020_12_tool: {
    description: "Has keywords of JSON Schema 2020-12",
    schema: {
      $schema: "https://json-schema.org/draft/2020-12/schema",
      $defs: { address: { $anchor: "addressDef", type: "object" } },
      properties: { address: { $ref: "#/$defs/address" } },
      allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
      if: { required: ["address"] },
      // biome-ignore lint/suspicious/noThenProperty: it is a keyword of JSON Schema.
      then: { required: ["phone"] },
      else: { required: ["email"] },
      additionalProperties: false,
    },
    run: () => says("Done"),
  },
  test_tool_with_logging: logging,
  test_logging_tool: logging,
  test_tool_with_progress: {
    description: "Reports progress three times",
    run: ({ mcpReq }) =>
      paced([0, 50, 100], async (progress) => {
        const progressToken = mcpReq._meta?.progressToken;
        if (progressToken === undefined) return;
        const params = { progressToken, progress, total: 100 };
        await mcpReq.notify({ method: "notifications/progress", params });
      }),
  },
};

async function elicit(context: ServerContext, message: string, schema: Schema): Promise<Outcome> {
  const params = { message, requestedSchema: schema };
  const { action, content } = await context.mcpReq.send({ method: "elicitation/create", params });
  return says(`Elicitation completed: action=${action}, content=${JSON.stringify(content)}`);
}

function titled(noun: string): { const: string; title: string }[] {
  return ["First", "Second", "Third"].map((rank, index) => ({
    const: `value${index + 1}`,
    title: `${rank} ${noun}`,
  }));
}

const OPTIONS = ["option1", "option2", "option3"];

export const legacyTools: Record<string, Tool> = {
  test_reconnection: {
    description: "Logs first, so that a gateway answers with a stream",
    run: (context) => logging.run(context, {}),
  },
  test_sampling: {
    description: "Asks the client's model",
    takes: ["prompt"],
    async run({ mcpReq }, { prompt }) {
      const params = { messages: [{ role: "user", content: text(`${prompt}`) }], maxTokens: 100 };
      const { content } = await mcpReq.send({ method: "sampling/createMessage", params });
      return says(`LLM response: ${JSON.stringify(content)}`);
    },
  },
  test_elicitation: {
    description: "Asks the user",
    takes: ["message"],
    run: (context, { message }) =>
      elicit(context, `${message}`, {
        type: "object",
        properties: { username: { type: "string" }, email: { type: "string" } },
        required: ["username", "email"],
      }),
  },
  test_elicitation_sep1034_defaults: {
    description: "Asks with a default for each primitive type",
    run: (context) =>
      elicit(context, "Check these values", {
        type: "object",
        properties: {
          name: { type: "string", default: "John Doe" },
          age: { type: "integer", default: 30 },
          score: { type: "number", default: 95.5 },
          status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
          verified: { type: "boolean", default: true },
        },
      }),
  },
  test_elicitation_sep1330_enums: {
    description: "Asks with each form of enum",
    run: (context) =>
      elicit(context, "Choose", {
        type: "object",
        properties: {
          untitledSingle: { type: "string", enum: OPTIONS },
          titledSingle: { type: "string", oneOf: titled("Option") },
          legacyEnum: {
            type: "string",
            enum: ["opt1", "opt2", "opt3"],
            enumNames: ["Option One", "Option Two", "Option Three"],
          },
          untitledMulti: { type: "array", items: { type: "string", enum: OPTIONS } },
          titledMulti: { type: "array", items: { anyOf: titled("Choice") } },
        },
      }),
  },
};
