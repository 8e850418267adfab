"""What the programs beside this file share. Each takes one message as its argument, and knows nothing of harness."""

import asyncio
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import openai
from pydantic import BaseModel

MESSAGE = sys.argv[1]


class Order(BaseModel):
    number: int
    placed: date


@dataclass
class Receipt:
    number: int


class Verdict(BaseModel):
    """The typed answer."""

    refunded: bool


def write(name):
    with Path("ledger.txt").open("a") as ledger:
        print(name, file=ledger)
    return len(Path("ledger.txt").read_text().split())


def refund(order: int) -> Receipt:
    """It numbers its refunds, so no two calls give the same result."""
    return Receipt(write("refund"))


async def find(number: int) -> Order:
    """An async tool with a structured result."""
    write("find")
    await asyncio.sleep(0.01)
    return Order(number=number, placed=date(2026, 1, 2))


def summarise() -> str:
    """It calls a model, and starts a process."""
    write("summarise")
    subprocess.run([sys.executable, "-c", "print('child', file=open('ledger.txt', 'a'))"], check=True)
    messages = [{"role": "user", "content": "[]"}]
    return openai.OpenAI().chat.completions.create(model="gpt-4o", messages=messages).choices[0].message.content


def price(item: str) -> int:
    """It raises KeyError."""
    write("price")
    return {"hat": 5}[item]
