// An event's image: a thumbnail, and a dialog with its blobs and its preset's zones.

import { callMethod, decodeBase64Image } from "./api.js";
import { createButton, createDiv, createElement, formatPageUrl, showDialog } from "./dom.js";
import { formatEventTitle, formatLocalTime } from "./formatting.js";
import { FrameView } from "./frame_view.js";
import { PolygonEditor } from "./polygon_editor.js";
import { parseShapes } from "./shapes.js";

const THUMBNAIL_WIDTH_PIXELS = 480;
const BLOB_COLOR = "#ff3d81";

/** Return a GetEventImageResponse with its JPEG as the bitmap `image`, or null if no image is stored. */
async function fetchEventImage(event) {
  try {
    const response = await callMethod("GetEventImage", { event_id: event.event_id });
    return { blobs: [], ...response, image: await decodeBase64Image(response.jpeg) };
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

/** Draw the event's image and blobs on `canvas`, and resolve to whether an image is stored. */
export async function drawEventThumbnail(canvas, event) {
  const { image, blobs, width, height } = (await fetchEventImage(event)) ?? {};
  if (!image) return false;
  const scale = THUMBNAIL_WIDTH_PIXELS / width;
  Object.assign(canvas, { width: THUMBNAIL_WIDTH_PIXELS, height: Math.round(height * scale) });
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.drawImage(image, 0, 0, width, height);
  Object.assign(context, { strokeStyle: BLOB_COLOR, lineWidth: 3 / scale });
  for (const { box } of blobs) context.strokeRect(box.x ?? 0, box.y ?? 0, box.width, box.height);
  image.close();
  return true;
}

export const formatEventSource = (event) =>
  [event.camera_id, event.preset_name || event.preset_id].filter(Boolean).join(" › ");

export async function showEventDialog(event) {
  const controller = new AbortController();
  const frameView = new FrameView();
  const editor = new PolygonEditor(frameView, { isEditable: false, signal: controller.signal, onSelect() {} });
  const sourceUrl = formatPageUrl(event.camera_id, event.preset_id);
  const caption = createElement("small", {}, event.detail);
  const footer = createDiv(
    "row spread",
    createElement("a", { class: "link", href: sourceUrl }, formatEventSource(event)),
    createButton("Close", () => dialog.close(), { autofocus: true }),
  );
  const title = `${formatEventTitle(event)} · ${formatLocalTime(event.time)}`;
  const dialog = showDialog(title, [event.has_image && frameView.node, caption, footer], {
    class: event.has_image && "event-image",
    onclose: () => controller.abort(),
  });
  if (!event.has_image) return;
  frameView.render({ note: "Loading" });
  try {
    const response = await fetchEventImage(event);
    if (!response) return frameView.render({ note: "The image is not stored yet, or has expired." });
    frameView.render({ image: response.image, blobs: response.blobs, result: response });
    const { presets = [] } = await callMethod("ListPresets", { camera_id: event.camera_id });
    editor.shapes = parseShapes(presets.find(({ preset_id }) => preset_id === event.preset_id) ?? {});
    editor.render();
    if (editor.shapes.length) caption.append(" Zones and tripwires are drawn as they are configured now.");
  } catch (error) {
    caption.textContent = `Loading failed: ${error.message}`;
  }
}
