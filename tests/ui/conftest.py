import asyncio
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.ui.guard import AccessTokens
from harness.ui.server import serving


def expect_step(page, at):
    expect(page.locator("#inspector [data-at]")).to_have_attribute("data-at", at)
    expect(page.locator(".span.model[aria-current]")).to_have_attribute("data-step", at)


TOKENS = AccessTokens()


@contextmanager
def on_a_thread(server):
    """Enters an async context manager that yields a server's URL."""
    started, stop = Future(), Future()

    async def serve():
        async with server as url:
            started.set_result(url)
            await asyncio.wrap_future(stop)

    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, serve())
        try:
            yield started.result(timeout=30)
        finally:
            stop.set_result(None)


@pytest.fixture
def viewer(home):
    """The URL of a viewer of the test's home folder."""
    with on_a_thread(serving(home, TOKENS)) as url:
        yield url


@pytest.fixture(scope="module")  # Playwright keeps an event loop running, which async tests elsewhere would trip over
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, viewer):
    """The test fails if the page breaks its security policy, raises an error or asks anyone but the viewer."""
    context = browser.new_context(base_url=viewer, viewport={"width": 1280, "height": 720})
    context.request.get(f"/static/?token={TOKENS.lasting}")
    page, faults = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("request", lambda request: request.url.startswith(f"{viewer}/") or faults.append(request.url))
    yield page
    context.close()
    assert [fault for fault in faults if "the server responded with a status of 4" not in fault] == []
