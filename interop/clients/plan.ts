// What the TypeScript clients share. `harness/clients.py` defines the plan and the report.

export interface Plan {
  era: "legacy" | "modern";
  transport: "http" | "sse" | "stdio";
  url: string;
  headers: Record<string, string>;
  command: string[];
  env: Record<string, string>;
  answer: string;
  calls: Call[];
}

export interface Call {
  name: string;
  arguments: Record<string, unknown>;
}

export const plan: Plan = JSON.parse(process.argv[2]);

export const requestInit = { headers: plan.headers };
export const capabilities = { elicitation: {}, sampling: {}, roots: {} };
export const elicited = { action: "accept", content: { name: plan.answer } } as const;
export const roots = { roots: [{ uri: `file:///${plan.answer}` }] };
export const sampled = {
  role: "assistant",
  model: "none",
  content: { type: "text", text: plan.answer },
} as const;

export async function report(
  version: string | undefined,
  tools: { name: string }[],
  call: (params: Call, onprogress: () => void) => Promise<unknown>,
): Promise<void> {
  const outcomes = [];
  for (const params of plan.calls) {
    let progress = 0;
    try {
      const result = await call(params, () => progress++);
      outcomes.push({ result, progress });
    } catch (error) {
      outcomes.push({ error: String(error), progress });
    }
  }
  console.log(JSON.stringify({ version, tools: tools.map(({ name }) => name), outcomes }));
}
