import os
import sqlite3
from argparse import ArgumentParser
from dataclasses import replace

from aiohttp import web

from harness import HarnessError
from harness.examples.compliance.app import make_app
from harness.examples.compliance.findings import open_database
from harness.examples.compliance.reviewer import agent

parser = ArgumentParser("python -m harness.examples.compliance", description="Review sample structural reports.")
parser.add_argument("--model", default=agent.model, help="'test' needs no key, and makes up tool calls")
parser.add_argument("--base-url", help="a local or other compatible server")
parser.add_argument("--database", default=":memory:", help="a SQLite file to keep the findings in")
parser.add_argument("--port", type=int, default=8000)
options = parser.parse_args()

try:
    app = make_app(replace(agent, model=options.model, base_url=options.base_url), open_database(options.database))
    web.run_app(app, host="127.0.0.1", port=options.port, handler_cancellation=True, shutdown_timeout=1)
except sqlite3.Error as error:
    parser.exit(2, f"Cannot keep the findings in {options.database}: {error}. Pass another --database.\n")
except OSError as error:
    parser.exit(2, f"Cannot listen on port {options.port}: {os.strerror(error.errno or 0)}. Pass another --port.\n")
except (HarnessError, OverflowError) as error:  # the latter is for a port beyond 65535
    parser.exit(2, f"{error}\n")
