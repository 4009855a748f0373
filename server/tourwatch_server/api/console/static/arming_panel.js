// A camera's arming: its current state, the override and the schedule.

import { areEqual, reportOutcome, submitChange, updateConfig } from "./changes.js";
import { createButton, createCard, createDiv, createElement, createSelect } from "./dom.js";
import { formatLocalTime } from "./formatting.js";
import { formatSchedule, showScheduleEditor } from "./schedule_editor.js";

const DURATION_LABELS = {
  900: "for 15 min",
  3600: "for 1 h",
  28800: "for 8 h",
  86400: "for 24 h",
  "": "until changed",
};
const DEFAULT_DURATION_SECONDS = "3600"; // an override that is forgotten expires

function formatArming({ armed, arming_override: override }) {
  const expiry = override?.expires ? `until ${formatLocalTime(override.expires)}` : "until changed";
  const state = `${armed ? "Armed" : "Disarmed"}${override ? ` manually, ${expiry}` : ""}.`;
  const consequence = armed ? "" : " Objects raise no events; faults still do.";
  return state + consequence;
}

export function createArmingPanel({ cameraId, session }) {
  const cameraKey = { camera_id: cameraId };
  let camera = {};
  const [stateText, scheduleText] = [createElement("p"), createElement("p", { class: "muted" })];
  const durationSelect = createSelect(DURATION_LABELS, DEFAULT_DURATION_SECONDS, { "aria-label": "Duration" });

  function setArmed(armed) {
    const request = { ...cameraKey, armed, duration_seconds: Number(durationSelect.value) || undefined };
    submitChange("SetArmed", request, armed ? "Armed" : "Disarmed");
  }

  function editSchedule() {
    const initialSchedule = camera.schedule;
    showScheduleEditor(`Schedule of ${cameraId}`, initialSchedule, (schedule = {}) => {
      function createFields(current) {
        if (areEqual(current.schedule, initialSchedule)) return { schedule };
        throw new Error("another user has changed this schedule; cancel to see it");
      }
      return reportOutcome(updateConfig(cameraKey, createFields), "Schedule saved");
    });
  }

  const clearButton = createButton("End override", () =>
    submitChange("SetArmed", { ...cameraKey, clear: true }, "Override ended"),
  );
  const controls = createDiv(
    "row",
    createButton("Arm", () => setArmed(true)),
    createButton("Disarm", () => setArmed(false)),
    durationSelect,
    clearButton,
    createButton("Edit schedule", editSchedule),
  );
  return {
    node: createCard("Arming", stateText, scheduleText, session.may_write && controls),
    update(newCamera) {
      camera = newCamera;
      stateText.textContent = formatArming(camera);
      scheduleText.textContent = formatSchedule(camera.schedule);
      clearButton.hidden = !camera.arming_override;
    },
  };
}
