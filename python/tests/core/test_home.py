"""Configs, logins and the home that the `mcpool` command shares."""

import json
import logging
import os
import subprocess

import pytest

import mcpool
from shop import eventually


def command(*arguments, stdin=""):
    line = [os.environ["MCPOOL_BIN"], *arguments]
    return subprocess.run(line, input=stdin, capture_output=True, text=True, check=True).stdout


def configure(home, config):
    home.mkdir(exist_ok=True)
    (home / "config.yaml").write_text(json.dumps(config))


def test_the_commands_config_secrets_cache_and_audit_are_shared(home, shop):
    configure(home, shop.config({"lazy": True, "env": {"KEY": "${SHOP_KEY}"}}, audit=True))
    command("secret", "set", "SHOP_KEY", stdin="stored")
    for _ in range(2):
        with mcpool.Pool() as pool:
            assert pool.agent().tools()
    assert [it["env"]["KEY"] for it in shop.events("start")] == ["stored"]
    with mcpool.Pool() as pool:
        pool.agent().call("shop__refund")
    assert "refund" in command("audit")


async def test_a_login_is_shared_with_the_command(home, shop):
    configure(home, shop.config({"auth": {"type": "secret", "variable": "KEY"}}))
    async with mcpool.AsyncPool() as pool:
        agent = pool.agent()
        with pytest.raises(mcpool.NeedsLoginError) as raised:
            await agent.call("echo", server="shop")
        login = await agent.login(raised.value.server)
        assert login.step == "give_secret"
        with pytest.raises(mcpool.LoginError):
            await login.finish("")
        await login.finish("mine")
        await agent.call("echo", server="shop")
    command("call", "shop__echo")
    assert [it["env"]["KEY"] for it in shop.events("start")] == ["mine", "mine"]
    with mcpool.Pool() as pool:
        assert [pool.agent().logout("shop") for _ in range(2)] == [True, False]


def test_without_a_home_nothing_is_written(home, shop):
    with mcpool.Pool(shop.config({"lazy": True}, audit=True), home=False) as pool:
        pool.agent().call("shop__echo")
        assert len(pool.audit()) == 1
    assert not home.exists()


def test_a_file_is_read_again_on_reload(tmp_path, shop):
    path = tmp_path / "mcpool.yaml"
    path.write_text("mcp_servers: {}\n", encoding="utf-16")
    with mcpool.Pool(path) as pool:
        path.write_text(json.dumps(shop.config()))
        pool.reload()
        path.write_text("mcp_servers: [\n")
        with pytest.raises(mcpool.ConfigError, match=r"mcpool\.yaml"):
            pool.reload()
        assert pool.agent().call("shop__refund").text == "refunded"
    with pytest.raises(mcpool.ConfigError, match=r"missing\.yaml"):
        mcpool.Pool("missing.yaml")


def test_logs_go_to_logging(shop, caplog):
    with caplog.at_level(logging.INFO), mcpool.Pool(shop.config({"timout": 1})) as pool:
        pool.agent().call("shop__count")
        eventually(lambda: "an error line" in caplog.text)
    records = {(it.name, it.levelname): it.getMessage() for it in caplog.records}
    assert "did you mean `timeout`" in records["mcpool", "WARNING"]
    assert records["mcpool.server", "ERROR"] == "default/shop: an error line"
