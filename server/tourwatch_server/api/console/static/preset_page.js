// The preset page: the viewer, zones, sensitivity, recent events and actions.

import { callMethod, fetchJson, HttpError } from "./api.js";
import { reportOutcome, submitChange, updateConfig } from "./changes.js";
import {
  confirmAction,
  createButton,
  createCard,
  createDiv,
  createElement,
  createSelect,
  formatPageUrl,
  formatUrl,
} from "./dom.js";
import {
  createEventRows,
  createStatePills,
  formatAge,
  formatDuration,
  formatHealthDetails,
  getPresetLabel,
  isFault,
} from "./formatting.js";
import { FrameView } from "./frame_view.js";
import { createViewerPanel } from "./viewer_panel.js";
import { createZonesPanel } from "./zones_panel.js";

// Shorter intervals lower the latency, and raise the server's load for each open page.
const LIST_INTERVAL_MS = 700;
const EVENTS_INTERVAL_MS = 1500;

export function createPresetPage(page) {
  const { cameraId, presetId, startPolling } = page;
  const presetKey = { camera_id: cameraId, preset_id: presetId };
  const frameView = new FrameView();
  const zonesPanel = createZonesPanel(page, frameView);
  const viewerPanel = createViewerPanel(page, frameView, zonesPanel.editor);
  const sensitivityPanel = createSensitivityPanel(page, presetKey);
  const actionsPanel = createActionsPanel(page, presetKey, viewerPanel);
  const heading = createElement("h1", {}, presetId);
  const statusRow = createElement("div", { class: "row muted", id: "status" });
  const eventList = createElement("ul", { class: "events" });

  startPolling(LIST_INTERVAL_MS, async () => {
    const applyZonesUpdate = zonesPanel.beginUpdate();
    const { presets = [], camera } = await callMethod("ListPresets", { camera_id: cameraId });
    const preset = presets.find(({ preset_id }) => preset_id === presetId);
    layout.hidden = statusRow.hidden = !preset;
    if (!preset) throw new HttpError(404, "This preset does not exist, or was deleted.");
    heading.textContent = getPresetLabel(preset);
    renderStatusRow(statusRow, preset, camera);
    applyZonesUpdate(preset, camera);
    sensitivityPanel.update(preset);
    actionsPanel.update(preset, presets, camera);
  });
  startPolling(EVENTS_INTERVAL_MS, async () => {
    eventList.replaceChildren(...createEventRows(await fetchJson("events", { camera: cameraId, preset: presetId })));
  });

  const eventsUrl = formatUrl("events", { camera: cameraId, preset: presetId });
  const eventsCard = createCard(
    "Recent events",
    eventList,
    createElement("a", { class: "link", href: eventsUrl }, "All events, with images"),
  );
  const sidePanels = [zonesPanel.node, sensitivityPanel.node, eventsCard, actionsPanel.node];
  const layout = createDiv(
    "preset-layout",
    createDiv("column viewer", viewerPanel.node),
    createDiv("column side", sidePanels),
  );
  return createElement("div", {}, createDiv("title", createElement("div", {}, heading, statusRow)), layout);
}

function renderStatusRow(row, preset, camera) {
  const isInView = camera.preset_in_view === preset.preset_id && !isFault(preset.health);
  const parts = [
    formatHealthDetails(preset.health),
    isInView ? "in view" : `last seen ${formatAge(preset.last_frame_time)}`,
    preset.revisit_seconds && `visited every ${formatDuration(preset.revisit_seconds)}`,
  ];
  row.replaceChildren(...createStatePills(preset.health, camera.armed), parts.filter(Boolean).join(" · "));
}

/**
 * Keep `input` equal to the stored value, except while the user edits it, and revert it if a save fails.
 * `renderPreset` sets it from a Preset. Returns {update(preset), saveFields(fields)}.
 */
function bindInput(input, presetKey, successMessage, renderPreset) {
  let storedPreset;
  let pendingSaveCount = 0;
  let isDirty = false;
  input.addEventListener("input", () => (isDirty = true));
  input.addEventListener("blur", () => (isDirty = false));
  function update(preset) {
    storedPreset = preset;
    if (preset && !isDirty && pendingSaveCount === 0) renderPreset(preset);
  }
  async function saveFields(fields) {
    isDirty = false;
    pendingSaveCount += 1;
    const preset = await reportOutcome(
      updateConfig(presetKey, () => fields),
      successMessage,
    );
    pendingSaveCount -= 1;
    update(preset ?? storedPreset);
  }
  return { update, saveFields };
}

function createSensitivityPanel({ session }, presetKey) {
  const output = createElement("output");
  const renderValue = () => (output.textContent = `${slider.value}%`);
  const slider = createElement("input", {
    type: "range",
    "aria-label": "Sensitivity",
    oninput: renderValue,
    onchange: () => saveFields({ settings: { sensitivity: slider.value / 100 } }),
  });
  const inheritButton = createButton("Use the camera's", () => saveFields({ clear_settings: ["sensitivity"] }), {
    class: "link",
  });
  const { update, saveFields } = bindInput(slider, presetKey, "Sensitivity saved", (preset) => {
    inheritButton.hidden = preset.settings?.sensitivity == null;
    slider.value = Math.round(preset.effective_settings.sensitivity * 100);
    renderValue();
  });
  const helpText = createElement("small", {}, "Higher finds fainter objects, and more noise.");
  const rows = [createDiv("row slider", slider, output), createDiv("row spread", helpText, inheritButton)];
  return {
    node: createCard("Sensitivity", createElement("fieldset", { disabled: !session.may_write }, rows)),
    update,
  };
}

function createActionsPanel({ cameraId, presetId, session }, presetKey, viewerPanel) {
  const nameInput = createElement("input", {
    maxlength: 128,
    placeholder: presetId,
    onchange: () => nameBinding.saveFields({ name: nameInput.value.trim() }),
  });
  const nameBinding = bindInput(nameInput, presetKey, "Name saved", ({ name = "" }) => (nameInput.value = name));
  let otherPresets = [];
  let isDiscoveryEnabled = false;
  const details = createElement("p", { class: "muted" });
  async function resetPreset() {
    const description = "Its background model is discarded and relearnt. Its name, settings and zones stay.";
    if (!(await confirmAction("Reset this preset?", description, "Reset"))) return;
    if (await submitChange("ResetPreset", presetKey, "Preset reset")) viewerPanel.clearFrame();
  }
  async function deletePreset() {
    const description =
      "Its background model, settings and zones are deleted permanently." +
      (isDiscoveryEnabled
        ? " Discovery is on, so it will return as a new preset when the camera next stops at this view." +
          " To ignore the view, cover it with an exclude zone instead."
        : "");
    if (!(await confirmAction("Delete this preset?", description, "Delete"))) return;
    if (await submitChange("DeletePreset", presetKey, "Preset deleted")) location.hash = formatPageUrl(cameraId);
  }
  async function mergePreset() {
    const labels = Object.fromEntries(otherPresets.map((preset) => [preset.preset_id, getPresetLabel(preset)]));
    const select = createSelect(labels);
    const description =
      "For two presets of the same view. This one is deleted, and its frames go to the one that you keep.";
    const field = createElement("label", {}, "Preset to keep", select);
    if (!(await confirmAction("Merge this preset into another?", description, "Merge", field))) return;
    const request = { camera_id: cameraId, preset_id: select.value, duplicate_id: presetId };
    if (await submitChange("MergePresets", request, "Merged")) location.hash = formatPageUrl(cameraId, select.value);
  }
  const mergeButton = createButton("Merge preset", mergePreset);
  const rows = [
    createElement("label", {}, "Preset name", nameInput),
    details,
    createDiv(
      "row",
      createButton("Reset preset", resetPreset),
      mergeButton,
      createButton("Delete preset", deletePreset, { class: "danger" }),
    ),
  ];
  return {
    node: createCard("Preset", createElement("fieldset", { disabled: !session.may_write }, rows)),
    update(preset, presets, camera) {
      nameBinding.update(preset);
      otherPresets = presets.filter((other) => other !== preset);
      mergeButton.disabled = otherPresets.length === 0;
      isDiscoveryEnabled = camera.effective_settings.discover_presets;
      const algorithm = preset.effective_settings.algorithm.replace("ALGORITHM_", "").toLowerCase();
      const expiryNote = preset.discovered ? "Discovered: it may expire unless it has a name or zones. " : "";
      details.textContent = `${expiryNote}Id ${preset.preset_id} · ${algorithm} · ${preset.frames_learnt ?? 0} frames learnt`;
    },
  };
}
