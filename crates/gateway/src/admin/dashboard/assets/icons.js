// Line icons, each one path on a grid of 20.

import { svg } from "./dom.js";

const PATHS = {
  account: "M10 10a3.2 3.2 0 100-6.4 3.2 3.2 0 000 6.4M4 17c.5-3 3-4.5 6-4.5s5.5 1.5 6 4.5",
  agents: "M4 7h12v9H4zM10 7V3.5M7.5 11v1M12.5 11v1M2 10.5v2M18 10.5v2",
  approvals: "M10 17.5a7.5 7.5 0 100-15 7.5 7.5 0 000 15M6.8 10.2l2.2 2.2 4.2-4.6",
  audit: "M5 2.5h10v15H5zM8 6.5h4M8 10h4M8 13.5h2",
  calls: "M2 10h3.5L8 4l4 12 2.5-6H18",
  connect: "M7 2.5V6M13 2.5V6M5 6h10v3a5 5 0 01-10 0zM10 14v3.5",
  keys: "M6.5 17a3.5 3.5 0 100-7 3.5 3.5 0 000 7M9 11l7.5-7.5M14 6l2.5 2.5",
  menu: "M3 5h14M3 10h14M3 15h14",
  "my-calls": "M7 5h10M7 10h10M7 15h10M3 5h.1M3 10h.1M3 15h.1",
  nodes: "M7.5 2.5h5v5h-5zM2.5 12.5h5v5h-5zM12.5 12.5h5v5h-5zM10 7.5V10M5 12.5V10h10v2.5",
  people:
    "M7.5 9.5a3 3 0 100-6 3 3 0 000 6M2 16.5c.5-3 2.5-4.2 5.5-4.2s5 1.2 5.5 4.2M13.5 4a3 3 0 010 5.2M15.5 12.8c1.5.6 2.2 1.8 2.5 3.7",
  pins: "M7 3h6M8 3v5l-3 4h10l-3-4V3M10 12v5.5",
  prompts: "M3 4h14v10H9l-4 3v-3H3zM7 9h6",
  resources: "M2.5 4.5H8l2 2h7.5v9.5h-15z",
  rules: "M10 2.5L16.5 5v5c0 3.5-2.5 6.2-6.5 7.5C6 16.2 3.5 13.5 3.5 10V5z",
  secrets: "M4.5 9h11v8h-11zM7 9V6a3 3 0 016 0v3M10 12v2",
  servers: "M3 3.5h14v5H3zM3 11.5h14v5H3zM6 6h.1M6 14h.1",
  sessions: "M10 17.5a7.5 7.5 0 100-15 7.5 7.5 0 000 15M10 6v4l2.8 1.8",
  tools: "M2.5 4h15v12h-15zM6 8l2.5 2L6 12M10.5 12.5H14",
};

export const icon = (name) =>
  svg(
    "svg",
    { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
