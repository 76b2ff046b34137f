"""Signals, forks, threads and the exit, each in a Python of its own."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mcpool
from shop import PATIENCE, eventually, is_running


@pytest.fixture
def start(shop):
    """Starts a script that has `mcpool` and `config`. Its server does not end by itself."""
    started = []

    def start(script):
        config = shop.config({"args": [*shop.entry["args"], "--stays"]})
        source = (
            f"import asyncio, os, sys, time, mcpool\nconfig = {config!r}\n{textwrap.dedent(script)}"
        )
        env = os.environ | {"PYTHONPATH": str(Path(mcpool.__file__).parent.parent)}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        started.append(
            subprocess.Popen([sys.executable, "-c", source], env=env, text=True, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate(timeout=PATIENCE)


def wait_for_servers_end(shop):
    eventually(lambda: not any(is_running(it["pid"]) for it in shop.events("start")))


@pytest.mark.parametrize(
    "script",
    [
        "mcpool.Pool(config).agent().call('shop__hang')",
        "with mcpool.Pool(config) as pool: pool.agent().call('shop__hang')",
        "asyncio.run(mcpool.AsyncPool(config).agent().call('shop__hang'))",
    ],
)
def test_ctrl_c_reaches_the_server(start, shop, script):
    # A shell's background job inherits an ignored SIGINT, which Python then leaves alone.
    catch = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start(f"{catch}\n{script}")
    eventually(shop.called)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=PATIENCE)[1]
    assert shop.events("cancelled")
    wait_for_servers_end(shop)


def test_the_exit_waits_for_no_call_and_no_callback(start, shop):
    process = start("""
        import threading
        agent, asked = mcpool.Pool(config).agent().session("c1"), threading.Event()
        def elicit(_):
            asked.set()
            time.sleep(3600)
        asking = lambda: agent.call("shop__ask_name", on_elicit=elicit)
        threading.Thread(target=asking, daemon=True).start()
        asked.wait()
    """)
    assert process.communicate(timeout=PATIENCE) == ("", "") and process.returncode == 0
    wait_for_servers_end(shop)


def test_a_forked_child_gets_an_error_and_harms_nothing(start, shop):
    process = start("""
        import gc
        with mcpool.Pool(config) as pool:
            agent = pool.agent()
            agent.call("shop__echo")
            if child := os.fork():
                assert os.waitpid(child, 0)[1] == 0
                agent.call("shop__echo")
            else:
                for attempt in [lambda: agent.call("shop__echo"), lambda: mcpool.Pool(config)]:
                    try:
                        attempt()
                    except mcpool.ForkedError as error:
                        print(error)
        del pool, agent
        gc.collect()
    """)
    output, errors = process.communicate(timeout=PATIENCE)
    assert output.count("only after the fork") == 2 and process.returncode == 0, errors
    before, after = (event["pid"] for event in shop.events("call"))
    assert before == after


def test_a_child_that_was_forked_before_any_pool_makes_its_own(start, shop):
    process = start("""
        if child := os.fork():
            sys.exit(os.waitpid(child, 0)[1])
        print(mcpool.Pool(config).agent().call("shop__refund").text)
    """)
    assert process.communicate(timeout=PATIENCE) == ("refunded\n", "")


def test_servers_end_with_a_killed_parent_whose_forked_child_lives(start, shop):
    process = start("""
        pool = mcpool.Pool(config)
        pool.agent().call("shop__echo")
        if not os.fork():
            print(os.getpid(), flush=True)
        sys.stdin.read()
    """)
    child = int(process.stdout.readline())
    process.kill()
    wait_for_servers_end(shop)
    assert is_running(child)


def test_importing_loads_no_heavy_module():
    script = "import json, sys, mcpool; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=Path(mcpool.__file__).parent.parent
        )
    )
    assert not {"asyncio", "mcp", "pydantic", "typing_extensions"} & set(loaded)


def test_threads_share_a_pool_and_wait_without_the_gil(shop):
    with mcpool.Pool(shop.config()) as pool, ThreadPoolExecutor(8) as threads:
        agent = pool.agent()
        waiting = threads.submit(agent.call, "shop__hang")
        eventually(shop.called)
        results = threads.map(
            lambda n: agent.call("shop__echo", {"n": n}).structured["n"], range(50)
        )
        assert list(results) == list(range(50)) and not waiting.done()
        pool.close(drain=False)
        assert isinstance(waiting.exception(PATIENCE), mcpool.CallError)


async def test_a_pool_is_entered_in_one_task_and_left_in_another(shop):
    pool = await asyncio.create_task(mcpool.AsyncPool(shop.config()).__aenter__())
    await pool.agent().call("shop__echo")
    await asyncio.create_task(pool.__aexit__(None, None, None))
    assert not is_running(shop.events("start")[0]["pid"])


def test_a_pool_that_is_dropped_stops_its_servers(shop):
    mcpool.Pool(shop.config()).agent().call("shop__echo")
    wait_for_servers_end(shop)
