import re

import pytest
from playwright.sync_api import expect

from tests.stream.dashboard.browser import TIMEOUT_MS, chromium, new_page

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def browser():
    """No longer than a module, as no other event loop can run beside Playwright's."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """It must raise no error, break no rule of its security policy, ask nothing of another host, and run no markup."""
    faults = []

    def check_console(said):
        if re.search("Security Policy|(Type|Reference|Range)Error: (?!Failed)", said.text):
            faults.append(said.text)

    def check_request(asked):
        if not re.match(r"http://([^/]*@)?127\.0\.0\.1:", asked.url):
            faults.append(asked)

    with new_page(browser, reduced_motion="reduce", locale="en-GB", timezone_id="UTC") as page:
        page.on("pageerror", faults.append)
        page.on("console", check_console)
        page.on("request", check_request)
        yield page
        assert page.locator("i, img:not(h1 img, .tiles img), :is(#title, .name) b").count() == 0
    assert faults == []
