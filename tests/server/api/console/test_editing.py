"""Tests the console's editors in a real browser."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.server.api.console.browser import (
    LEFT_HALF,
    approx_polygon,
    draw_polygon,
    expect_save,
    flatten_polygon,
    open_page,
    open_preset,
    to_page_coordinates,
)
from tests.server.scenes import FrameFeeder
from tourwatch import Zone

INNER_SQUARE = [(0.1, 0.4), (0.3, 0.4), (0.3, 0.6), (0.1, 0.6)]
RIGHT_TRIANGLE = [(0.6, 0.2), (0.9, 0.2), (0.9, 0.8)]


def get_preset(client):
    return client.list_presets("gate")[0]


def get_zone_names(client):
    return [zone.name for zone in get_preset(client).zones]


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fill_field(page, label, text):
    page.get_by_label(label).fill(text)
    page.keyboard.press("Enter")


def test_concurrent_edits_are_merged_and_undo_keeps_the_other_edit(page, server, client):
    def add_zone_and_continue(route):
        client.register_pose("gate", "north", zones=[Zone("dock", RIGHT_TRIANGLE)])
        route.continue_()

    FrameFeeder(client).send_frame()
    open_preset(page, server)
    page.route("**/RegisterPose", add_zone_and_continue, times=1)  # between the page's read and its write
    click_button(page, "Draw include")
    for vertex in [*LEFT_HALF, LEFT_HALF[0]]:
        page.mouse.click(*to_page_coordinates(page, *vertex))
    expect(page.locator(".zones span")).to_have_text(["dock", "zone 1"])
    draw_polygon(page, "screen mask", INNER_SQUARE, "ConfigureCamera")
    with expect_save(page, "ConfigureCamera"):
        click_button(page, "Undo")
    assert client.list_cameras()[0].screen_masks == []
    with expect_save(page):
        page.keyboard.press("Control+z")
    assert get_zone_names(client) == ["dock"]
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()

    page.get_by_role("button", name="dock").click()
    page.get_by_label("Zone name").fill("quay")
    client.register_pose("gate", "north", zones=[Zone("dock", RIGHT_TRIANGLE, sensitivity=0.9)])
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("changed or deleted elsewhere")
    assert [(zone.name, zone.sensitivity) for zone in get_preset(client).zones] == [("dock", 0.9)]


def test_failed_save_reverts_the_control_and_uses_the_forms_units(page, server, client):
    FrameFeeder(client, zones=[Zone("max_object_area", LEFT_HALF, max_object_area=0.1)]).send_frame()
    open_preset(page, server)
    page.locator(".zones button").click()
    fill_field(page, "Smallest", "20")
    expect(page.locator("#toast")).to_contain_text(
        "zone 'max_object_area': “Smallest” is 20% of image and “Largest” 10% of image"
    )
    expect(page.get_by_label("Smallest")).to_have_value("")
    with expect_save(page):
        fill_field(page, "Largest", "")
    fill_field(page, "Smallest", "50")
    expect(page.locator("#toast")).to_contain_text(re.compile(r"is 50% of image, but .* 3\d(\.\d)?% of the image"))

    server.stop()
    page.get_by_label("Sensitivity", exact=True).fill("80")
    expect(page.locator("#toast")).to_contain_text("does not respond")
    expect(page.locator("output")).to_have_text("50%")
    click_button(page, "Delete zone")
    expect(page.locator(".shape.include")).to_have_count(1)


def test_page_does_not_recreate_a_deleted_preset(page, server, client):
    def delete_preset_and_continue(route):
        client.delete_preset("gate", "north")
        route.continue_()

    FrameFeeder(client).send_frame()
    open_preset(page, server)
    page.route("**/RegisterPose", delete_preset_and_continue, times=1)
    fill_field(page, "Preset name", "Yard")
    expect(page.locator("#toast")).to_contain_text("has been deleted")
    assert client.list_presets("gate") == []


def test_nested_zone_is_selected_and_edited_at_phone_width(browser, server, client):
    FrameFeeder(client, zones=[Zone("inner", INNER_SQUARE), Zone("outer", LEFT_HALF)]).send_frame()
    with open_page(browser, viewport={"width": 360, "height": 700}, has_touch=True) as page:
        open_preset(page, server)
        page.touchscreen.tap(*to_page_coordinates(page, 0.2, 0.5))
        expect(page.get_by_label("Zone name")).to_have_value("inner")
        with expect_save(page):
            page.mouse.dblclick(*to_page_coordinates(page, *INNER_SQUARE[0]))
        assert flatten_polygon(get_preset(client).zones[0].polygon) == approx_polygon(INNER_SQUARE[1:])
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_tripwire_anchor_and_zone_schedule_are_edited(page, server, client):
    FrameFeeder(client, zones=[Zone("lawn", LEFT_HALF)]).send_frame()
    open_preset(page, server)
    click_button(page, "Draw tripwire")
    with expect_save(page):
        for vertex in [(0.7, 0.9), (0.7, 0.1), (0.7, 0.1)]:
            page.mouse.click(*to_page_coordinates(page, *vertex))
    with expect_save(page):
        page.get_by_label("Direction").select_option(label="left to right")
    (tripwire,) = get_preset(client).tripwires
    assert flatten_polygon(tripwire.points) == approx_polygon([(0.7, 0.9), (0.7, 0.1)])
    assert tripwire.direction == "left_to_right"
    assert page.locator(".arrow").bounding_box()["x"] > to_page_coordinates(page, 0.7, 0)[0] - 10

    page.get_by_role("button", name="lawn").click()
    with expect_save(page):
        page.get_by_label("Must be in the zone").select_option(label="Its foot point")
    click_button(page, "Edit schedule")
    click_button(page, "Add period")
    fill_field(page, "Time zone", "Europe/Pariss")
    expect(page.get_by_role("dialog")).to_contain_text("“Time zone” is 'Europe/Pariss'")
    with expect_save(page):
        fill_field(page, "Time zone", "Europe/Paris")
    expect(page.locator("fieldset.shape-form")).to_contain_text("daily 18:00\u201306:00 (Europe/Paris)")
    (zone,) = get_preset(client).zones
    assert (zone.anchor, zone.schedule.time_zone) == ("foot", "Europe/Paris")


def test_camera_is_disarmed_and_scheduled_and_presets_are_merged(page, server, client):
    FrameFeeder(client, presets=("north", "south")).send_frame()
    open_preset(page, server)
    click_button(page, "Merge preset")
    click_button(page, "Merge")
    expect(page.locator("h1")).to_have_text("south")
    assert len(client.list_presets("gate")) == 1

    page.get_by_role("link", name="gate").click()
    click_button(page, "Disarm")
    expect(page.locator("#status")).to_contain_text("Disarmed")
    assert client.list_cameras()[0].arming_override.expires is not None
    click_button(page, "End override")
    expect(page.locator("#status")).not_to_contain_text("Disarmed")

    click_button(page, "Edit schedule")
    click_button(page, "Add period")
    page.get_by_label("Sun").uncheck()
    with expect_save(page, "ConfigureCamera"):
        fill_field(page, "From", "20:30")
    (period,) = client.list_cameras()[0].schedule.periods
    assert (len(period.days), period.start, period.end) == (6, "20:30", "06:00")
    expect(page.get_by_text("Fri, Sat 20:30")).to_be_visible()
    click_button(page, "Edit schedule")
    click_button(page, "Remove")
    with expect_save(page, "ConfigureCamera"):
        click_button(page, "Save")
    assert client.list_cameras()[0].schedule is None


def test_tour_is_held_for_the_selected_duration_and_the_hold_is_ended(page, server, client):
    FrameFeeder(client).send_frame()
    page.goto(f"http://{server.http_address}/#/?camera=gate")
    page.get_by_label("Length of hold").select_option(label="for 1 h")
    click_button(page, "Hold tour")
    expect(page.get_by_text("Held until")).to_be_visible()
    (camera,) = client.list_cameras()
    assert camera.hold_expires.timestamp() - time.time() == pytest.approx(3600, abs=60)

    click_button(page, "End hold")
    expect(page.get_by_text("Not held.")).to_be_visible()
    assert client.list_cameras()[0].hold_expires is None
