// The camera page: a grid of presets, in which the preset in view is highlighted, and the camera's controls.

import { callMethod, fetchModelImage } from "./api.js";
import { createArmingPanel } from "./arming_panel.js";
import { submitChange } from "./changes.js";
import {
  confirmAction,
  createButton,
  createCard,
  createDiv,
  createElement,
  createKeyedList,
  drawBitmap,
  formatPageUrl,
  formatUrl,
  isInViewport,
} from "./dom.js";
import { createStatePills, formatAge, formatHealthDetails, getPresetLabel, isFault } from "./formatting.js";
import { createHoldPanel } from "./hold_panel.js";

// Shorter intervals lower the latency, and raise the server's load for each open page.
const LIST_INTERVAL_MS = 500;
const THUMBNAIL_INTERVAL_MS = 60000; // each request may load an evicted model from storage
const VISIBILITY_INTERVAL_MS = 100; // the delay before a tile that scrolls into the viewport gets its thumbnail

export function createCameraPage(page) {
  const { cameraId, session, startPolling } = page;
  const statusRow = createElement("div", { class: "row muted", id: "status" });
  const armingPanel = createArmingPanel(page);
  const holdPanel = createHoldPanel(page);
  const grid = createDiv("grid");
  const emptyState = createElement(
    "p",
    { class: "card muted", hidden: true },
    "No presets yet. Register one, or switch discovery on and send frames.",
  );
  const tiles = new Map();
  let currentPresetId;

  const renderTiles = createKeyedList(
    grid,
    (preset) => preset.preset_id,
    ({ preset_id: presetId }) => {
      tiles.set(
        presetId,
        createPresetTile(cameraId, presetId, () => presetId === currentPresetId),
      );
      return tiles.get(presetId);
    },
  );

  startPolling(LIST_INTERVAL_MS, async () => {
    const { presets = [], camera } = await callMethod("ListPresets", { camera_id: cameraId });
    currentPresetId = isFault(camera.health) ? null : camera.preset_in_view;
    const parts = [
      formatHealthDetails(camera.health),
      `${(camera.frames_per_second ?? 0).toFixed(1)} frames/s`,
      `last frame ${formatAge(camera.last_frame_time)}`,
    ];
    statusRow.replaceChildren(...createStatePills(camera.health, camera.armed), parts.filter(Boolean).join(" · "));
    armingPanel.update(camera);
    holdPanel.update(camera);
    emptyState.hidden = presets.length > 0;
    renderTiles(presets.sort((a, b) => getPresetLabel(a).localeCompare(getPresetLabel(b), [], { numeric: true })));
  });

  startPolling(VISIBILITY_INTERVAL_MS, async () => {
    for (const tile of tiles.values()) await tile.loadThumbnailIfDue();
  });

  const eventsLink = createElement(
    "a",
    { class: "link", href: formatUrl("events", { camera: cameraId }) },
    "Its events",
  );
  const title = createDiv("title", createElement("div", {}, createElement("h1", {}, cameraId), statusRow), eventsLink);
  const removalCard = session.may_write && createRemovalCard(cameraId);
  const panels = createDiv("camera-panels", armingPanel.node, holdPanel.node, removalCard);
  return createElement("div", {}, title, grid, emptyState, panels);
}

function createRemovalCard(cameraId) {
  async function deleteCamera() {
    const description =
      "Its presets, zones, models, events and images are deleted permanently. " +
      "If tourwatch watch or another program still sends it, it returns without them: stop that first.";
    if (!(await confirmAction(`Delete ${cameraId}?`, description, "Delete"))) return;
    if (await submitChange("DeleteCamera", { camera_id: cameraId }, "Camera deleted")) location.hash = "#/";
  }
  return createCard("Camera", createDiv("row", createButton("Delete camera", deleteCamera, { class: "danger" })));
}

function createPresetTile(cameraId, presetId, isInView) {
  const [canvas, name, details, status] = ["canvas", "strong", "small", "span"].map((tag) => createElement(tag));
  const node = createElement(
    "a",
    { class: "tile", href: formatPageUrl(cameraId, presetId) },
    createDiv("thumbnail", canvas, createElement("span", { class: "badge" }, "In view")),
    createDiv("caption", createElement("div", {}, name, details), status),
  );
  let hasBackground = false;
  let nextThumbnailTime = 0;
  return {
    node,
    update(preset) {
      const zoneCount = preset.zones?.length;
      hasBackground = Boolean(preset.frames_learnt);
      node.classList.toggle("in-view", isInView());
      name.textContent = getPresetLabel(preset);
      const parts = [
        formatAge(preset.last_frame_time),
        zoneCount && `${zoneCount} zone${zoneCount > 1 ? "s" : ""}`,
        preset.discovered && "discovered",
      ];
      details.textContent = parts.filter(Boolean).join(" · ");
      status.replaceChildren(...createStatePills(preset.health));
      node.title = formatHealthDetails(preset.health);
    },
    async loadThumbnailIfDue() {
      if (!hasBackground || Date.now() < nextThumbnailTime || !isInViewport(node)) return;
      nextThumbnailTime = Date.now() + THUMBNAIL_INTERVAL_MS;
      const bitmap = await fetchModelImage("thumbnail", cameraId, presetId);
      if (bitmap) drawBitmap(canvas, bitmap);
    },
  };
}
