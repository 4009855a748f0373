"""The console in a real browser, behind TLS and the proxy of two replicas."""

from playwright.sync_api import expect

from tests.deploy.replicas import HTTP, Replicas
from tests.server.api.console.browser import (
    LEFT_HALF,
    draw_polygon,
    expect_save,
    launch_browser,
    open_page,
    sign_in,
)
from tests.server.scenes import FrameFeeder

CAMERAS = ["gate", "yard", "car park", "Tür (1), links", "dock"]


def test_console_lists_events_and_edits_the_cameras_of_both_replicas(postgres, tmp_path):
    with (
        Replicas(tmp_path, postgres.create_database(), tls={"existingSecret": "certificate"}) as replicas,
        launch_browser() as browser,
        open_page(browser, ignore_https_errors=True) as page,  # the test's CA is not in the browser's store
    ):
        replicas.start()
        client = replicas.enter_context(replicas.create_client())
        for camera in CAMERAS:
            FrameFeeder(client, camera).train_models().send_moving_object(1.5, 30, 100)
        camera_per_replica = [min(replicas.get_camera_ids(index)) for index in (0, 1)]

        page.goto(f"https://{replicas.get_address(port=HTTP)}/#/events?kind=EVENT_KIND_MOTION")
        sign_in(page, replicas.token)
        expect(page.locator(".tile canvas[width='480']")).to_have_count(len(CAMERAS))
        for camera in camera_per_replica:
            page.get_by_role("link", name="Events", exact=True).click()
            page.locator(".event-grid .tile", has_text=camera).filter(has_text="Motion").click()
            expect(page.locator("dialog .blob")).to_have_count(1)
            page.locator("dialog a").click()
            expect(page.locator("main .image")).to_have_attribute("height", "240")
            draw_polygon(page, "include", LEFT_HALF)
            assert len(client.list_presets(camera)[0].zones) == 1
            with expect_save(page):
                page.get_by_role("button", name="Undo").click()
            assert client.list_presets(camera)[0].zones == []
            page.get_by_role("link", name=camera).click()
            page.get_by_role("button", name="Disarm").click()
            expect(page.locator("#status")).to_contain_text("Disarmed")

        for server in replicas.servers.values():
            server.kill()
        expect(page.locator("#error-banner")).to_contain_text("does not respond")
