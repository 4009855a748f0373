// The viewer of the preset page: tabs for the live frame, the background image and the threshold map.

import { decodeBase64Image, fetchJson, fetchModelImage, getServerTimeMs } from "./api.js";
import { createButton, createDiv, createElement } from "./dom.js";
import { formatDuration } from "./formatting.js";

const TAB_LABELS = { live: "Live", background: "Background", thresholds: "Lowered sensitivity" };
const FRAME_STATUS_DESCRIPTIONS = {
  STATUS_LEARNING: "the model has too few frames of this view",
  STATUS_MOVING: "the camera is panning, tilting or zooming",
  STATUS_UNKNOWN_VIEW: "the image does not match a learnt view",
  STATUS_BAD_FRAME: "the image is damaged",
  STATUS_OBSCURED: "the lens is obscured",
};
const MASK_COLOR = "#ff3d81";
const THRESHOLD_MAP_COLOR = "#ffb020";
// Shorter intervals lower the latency, and raise the server's load for each open page.
const FRAME_INTERVAL_MS = 80;
const MODEL_IMAGES_INTERVAL_MS = 4000;
const FRAME_AGE_INTERVAL_MS = 500;
const MIN_DISPLAYED_AGE_SECONDS = 2; // lower values make the label flicker on a slow stream

export function createViewerPanel({ cameraId, presetId, startPolling }, frameView, editor) {
  let activeTab = "live";
  let liveFrame = null;
  let modelImages = {};
  let modelImagesFetchTime = 0;
  const [maskCheckbox, blobsCheckbox] = [0, 1].map(() =>
    createElement("input", { type: "checkbox", checked: true, onchange: render }),
  );
  const tabButtons = Object.entries(TAB_LABELS).map(([tab, label]) =>
    createButton(label, () => selectTab(tab), { "data-tab": tab }),
  );
  const caption = createElement("p", { class: "muted", id: "caption" });
  const ageLabel = createElement("p", { class: "note frame-age", hidden: true });
  frameView.node.append(ageLabel);

  function selectTab(tab) {
    activeTab = tab;
    modelImagesFetchTime = 0;
    render();
  }

  function render() {
    tabButtons.forEach((button) => button.setAttribute("aria-pressed", button.dataset.tab === activeTab));
    maskCheckbox.disabled = blobsCheckbox.disabled = activeTab !== "live";
    if (activeTab === "live" && liveFrame) renderLiveFrame();
    else renderModelImages();
    renderFrameAge();
    editor.render();
  }

  function renderFrameAge() {
    const ageSeconds = activeTab === "live" && liveFrame ? getServerTimeMs() / 1000 - liveFrame.arrivalTime : 0;
    ageLabel.hidden = ageSeconds < MIN_DISPLAYED_AGE_SECONDS;
    ageLabel.textContent = `This frame is ${formatDuration(ageSeconds)} old`;
  }

  function renderLiveFrame() {
    const { result, image, mask } = liveFrame;
    const blobs = result.blobs ?? [];
    const isOk = result.status === "STATUS_OK";
    frameView.render({
      image,
      result,
      overlay: maskCheckbox.checked && mask,
      overlayColor: MASK_COLOR,
      blobs: blobsCheckbox.checked ? blobs : [],
      note: isOk ? "" : `No detection: ${result.reason || FRAME_STATUS_DESCRIPTIONS[result.status]}`,
    });
    const foregroundPercent = (100 * (result.foreground_share ?? 0)).toFixed(1);
    caption.textContent = isOk
      ? `${blobs.length} blob${blobs.length === 1 ? "" : "s"} · ${foregroundPercent}% foreground · ${result.width}×${result.height}`
      : `${result.width}×${result.height}`;
  }

  function renderModelImages() {
    const { background, thresholdMap } = modelImages;
    const showsThresholds = activeTab === "thresholds";
    const waitingNote =
      activeTab === "live" ? "Waiting for a frame of this preset. This is the learnt background." : "";
    frameView.render({
      image: background,
      overlay: showsThresholds && thresholdMap,
      overlayColor: THRESHOLD_MAP_COLOR,
      note: background ? waitingNote : "Nothing learnt yet",
    });
    caption.textContent = showsThresholds
      ? "Amber marks dynamic background, such as trees or water, where the detection threshold is higher."
      : "The model's estimate of the empty scene.";
  }

  async function updateLiveFrame() {
    const query = { camera: cameraId, preset: presetId, displayed_frame_id: liveFrame?.result.frame_id ?? "" };
    const { result, image: jpeg, mask, arrival_time: arrivalTime } = await fetchJson("frame", query);
    if (!result || editor.isDragging) return; // a new frame's transform would move the polygon during a drag
    const image = await decodeBase64Image(jpeg);
    liveFrame = { result, arrivalTime, image, mask: mask && (await decodeBase64Image(mask)) };
    render();
  }

  async function updateModelImages() {
    modelImagesFetchTime = Date.now();
    modelImages = {
      background: await fetchModelImage("background", cameraId, presetId),
      thresholdMap: activeTab === "thresholds" && (await fetchModelImage("threshold-map", cameraId, presetId)),
    };
    render();
  }

  startPolling(FRAME_INTERVAL_MS, async () => {
    if (activeTab === "live") await updateLiveFrame();
    const showsModel = activeTab !== "live" || !liveFrame;
    if (showsModel && Date.now() > modelImagesFetchTime + MODEL_IMAGES_INTERVAL_MS) await updateModelImages();
  });

  startPolling(FRAME_AGE_INTERVAL_MS, renderFrameAge);

  const layerToggles = createDiv(
    "row",
    createElement("label", { class: "check" }, maskCheckbox, "Mask"),
    createElement("label", { class: "check" }, blobsCheckbox, "Blobs"),
  );
  const toolbar = createDiv("row spread", createDiv("tabs", tabButtons), layerToggles);
  return {
    node: createElement("section", { class: "card" }, toolbar, frameView.node, caption),
    clearFrame() {
      liveFrame = null;
      modelImagesFetchTime = 0;
    },
  };
}
