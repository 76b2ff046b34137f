"""Code mode and search by meaning, through a toolset."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import mcpool


async def test_a_scripts_calls_pass_the_pools_checks(shop):
    def check(call):
        return mcpool.Deny("Too many.") if call.arguments.get("n") == 2 else mcpool.Allow()

    async with mcpool.AsyncPool(shop.config(expose="code"), policies=[check]) as pool:
        tools = await pool.agent().toolset("anthropic")
        code = """
            console.log(await tools.shop__echo({n: 2n ** 70n}));
            await tools.shop__echo({n: 2})"""
        told = await tools.call("run_code", {"code": code})
    assert told.is_error
    assert str(2**70) in told.text
    assert "(denied, from shop__echo) at line 3" in told.text


class Embeddings(BaseHTTPRequestHandler):
    """A model for which a parrot is an echo."""

    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        near = [float("echo" in text or "parrot" in text) for text in texts]
        data = [{"index": at, "embedding": [it, 1 - it]} for at, it in enumerate(near)]
        self.send_response(200 if self.path == "/v1/embeddings" else 404)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())


def test_an_endpoint_ranks_the_tools_and_its_failure_is_raised_only_on_request(shop):
    with ThreadingHTTPServer(("127.0.0.1", 0), Embeddings) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def config(path):
            search = {"url": f"http://127.0.0.1:{server.server_port}/{path}", "model": "m"}
            return shop.config(expose="search", search=search)

        def best(agent, query):
            told = agent.toolset("openai").call("search_tools", {"query": query, "limit": 1})
            return [tool["name"] for tool in json.loads(told.text)["tools"]]

        with mcpool.Pool(config("v1")) as pool:
            pool.agent().wait_for_search()
            assert best(pool.agent(), "parrot") == ["shop__echo"]
        with mcpool.Pool(config("gone")) as pool:
            with pytest.raises(mcpool.UnavailableError, match="HTTP 404"):
                pool.agent().wait_for_search()
            assert best(pool.agent(), "echo") == ["shop__echo"]
        server.shutdown()
