// Formats health, arming, events and times for display.

import { getServerTimeMs } from "./api.js";
import { createElement } from "./dom.js";

// Each is [label, severity]. The severity is also a CSS class.
const HEALTH_DISPLAYS = {
  HEALTH_STATE_WATCHING: ["Watching", "success"],
  HEALTH_STATE_LEARNING: ["Learning", "info"],
  HEALTH_STATE_HELD: ["Held", "info"],
  HEALTH_STATE_STALLED: ["Stalled", "error"],
  HEALTH_STATE_SILENT: ["Silent", "error"],
  HEALTH_STATE_OBSCURED: ["Obscured", "error"],
  HEALTH_STATE_FROZEN: ["Frozen", "error"],
  HEALTH_STATE_VIEW_LOST: ["View lost", "error"],
  HEALTH_STATE_ZONES_SUSPENDED: ["Zones suspended", "error"],
};
const UNKNOWN_HEALTH_DISPLAY = ["Unknown", "error"];

export const EVENT_KIND_LABELS = {
  EVENT_KIND_MOTION: "Motion",
  EVENT_KIND_STATIONARY: "Object stopped",
  EVENT_KIND_SCENE_CHANGED: "Scene changed",
  EVENT_KIND_OBSCURED: "Lens obscured",
  EVENT_KIND_VIEW_LOST: "View lost",
  EVENT_KIND_STREAM_FROZEN: "Stream frozen",
  EVENT_KIND_STREAM_SILENT: "No frames",
  EVENT_KIND_ZONES_SUSPENDED: "Zones suspended",
  EVENT_KIND_DETECTION_STALLED: "Detection stalled",
  EVENT_KIND_LINE_CROSSED: "Line crossed",
  EVENT_KIND_OBJECT_LEFT: "Object left",
  EVENT_KIND_OBJECT_REMOVED: "Object removed",
};
export const DIRECTION_LABELS = {
  CROSSING_DIRECTION_BOTH: "both directions",
  CROSSING_DIRECTION_LEFT_TO_RIGHT: "left to right",
  CROSSING_DIRECTION_RIGHT_TO_LEFT: "right to left",
};
const END_REASON_LABELS = {
  END_REASON_CLEARED: "cleared",
  END_REASON_NO_LONGER_OBSERVED: "no longer observed",
  END_REASON_DELETED: "ended by an edit",
  END_REASON_RESTART: "server restarted",
};

const getAgeSeconds = (time) => Math.max(0, (getServerTimeMs() - Date.parse(time)) / 1000);

export function formatDuration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** `time` is an RFC 3339 timestamp, or undefined. */
export function formatAge(time) {
  if (!time) return "never";
  const seconds = getAgeSeconds(time);
  return seconds < 1.5 ? "just now" : `${formatDuration(seconds)} ago`;
}

/** Format an RFC 3339 timestamp in the browser's time zone, with the date unless it is today's. */
export function formatLocalTime(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date(getServerTimeMs()).toDateString();
  return date.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
}

export const getPresetLabel = (preset) => preset.name || preset.preset_id;

const getHealthDisplay = (health) => HEALTH_DISPLAYS[health?.state] ?? UNKNOWN_HEALTH_DISPLAY;
export const isFault = (health) => getHealthDisplay(health)[1] === "error";

export const createPill = (label, severity) => createElement("span", { class: `pill ${severity}` }, label);

/** Create the pills for the health of a Camera or a Preset, and for its camera's `armed`. */
export function createStatePills(health, isArmed) {
  return [createPill(...getHealthDisplay(health)), ...(isArmed === false ? [createPill("Disarmed", "warning")] : [])];
}

/** Format the since-time and the reason of a Health. */
export function formatHealthDetails({ since, reason } = {}) {
  return [since && `since ${formatLocalTime(since)}`, reason].filter(Boolean).join(": ");
}

export function formatEventTitle({ kind, zone, tripwire, direction }) {
  const location = tripwire ? `: ${tripwire}, ${DIRECTION_LABELS[direction]}` : zone ? ` in ${zone}` : "";
  return `${EVENT_KIND_LABELS[kind] ?? `Event of kind ${kind}`}${location}`;
}

/** Format an event's duration and end reason. `start` is undefined if it is not known. */
export function formatEventEnd(start, end) {
  const duration = start && formatDuration((Date.parse(end.time) - Date.parse(start.time)) / 1000);
  return [duration, END_REASON_LABELS[end.end_reason]].filter(Boolean).join(", ");
}

/** Create one row per event id, in the order of `events`, by joining each start with its end. */
export function createEventRows(events) {
  const eventsById = new Map();
  for (const event of events) {
    const phase = event.phase === "EVENT_PHASE_ENDED" ? "end" : "start";
    eventsById.set(event.event_id, { ...eventsById.get(event.event_id), [phase]: event });
  }
  const rows = [...eventsById.values()].map(createEventRow);
  return rows.length ? rows : [createElement("li", { class: "muted" }, "No recent events.")];
}

function createEventRow({ start, end }) {
  const { detail, time, phase } = start ?? end;
  const isOpen = phase === "EVENT_PHASE_STARTED" && !end;
  const outcome = isOpen ? "ongoing" : end && formatEventEnd(start, end);
  const note = createElement("small", {}, [detail, outcome].filter(Boolean).join("; "));
  const title = createElement("span", {}, formatEventTitle(start ?? end), note);
  const timeLabel = createElement("time", { datetime: time }, formatLocalTime(time));
  return createElement("li", { class: isOpen && "open" }, title, timeLabel);
}
