"""The config's rules, Python checks, approvals and the audit trail."""

import asyncio

import pytest

import mcpool
from mcpool import Allow, Ask, Deny, Rewrite

RULE = {
    "name": "small",
    "tools": "shop__echo",
    "when": "has(args.n) && args.n > 10",
    "action": "deny",
}


async def test_rules_and_checks_deny_and_are_audited(shop):
    async def no_refunds(call):
        return Deny(f"Not for {call.user}.") if call.tool == "shop__refund" else Allow()

    async with mcpool.AsyncPool(shop.config(policies=[RULE]), policies=[no_refunds]) as pool:
        chat = pool.agent().session("c1", user="ann")
        await chat.call("shop__echo", {"n": 1})
        for name, reason in [("shop__echo", "small"), ("shop__refund", "Not for ann")]:
            with pytest.raises(mcpool.DeniedError, match=reason):
                await chat.call(name, {"n": 11})
        assert "Not for ann" in (await (await chat.toolset("openai")).call("shop__refund")).text
        denials = await pool.audit(decision="deny", user="ann")
    assert [it["rule"] for it in denials] == ["small", "no_refunds", "no_refunds"]
    assert shop.called() == ["echo"]


@pytest.mark.parametrize(
    "check", [lambda _: 1 / 0, lambda _: None, lambda _: True, lambda _: Rewrite([])]
)
def test_a_check_that_gives_no_decision_denies(shop, check):
    with mcpool.Pool(shop.config(), policies=[check]) as pool, pytest.raises(mcpool.DeniedError):
        pool.agent().call("shop__refund")
    assert shop.called() == []


def test_every_rule_judges_rewritten_arguments(shop):
    seen = []

    def watch(call):
        seen.append(call.arguments["n"])
        return Allow()

    def double(call):
        return Rewrite({"n": call.arguments["n"] * 2})

    with mcpool.Pool(shop.config(policies=[RULE]), policies=[watch, double, double]) as pool:
        assert pool.agent().call("shop__echo", {"n": 2}).structured == {"n": 8}
        assert seen == [2, 4, 8]
        with pytest.raises(mcpool.DeniedError, match="small"):
            pool.agent().call("shop__echo", {"n": 3})
    assert len(shop.called()) == 1


def test_a_result_can_be_rewritten_or_withheld(shop):
    def censor(call):
        hidden = {"content": [{"type": "text", "text": "hidden"}]}
        return Deny("No.") if call.result.get("isError") else Rewrite(hidden)

    with mcpool.Pool(shop.config(), result_policies=[censor]) as pool:
        assert pool.agent().call("shop__refund").text == "hidden"
        with pytest.raises(mcpool.DeniedError):
            pool.agent().call("shop__fail")


@pytest.mark.parametrize("answer", [True, False, "yes", None])
async def test_the_caller_approves_what_the_server_will_get(shop, answer):
    asked = []

    def confirm(approval):
        asked.append((approval.tool, approval.arguments, approval.reason))
        return answer

    checks = [lambda _: Ask("Money moves."), lambda _: Rewrite({"sum": 5})]
    async with mcpool.AsyncPool(shop.config(), policies=checks) as pool:
        tools = await pool.agent().session("c1", on_approve=confirm).toolset("openai")
        assert (await tools.call("shop__refund", {"sum": 500})).is_error == (answer is not True)
    assert asked == [("refund", {"sum": 5}, "Money moves.")]
    assert shop.called() == (["refund"] if answer is True else [])


async def test_an_operator_decides(shop):
    async with mcpool.AsyncPool(
        shop.config(), policies=[lambda _: Ask("Why?", "operator")]
    ) as pool:
        for decide, outcome in [(pool.approve, mcpool.Result), (pool.deny, mcpool.DeniedError)]:
            call = asyncio.create_task(pool.agent().call("shop__refund"))
            while not (waiting := await pool.approvals()):
                assert not call.done()
                await asyncio.sleep(0.01)
            assert await decide(waiting[0]["id"])
            assert isinstance((await asyncio.gather(call, return_exceptions=True))[0], outcome)
    assert shop.called() == ["refund"]


def test_a_rate_limit_says_when_to_try_again(shop):
    rule = {"name": "slow", "tools": "*", "rate": {"calls": 1, "per": 3600}}
    with mcpool.Pool(shop.config(policies=[rule])) as pool:
        pool.agent().call("shop__echo")
        with pytest.raises(mcpool.RateLimitedError) as raised:
            pool.agent().call("shop__echo")
    assert raised.value.retry_after > 60


def test_faulty_rules_are_refused_at_once():
    broken = {"policies": [{"tools": "*", "when": "args.(", "action": "deny"}]}
    with pytest.raises(mcpool.ConfigError):
        mcpool.Pool(broken)
    with mcpool.Pool({}) as pool, pytest.raises(mcpool.ConfigError):
        pool.put_agent("a", broken)
