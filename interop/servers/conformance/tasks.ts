// The tools of the tasks extension. The SDK has no server for it, so this answers their requests.
import { randomUUID } from "node:crypto";
import {
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type InputRequests,
} from "@modelcontextprotocol/server";
import { says } from "./content.ts";
import { form } from "./questions.ts";

export const TASKS = "io.modelcontextprotocol/tasks";

type Members = Record<string, unknown>;
type Reply = { result: Members } | { error: Members };

export interface Request {
  method?: string;
  params?: {
    name?: string;
    taskId?: string;
    arguments?: Members;
    inputResponses?: Members;
    _meta?: { [CLIENT_CAPABILITIES_META_KEY]?: ClientCapabilities };
  };
}

/** What a tool does as a task. */
interface Job {
  seconds?: number;
  questions?: InputRequests;
  /** The members of the task once it has ended. */
  end: Members;
}

interface Task extends Job {
  started: number;
  isCancelled?: boolean;
}

const tasks = new Map<string, Task>();
const done = (text: string) => ({ status: "completed", result: says(text) });
const confirm = form("Go ahead?", "confirm", "boolean");

export const taskTools: Record<string, (params: NonNullable<Request["params"]>) => Job> = {
  slow_compute: (params) => ({ seconds: Number(params.arguments?.seconds), end: done("Computed") }),
  failing_job: () => ({ end: { status: "completed", result: { ...says("No"), isError: true } } }),
  protocol_error_job: () => ({ end: { status: "failed", error: { code: -32603, message: "No" } } }),
  confirm_delete: () => ({ questions: { confirm }, end: done("Deleted") }),
  multi_input: () => ({ questions: { first: confirm, second: confirm }, end: done("Both") }),
  test_tool_with_task: (params) => ({ end: done(JSON.stringify(params.inputResponses)) }),
};

function summary(taskId: string, task: Task): Members {
  const createdAt = new Date(task.started).toISOString();
  return { taskId, status: "working", createdAt, lastUpdatedAt: createdAt, ttlMs: 600_000 };
}

function progress(task: Task): Members {
  if (task.isCancelled) return { status: "cancelled" };
  if (Object.keys(task.questions ?? {}).length > 0) {
    return { status: "input_required", inputRequests: task.questions };
  }
  return Date.now() >= task.started + 1000 * (task.seconds ?? 0) ? task.end : {};
}

const complete = (members: Members = {}) => ({ result: { resultType: "complete", ...members } });

function start(name: string, params: NonNullable<Request["params"]>): Reply {
  if (!params._meta?.[CLIENT_CAPABILITIES_META_KEY]?.extensions?.[TASKS]) {
    if (name === "slow_compute") return complete({ ...says("Computed") });
    const data = { requiredCapabilities: { extensions: { [TASKS]: {} } } };
    return { error: { code: -32021, message: "This tool runs only as a task", data } };
  }
  if (name === "test_tool_with_task" && !params.inputResponses) {
    const inputRequests = { user_name: form("What is your name?", "name", "string") };
    return { result: { resultType: "input_required", inputRequests } };
  }
  const [id, task] = [randomUUID(), { ...taskTools[name](params), started: Date.now() }];
  tasks.set(id, task);
  return { result: { resultType: "task", ...summary(id, task) } };
}

/** The reply, if the request starts a task or is about one. */
export function answerTaskRequest({ method, params = {} }: Request): Reply | undefined {
  const { name = "", taskId = "" } = params;
  if (method === "tools/call" && Object.hasOwn(taskTools, name)) return start(name, params);
  if (!["tasks/get", "tasks/update", "tasks/cancel"].includes(method ?? "")) return undefined;
  const task = tasks.get(taskId);
  if (!task) return { error: { code: -32602, message: "Unknown task" } };
  if (method === "tasks/get") return complete({ ...summary(taskId, task), ...progress(task) });
  task.isCancelled ||= method === "tasks/cancel" && progress(task) !== task.end;
  for (const key of Object.keys(params.inputResponses ?? {})) delete task.questions?.[key];
  return complete();
}
