import { crc32, deflateSync } from "node:zlib";
import type {
  AudioContent,
  CallToolResult,
  EmbeddedResource,
  ImageContent,
  InputRequiredResult,
  ServerContext,
  TextContent,
} from "@modelcontextprotocol/server";

export type Outcome = CallToolResult | InputRequiredResult;

export interface Tool {
  description: string;
  /** The names of the tool's required string arguments. */
  takes?: string[];
  /** The input schema, in place of one for `takes`. */
  schema?: Record<string, unknown>;
  run(context: ServerContext, args: Record<string, unknown>): Outcome | Promise<Outcome>;
}

export function text(value: string): TextContent {
  return { type: "text", text: value };
}

export function says(value: string): CallToolResult {
  return { content: [text(value)] };
}

export function embedded(uri: string, mimeType: string, value: string): EmbeddedResource {
  return { type: "resource", resource: { uri, mimeType, text: value } };
}

function pngChunk(type: string, data: Buffer): Buffer {
  const chunk = Buffer.concat([Buffer.alloc(4), Buffer.from(type), data, Buffer.alloc(4)]);
  chunk.writeUInt32BE(data.length);
  chunk.writeUInt32BE(crc32(chunk.subarray(4, -4)), chunk.length - 4);
  return chunk;
}

/** One red pixel. */
export const image: ImageContent = {
  type: "image",
  mimeType: "image/png",
  data: Buffer.concat([
    Buffer.from("\x89PNG\r\n\x1a\n", "latin1"),
    pngChunk("IHDR", Buffer.from([0, 0, 0, 1, 0, 0, 0, 1, 8, 2, 0, 0, 0])),
    pngChunk("IDAT", deflateSync(Buffer.from([0, 255, 0, 0]))),
    pngChunk("IEND", Buffer.alloc(0)),
  ]).toString("base64"),
};

/** Two samples of silence: 8 kHz, 8 bits, mono. */
export const audio: AudioContent = {
  type: "audio",
  mimeType: "audio/wav",
  data: Buffer.from(
    "RIFF\x26\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data\x02\0\0\0\x80\x80",
    "latin1",
  ).toString("base64"),
};
