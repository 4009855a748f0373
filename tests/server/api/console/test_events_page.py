"""Tests the console's events page in a real browser."""

from datetime import timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.server.api.console.browser import LEFT_HALF, open_page
from tests.server.scenes import FrameFeeder
from tourwatch import Zone

PAGE_SIZE = 24


def test_events_are_listed_open_first_filtered_paged_and_shown_with_boxes(browser, server, client):
    gate = FrameFeeder(client, name="North fence", zones=[Zone("lawn", LEFT_HALF)]).train_models()
    gate.send_moving_object(1.5, 30, 100)
    yard = FrameFeeder(client, "yard", clear_seconds=0.1, min_duration_seconds=0).train_models()
    for index in range(PAGE_SIZE + 2):
        yard.send_moving_object(0.4, 20 + 90 * (index % 3), 40 + 110 * (index % 2))
        yard.send_dwell(0.5)
    yard_count = sum(event.phase == "started" for event in client.list_events("yard", limit=1000))
    assert PAGE_SIZE < yard_count < 2 * PAGE_SIZE

    with open_page(browser, timezone_id="Asia/Tokyo", locale="en-GB") as page:
        page.goto(f"http://{server.http_address}/")
        page.get_by_role("link", name="Events").click()
        tiles = page.locator(".event-grid .tile")
        expect(tiles).to_have_count(PAGE_SIZE + 1)
        (event,) = client.list_events("gate")
        local_time = event.time.astimezone(ZoneInfo("Asia/Tokyo"))
        for text in ("Motion in lawn", "North fence", "Open", f"{local_time:%H:%M:%S}"):
            expect(tiles.first).to_contain_text(text)
        expect(tiles.nth(1)).to_contain_text("cleared")
        expect(tiles.first.locator("canvas")).to_have_attribute("width", "480")
        tiles.first.click()
        expect(page.locator("dialog .blob")).to_have_count(1)
        expect(page.locator("dialog .shape.include")).to_have_count(1)
        page.get_by_role("button", name="Close").click()

        page.get_by_role("link", name="Older").click()
        expect(tiles).to_have_count(yard_count - PAGE_SIZE)
        page.get_by_label("Zone", exact=True).fill("lawn")
        page.get_by_role("button", name="Filter").click()
        expect(tiles).to_have_count(1)
        page.get_by_label("From").fill(f"{local_time + timedelta(minutes=2):%Y-%m-%dT%H:%M}")
        page.get_by_role("button", name="Filter").click()
        expect(page.get_by_text("No events match")).to_be_visible()
        page.go_back()
        expect(tiles).to_have_count(1)
        expect(page.get_by_label("Zone", exact=True)).to_have_value("lawn")
