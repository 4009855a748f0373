"""Helpers that drive the console in a real browser."""

import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
expect.set_options(timeout=20_000)

LEFT_HALF = [(0.03, 0.1), (0.48, 0.1), (0.48, 0.9), (0.03, 0.9)]
TOKEN_OPTIONS = {"http": "127.0.0.1:0", "write_token": "w-token", "read_token": "r-token"}


@contextlib.contextmanager
def launch_browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@contextlib.contextmanager
def open_page(browser, **context_options):
    """Yield a page in a new context, and fail on an uncaught JavaScript error."""
    page_errors = []
    with browser.new_context(**{"viewport": {"width": 1300, "height": 900}, **context_options}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: page_errors.append(error))
        yield page
    assert page_errors == []


def open_preset(page, server, token=None):
    page.goto(f"http://{server.http_address}/#/?camera=gate&preset=north")
    if token:
        sign_in(page, token)
    expect(page.locator("#status .pill")).to_be_visible()
    expect(page.locator(".image")).to_have_attribute("height", "240")


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def to_page_coordinates(page, x, y):
    box = page.locator(".frame-view").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


@contextlib.contextmanager
def expect_save(page, method="RegisterPose"):
    with page.expect_response(f"**/{method}") as response:
        yield
    assert response.value.ok


def draw_polygon(page, kind, vertices, method="RegisterPose"):
    page.get_by_role("button", name=f"Draw {kind}").click()
    with expect_save(page, method):
        for vertex in [*vertices, vertices[0]]:
            page.mouse.click(*to_page_coordinates(page, *vertex))


def drag_pointer(page, start, end):
    with expect_save(page):
        page.mouse.move(*to_page_coordinates(page, *start))
        page.mouse.down()
        page.mouse.move(*to_page_coordinates(page, *end), steps=3)
        page.mouse.up()


def flatten_polygon(polygon):
    return [value for vertex in polygon for value in vertex]


def approx_polygon(polygon):
    return pytest.approx(flatten_polygon(polygon), abs=0.01)
