"""Tests the console's pages in a real browser."""

import contextlib
import threading
from itertools import count

from playwright.sync_api import expect

from tests.server.api.console.browser import (
    LEFT_HALF,
    TOKEN_OPTIONS,
    approx_polygon,
    drag_pointer,
    draw_polygon,
    expect_save,
    flatten_polygon,
    open_preset,
    sign_in,
)
from tests.server.scenes import FrameFeeder, render_image
from tourwatch import Client, Zone


@contextlib.contextmanager
def run_live_tour(feeder):
    """Alternate between north and south on a background thread. North has one moving object in each half."""
    stop_event = threading.Event()

    def send_tour_frames():
        for step in count():
            if stop_event.wait(0.04):
                return
            y = 60 + 4 * (step % 20)
            feeder.send_frame((50, y, 20, 40), (240, y, 20, 40)) if step % 20 < 12 else feeder.send_frame(view=1)

    thread = threading.Thread(target=send_tour_frames)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def test_sign_in_view_tour_and_add_exclude_zone_that_survives_restart(page, start_server, tmp_path):
    server = start_server(**TOKEN_OPTIONS, state=str(tmp_path))
    with (
        Client(server.address, token="w-token") as client,
        run_live_tour(FrameFeeder(client, presets=("north", "south")).train_models()),
    ):
        page.goto(f"http://{server.http_address}/")
        sign_in(page, "wrong")
        expect(page.get_by_text("did not accept")).to_be_visible()
        sign_in(page, "w-token")
        page.get_by_role("link", name="gate").click()
        for name in ("south", "north"):
            page.wait_for_selector(f".tile.in-view:has-text('{name}')")
        page.locator(".tile", has_text="north").click()
        expect(page.locator(".blob")).to_have_count(2)
        expect(page.locator(".events")).to_contain_text("Motion")

        draw_polygon(page, "exclude", LEFT_HALF)
        expect(page.locator(".blob")).to_have_count(1)
        assert int(page.locator(".blob").get_attribute("x")) > 200
    server.stop()
    expect(page.locator("#error-banner")).to_contain_text("does not respond")

    open_preset(page, start_server(**TOKEN_OPTIONS, state=str(tmp_path)), "r-token")
    expect(page.locator(".shape.exclude")).to_have_count(1)
    expect(page.locator(".zones")).to_contain_text("ignore 1")
    expect(page.get_by_role("button", name="Delete preset")).to_be_disabled()


def test_token_that_is_invalid_in_a_header_is_not_stored(page, start_server):
    page.goto(f"http://{start_server(**TOKEN_OPTIONS).http_address}/")
    sign_in(page, "\u201cw-token\u201d")
    expect(page.get_by_text("did not accept")).to_be_visible()
    page.reload()
    sign_in(page, "w-token")
    expect(page.get_by_text("No cameras yet")).to_be_visible()


def test_zones_and_masks_are_moved_reshaped_and_deleted(page, server, client):
    def get_zone():
        return client.list_presets("gate")[0].zones[0]

    FrameFeeder(client, zones=[Zone("lawn", [(0, 0.2), (0.4, 0.2), (0.4, 0.6)], min_duration_seconds=2)]).send_frame()
    open_preset(page, server)
    page.get_by_role("button", name="lawn").click()
    drag_pointer(page, (0.3, 0.3), (0.5, 0.4))
    assert flatten_polygon(get_zone().polygon) == approx_polygon([(0.2, 0.3), (0.6, 0.3), (0.6, 0.7)])
    drag_pointer(page, (0.6, 0.7), (0.6, 0.9))
    drag_pointer(page, (0.4, 0.6), (0.2, 0.9))
    assert flatten_polygon(get_zone().polygon) == approx_polygon([(0.2, 0.3), (0.6, 0.3), (0.6, 0.9), (0.2, 0.9)])
    with expect_save(page):
        page.get_by_label("Smallest").fill("1.5")
        page.keyboard.press("Enter")
    assert (get_zone().min_object_area, get_zone().min_duration_seconds) == (0.015, 2)
    with expect_save(page):
        page.get_by_role("button", name="Delete zone").click()
    assert client.list_presets("gate")[0].zones == []

    draw_polygon(page, "screen mask", LEFT_HALF, "ConfigureCamera")
    assert flatten_polygon(client.list_cameras()[0].screen_masks[0]) == approx_polygon(LEFT_HALF)
    with expect_save(page, "ConfigureCamera"):
        page.keyboard.press("Delete")
    assert client.list_cameras()[0].screen_masks == []


def test_zone_drawn_on_shifted_frame_is_stored_in_model_coordinates(page, server, client):
    feeder = FrameFeeder(client).train_models()
    open_preset(page, server)
    feeder.time += 30
    feeder.send_frame(right=0.03)
    expect(page.locator("#caption")).to_contain_text("foreground")
    draw_polygon(page, "include", LEFT_HALF)
    stored = client.list_presets("gate")[0].zones[0].polygon
    assert flatten_polygon(stored) == approx_polygon([(x + 0.03, y) for x, y in LEFT_HALF])


def test_discovered_preset_is_tuned_named_reset_and_deleted(page, server, client):
    client.configure_camera("gate", discover_presets=True)
    for step in range(30):
        client.submit_frame("gate", render_image(noise=step), timestamp=step / 10)
    page.goto(f"http://{server.http_address}/#/?camera=gate")
    page.locator(".tile", has_text="discovered").click()
    expect(page.locator("output")).to_have_text("50%")
    page.get_by_role("button", name="Lowered sensitivity").click()
    expect(page.locator("#caption")).to_contain_text("dynamic background")
    with expect_save(page):
        page.get_by_label("Sensitivity").fill("80")
    with expect_save(page):
        page.get_by_label("Preset name").fill("Loading bay")
        page.keyboard.press("Enter")
    page.get_by_role("button", name="Reset preset").click()
    with expect_save(page, "ResetPreset"):
        page.get_by_role("button", name="Reset", exact=True).click()
    (preset,) = client.list_presets("gate")
    assert (preset.name, preset.discovered, preset.frames_learnt) == ("Loading bay", False, 0)
    assert preset.settings == {"sensitivity": 0.8}
    page.get_by_role("button", name="Delete preset").click()
    expect(page.get_by_role("dialog")).to_contain_text("it will return")
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_text("No presets yet")).to_be_visible()


def test_empty_server_shows_instructions_and_names_are_not_parsed_as_html(page, server, client):
    page.goto(f"http://{server.http_address}/")
    expect(page.get_by_text("tourwatch watch watch.toml")).to_be_visible()
    expect(page.get_by_text(f"--server {server.address}")).to_be_visible()
    name = "<img src=x>&?#/% 門'"
    client.register_pose(name, name, zones=[Zone(name, LEFT_HALF)])
    page.get_by_role("link", name=name).click()
    page.locator(".tile").click()
    for selector in ("h1", ".zones span", ".editor text"):
        expect(page.locator(selector)).to_have_text(name)
    expect(page.locator("main img")).to_have_count(0)


def test_cross_origin_page_can_neither_read_nor_write(page, server, client, tmp_path):
    FrameFeeder(client).send_frame()
    (tmp_path / "other.html").write_text("<p>Another site</p>")
    page.goto((tmp_path / "other.html").as_uri())
    outcomes = page.evaluate(
        """async (api) => {
            const imageUrl = `${api}/background?camera=gate&preset=north`;
            const withHeader = { headers: { "X-Tourwatch-Console": "1" } };
            const deleteRequest = { method: "POST", body: '{"camera_id": "gate"}' };
            const results = await Promise.allSettled([
                Object.assign(new Image(), { src: imageUrl }).decode(),
                fetch(imageUrl),
                fetch(imageUrl, withHeader),
                fetch(`${api}/call/DeleteCamera`, { ...deleteRequest, ...withHeader }),
                fetch(`${api}/call/DeleteCamera`, { ...deleteRequest, mode: "no-cors" }),
            ]);
            return results.map((outcome) => outcome.status);
        }""",
        f"http://{server.http_address}/api",
    )
    assert outcomes[:4] == ["rejected"] * 4
    assert len(client.list_cameras()) == 1


def test_health_is_the_servers_and_stale_frame_shows_its_age(page, server, client, clock):
    feeder = FrameFeeder(client).train_models()
    open_preset(page, server)
    feeder.send_frame()
    expect(page.locator("#caption")).to_contain_text("foreground")
    expect(page.locator("#status .pill")).to_have_text("Watching")
    clock.skip(600)
    expect(page.locator("#status .pill")).to_have_text("Silent")
    expect(page.locator(".frame-age")).to_have_text("This frame is 10 min old")
    page.get_by_role("link", name="Cameras").click()
    expect(page.locator("td.state")).to_contain_text("Silentsince ")
    expect(page.locator("td.state")).to_contain_text(client.list_cameras()[0].health.reason)


def test_filters_survive_back_and_camera_is_deleted(page, server, client):
    for camera in ("gate", "yard"):
        client.configure_camera(camera)
    page.goto(f"http://{server.http_address}/")
    page.get_by_label("Find a camera").fill("ya")
    page.get_by_role("link", name="yard").click()
    expect(page.get_by_role("heading", name="yard")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Find a camera")).to_have_value("ya")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.go_forward()
    page.get_by_role("button", name="Delete camera").click()
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.locator("tbody a")).to_have_text(["gate"])


def test_revoked_token_and_unreachable_server_have_their_own_messages(page, start_server, tmp_path):
    (token_file := tmp_path / "tokens").write_text("old-token")
    server = start_server(http="127.0.0.1:0", write_token_file=token_file)
    page.goto(f"http://{server.http_address}/")
    sign_in(page, "old-token")
    expect(page.get_by_text("No cameras yet")).to_be_visible()
    token_file.write_text("replacement-token")
    expect(page.get_by_text("has been revoked")).to_be_visible()
    server.stop()
    sign_in(page, "replacement-token")
    expect(page.get_by_text("does not respond, so the token was not checked")).to_be_visible()
