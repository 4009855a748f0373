import pytest

from tests.server.api.console.browser import launch_browser, open_page


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with open_page(browser) as page:
        yield page


@pytest.fixture
def server(start_server):
    return start_server(http="127.0.0.1:0")
