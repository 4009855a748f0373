// A camera's hold, which announces that its tour is paused on purpose.

import { submitChange } from "./changes.js";
import { createButton, createCard, createDiv, createElement, createSelect } from "./dom.js";
import { formatLocalTime } from "./formatting.js";

const DURATION_LABELS = { 300: "for 5 min", 900: "for 15 min", 3600: "for 1 h", 28800: "for 8 h" };
const DEFAULT_DURATION_SECONDS = "900";
const HELP_TEXT = "Hold it before you steer the camera, so that skipped presets raise no fault and no view is learnt.";

export function createHoldPanel({ cameraId, session }) {
  const stateText = createElement("p");
  const durationSelect = createSelect(DURATION_LABELS, DEFAULT_DURATION_SECONDS, { "aria-label": "Length of hold" });
  const holdTour = (seconds, successMessage) =>
    submitChange("HoldTour", { camera_id: cameraId, duration_seconds: seconds }, successMessage);
  const holdButton = createButton("Hold tour", () => holdTour(Number(durationSelect.value), "Tour held"));
  const endButton = createButton("End hold", () => holdTour(0, "Hold ended"), { hidden: true });
  const controls = [
    createElement("p", { class: "muted" }, HELP_TEXT),
    createDiv("row", holdButton, durationSelect, endButton),
  ];
  return {
    node: createCard("Tour", stateText, session.may_write && controls),
    update({ hold_expires: holdExpires }) {
      stateText.textContent = holdExpires ? `Held until ${formatLocalTime(holdExpires)}.` : "Not held.";
      endButton.hidden = !holdExpires;
    },
  };
}
