"""A real FastAPI program as a server. It is here because this environment has FastAPI."""

import base64
import json
import socket
import threading
from typing import Annotated

import pytest
import uvicorn
from fastapi import Cookie, FastAPI, Form, Header, HTTPException, Query, Response, UploadFile
from pydantic import BaseModel

import mcpool

app = FastAPI()
BYTES = bytes(range(256))


class Part(BaseModel):
    name: str
    serial: int | None = None
    parts: list["Part"] = []


@app.get("/things/{thing}", operation_id="read")
def read(
    thing: str,
    tag: Annotated[list[str], Query()],
    x_note: Annotated[str, Header()],
    theme: Annotated[str, Cookie()],
):
    return [thing, tag, x_note, theme]


@app.post("/parts", operation_id="create")
def create(part: Part) -> Part:
    if part.name == "taken":
        raise HTTPException(409, "That name is taken.")
    return part


@app.post("/notes", operation_id="note")
def note(text: Annotated[str, Form()], marks: Annotated[list[int], Form()]):
    return [text, marks]


@app.post("/files", operation_id="upload")
async def upload(files: list[UploadFile], title: Annotated[str, Form()]):
    return [title, [[file.filename, (await file.read()).hex()] for file in files]]


@app.get("/logo", operation_id="logo")
def logo():
    return Response(BYTES, media_type="image/png")


@pytest.fixture(scope="module")
def api():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        entry = {"openapi": f"{url}/openapi.json", "url": url}
        try:
            with mcpool.Pool(
                {"mcp_servers": {"api": entry}, "startup_wait": 60}, home=False
            ) as pool:
                yield pool.agent()
        finally:
            server.should_exit = True
            thread.join()


ODD = "a b?c#d&e=%41é"
TREE = {"name": "a", "serial": 2**70, "parts": [{"name": "b", "serial": None, "parts": []}]}
FILES = [{"base64": base64.b64encode(BYTES).decode(), "filename": "a.bin"}, "hi"]


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        (
            "read",
            {"thing": ODD, "tag": [ODD, "b"], "x-note": "hi", "theme": "dark"},
            [ODD, [ODD, "b"], "hi", "dark"],
        ),
        ("create", TREE, TREE),
        ("note", {"text": ODD, "marks": [1, 2]}, [ODD, [1, 2]]),
        (
            "upload",
            {"title": ODD, "files": FILES},
            [ODD, [["a.bin", BYTES.hex()], ["files", b"hi".hex()]]],
        ),
    ],
)
def test_the_program_gets_what_the_model_gave(api, tool, arguments, expected):
    told = api.toolset("anthropic").call(f"api__{tool}", arguments)
    assert json.loads(told.text) == expected


def test_errors_and_images_reach_the_model(api):
    taken = api.call("api__create", {"name": "taken"})
    assert taken.is_error
    assert taken.text == 'HTTP 409 Conflict\n{"detail":"That name is taken."}'
    assert "Field required" in api.call("api__create", {}).text
    image = api.call("api__logo").content[0]
    assert (image["mimeType"], base64.b64decode(image["data"])) == ("image/png", BYTES)
