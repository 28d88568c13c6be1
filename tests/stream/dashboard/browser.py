"""The dashboard as a process, and Chromium looking at it."""

import shutil
import subprocess
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from boundfor.stream.local.processes import BOUNDFOR, child

TIMEOUT_MS = 90_000
LAPTOP = {"width": 1280, "height": 720}
LOOK = """async ([lat, lon, zoom]) => {
  (await import("/page/map.js")).map.setView([lat, lon], zoom, { animate: false });
}"""


@contextmanager
def dashboard(env, port, *options):
    command = [*BOUNDFOR, "dashboard", "--port", str(port), *map(str, options)]
    with child(command, env=env, stderr=subprocess.PIPE) as process:
        assert (line := process.stderr.readline()).startswith(b"The dashboard is at"), line
        yield process


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("google-chrome")  # or else, `playwright install chromium`
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@contextmanager
def new_page(browser, **options):
    with browser.new_context(**{"viewport": LAPTOP} | options) as context:
        context.set_default_timeout(TIMEOUT_MS)
        yield context.new_page()
