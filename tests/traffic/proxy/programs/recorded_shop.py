"""A loop on the standard library, whose tools are `harness.recorded`. SHOP_ variables change it."""

import asyncio
import json
import multiprocessing
import os
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness


class OutOfStockError(Exception):
    pass


def write(name):
    with Path("ledger.txt").open("a") as ledger:
        print(name, file=ledger)
    return len(Path("ledger.txt").read_text().split())


def refund(order):
    return f"Refund number {write('refund')}"


@harness.recorded
async def wait(seconds):
    write("wait")
    await asyncio.sleep(seconds)
    return now()


@harness.recorded
def price(item):
    write("price")
    return {"hat": 5}[item]


@harness.recorded(name="reserve")
def reserve_in_the_warehouse():
    write("reserve")
    raise OutOfStockError("None left.")


@harness.recorded
def consult():
    write("consult")
    return converse(json.dumps([[["mail", {}]]]))


@harness.recorded
def dispatch(tool, arguments):
    return write(tool)


def run_tool(use):
    match use["name"]:
        case "wait":
            return asyncio.run(wait(**use["input"]))
        case "refund" if "SHOP_CHILD" in os.environ:
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return pool.apply(refund, kwds=use["input"])
        case "reserve":
            try:
                return reserve_in_the_warehouse()
            except OutOfStockError as error:
                return error
        case "mail":
            return write("mail") and "Sent."
        case "ship":
            return dispatch("ship", json.dumps(use["input"]))
    return globals()[use["name"]](**use["input"] | json.loads(os.environ.get("SHOP_EXTRA", "{}")))


def converse(text):
    system = f"{os.environ.get('SHOP_SYSTEM', 'Be brief.')} It is {now()}."
    messages = [{"role": "user", "content": text}]
    while True:
        body = json.dumps({"model": "claude-sonnet-4-5", "max_tokens": 99, "system": system, "messages": messages})
        url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
        blocks = json.load(urllib.request.urlopen(url, body.encode()))["content"]
        if blocks[0]["type"] == "text":
            return blocks[0]["text"]
        with ThreadPoolExecutor() as pool:
            outputs = zip(blocks, pool.map(run_tool, blocks), strict=True)
            results = [{"type": "tool_result", "tool_use_id": use["id"], "content": str(out)} for use, out in outputs]
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


now = harness.recorded(time.time_ns)
if "SHOP_UNWRAPPED" not in os.environ:
    refund = harness.recorded(refund)

if __name__ == "__main__":
    for message in sys.argv[1:]:
        print(converse(message))
