"""The shop without resources and prompts, and with awkward names and a list that changes."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import shop_server as shop

LISTED = shop.ANSWERS["tools/list"]["tools"]


def offer(name, tool, **definition):
    shop.TOOLS[name] = tool
    LISTED.append({"name": name, "inputSchema": {"type": "object"}, **definition})


def grow(arguments, meta):
    offer("grown", shop.refund)
    LISTED[:] = [tool for tool in LISTED if tool["name"] != "grow"]
    shop.send(method="notifications/tools/list_changed")
    return shop.text("grew")


def confirm(arguments, meta):
    form = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
    return shop.text(shop.ask("elicitation/create", form))


shop.ANSWERS["initialize"]["capabilities"] = {"tools": {"listChanged": True}}
nullable = {
    "type": "object",
    "properties": {"a": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
}
offer("get-item.v2", shop.echo, inputSchema=nullable)
offer("long_" * 16, shop.refund)
offer("list_resources", shop.refund)
offer("where", lambda arguments, meta: shop.text([os.getcwd(), sys.argv[2:]]))
offer("blocks", lambda arguments, meta: arguments)
offer("grow", grow)
offer("confirm", confirm)
shop.main()
