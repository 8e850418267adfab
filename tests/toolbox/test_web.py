"""Every request here goes to a server that the test started on loopback."""

import asyncio
import gzip
import json
import subprocess
import sys
from ipaddress import ip_address

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from harness import SetupError, ToolError
from harness.testing import call
from harness.toolbox import MCP, fetch, fetch_tool, search_tool
from harness.toolbox.fetching import is_public
from tests.scenes import outcome, replays, results, scripted

PROSE = "Tides follow the moon, and rise twice a day along most of the coasts of the world. " * 4
PAGE = f"<html><body><nav><a href='/'>Menu</a></nav><script>track()</script><article><p>{PROSE}</p></article></body>"
local = fetch_tool(allow=["127.0.0.1"])


async def answer(request):
    match request.path:
        case "/page":
            return web.Response(text=PAGE, content_type="text/html")
        case "/big5":
            page = f"<html><head><meta charset='big5'></head><body><p>{'台北今天天氣晴朗，適合野餐。' * 20}</p></body>"
            return web.Response(body=page.encode("big5"), content_type="text/html")
        case "/json":
            return web.Response(body='{"é": 1}'.encode(), headers={"Content-Type": "application/json; charset=odd"})
        case "/empty":
            return web.Response(text="<html><script>app()</script></html>", content_type="text/html")
        case "/image":
            return web.Response(body=b"\x89PNG", content_type="image/png")
        case "/packed":
            headers = {"Content-Encoding": "gzip", "Content-Type": "text/plain"}
            return web.Response(body=gzip.compress(b"a" * 20_000_000), headers=headers)
        case "/endless" | "/slow":
            response = web.StreamResponse(headers={"Content-Type": "text/plain"})
            await response.prepare(request)
            while True:
                await response.write(b"a" * (50_000 if request.path == "/endless" else 1))
                await asyncio.sleep(0.01)
        case "/redirect":
            return web.Response(status=302, headers={"Location": request.query.get("to", "/redirect")})
    return web.Response(status=int(request.path[1:]))


@pytest.fixture
async def site():
    async with RawTestServer(answer) as server:
        yield f"http://127.0.0.1:{server.port}"


async def failure(tool, url):
    with pytest.raises(ToolError) as raised:
        await tool(url)
    return raised.value.kind


@pytest.mark.parametrize("address", ["93.184.215.14", "2606:4700::1", "::ffff:93.184.215.14", "64:ff9b::5db8:d70e"])
def test_public_addresses(address):
    assert is_public(ip_address(address))


@pytest.mark.parametrize(
    "address",
    [
        *["127.0.0.1", "0.0.0.0", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.0.1", "100.64.0.1", "224.0.0.1"],
        *["255.255.255.255", "::", "::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff0e::1", "::ffff:10.0.0.1"],
        *["::10.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1", "2002:a00:1::", "2001::1"],
    ],
)
def test_addresses_that_are_not_public(address):
    assert not is_public(ip_address(address))


async def test_fetch_gives_the_main_text_in_the_pages_own_encoding(site):
    assert await local(f"{site}/redirect?to=/page") == PROSE.strip()
    assert (await local(f"{site}/big5")).startswith("台北今天天氣晴朗")
    assert await local(f"{site}/json") == '{"é": 1}'


@pytest.mark.parametrize("path", ["endless", "packed"])
async def test_a_long_page_is_cut_visibly(site, path):
    assert await local(f"{site}/{path}") == "a" * 5000 + "\n[… the rest of the page was cut …]"
    assert (await fetch_tool(allow=["127.0.0.1"], max_bytes=3)(f"{site}/{path}")).startswith("aaa\n[…")


async def test_a_page_that_trickles_runs_out_of_time(site):
    assert await failure(fetch_tool(allow=["127.0.0.1"], timeout=0.2), f"{site}/slow") == "timeout"


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("404", "not_found"),
        ("503", "http_error"),
        ("redirect", "http_error"),
        ("redirect?to=file:///absent", "bad_url"),
        ("image", "no_text"),
        ("empty", "no_text"),
    ],
)
async def test_a_page_that_cannot_be_read_is_an_error_of_its_kind(site, path, kind):
    assert await failure(local, f"{site}/{path}") == kind


@pytest.mark.parametrize("url", ["", "tides", "file:///absent", "http://", "http://[", "http://127.0.0.1:99999/"])
async def test_what_is_no_web_address_is_refused(url):
    assert await failure(fetch, url) == "bad_url"


async def test_a_private_address_is_refused_by_number_and_by_name(site):
    for host in ("127.0.0.1", "localhost", "[::ffff:127.0.0.1]"):
        assert await failure(fetch, f"{site.replace('127.0.0.1', host)}/page") == "not_public"
    assert await local(f"{site.replace('127.0.0.1', 'localhost')}/page") == PROSE.strip()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a second loopback address by default")
async def test_a_redirect_to_a_private_address_is_refused_before_any_request(site):
    seen = []

    async def private(request):
        seen.append(request.path)
        return web.Response(text="Private.")

    async with RawTestServer(private, host="127.0.0.2") as server:
        url = f"{site}/redirect?to=http://127.0.0.2:{server.port}/"
        assert (await failure(local, url), seen) == ("not_public", [])
        assert await fetch_tool(allow=["127.0.0.0/8"])(url) == "Private."


@pytest.mark.parametrize("options", [{"allow": ["intranet"]}, {"max_chars": 0}, {"timeout": -1}])
def test_bad_settings_are_refused(options):
    with pytest.raises(SetupError, match=next(iter(options))):
        fetch_tool(**options)


def hits(query, count):
    found = range(9 if query == "tides" else 0)
    return ({"title": f"{query} {n}", "url": f"u{n}", "snippet": "s" * 900, "rank": n} for n in found)


async def async_hits(query, count):
    return hits(query, count)


@pytest.mark.parametrize("backend", [hits, async_hits])
def test_search_gives_the_top_five(backend):
    calls = [call("search", query=query) for query in ("tides", "other", " ")]
    agent = scripted(calls, "Done.", tools=[search_tool(backend)])
    found, nothing, empty = results(replays(agent, agent.run("Go")))

    assert json.loads(found.output) == [
        {"title": f"tides {n}", "url": f"u{n}", "snippet": "s" * 499 + "…"} for n in range(5)
    ]
    assert (nothing.output, nothing.error, empty.error) == ("No results. Try other words.", None, "invalid_input")


def test_a_backend_of_the_wrong_shape_ends_the_run():
    run = scripted(call("search", query="a"), tools=[search_tool(lambda query, count: ["u1"])]).run("Go")
    assert (run.reason, "title, url and snippet" in run.detail) == ("tool_fatal", True)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    for module in ("trafilatura", "mcp"):
        monkeypatch.setitem(sys.modules, module, None)
    run = scripted(call("fetch", url="tides"), tools=[fetch]).run("Go")

    assert (outcome(run), "pip install 'replay-harness[web]'" in run.detail) == (("failed", "tool_fatal"), True)
    with pytest.raises(SetupError, match=r"pip install 'replay-harness\[mcp\]'"):
        scripted("Done.", tools=[MCP("sample", command=["./absent"])]).run("Go")


def test_importing_the_toolbox_imports_no_extra():
    code = "import sys, harness.toolbox; print({'mcp', 'ddgs', 'trafilatura', 'aiohttp'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
