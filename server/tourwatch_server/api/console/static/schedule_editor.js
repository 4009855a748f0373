// Formats weekly schedules, and edits one in a dialog.

import { createButton, createDiv, createElement, showDialog } from "./dom.js";

const DAY_NAMES = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const DAY_LABELS = new Map(DAY_NAMES.map((name) => [`WEEKDAY_${name.toUpperCase()}`, name.slice(0, 3)]));
const DEFAULT_PERIOD = { days: [...DAY_LABELS.keys()], start: "18:00", end: "06:00" };

/** `schedule` is a Schedule, or undefined. */
export function formatSchedule(schedule) {
  if (!schedule?.periods?.length) return "No schedule.";
  const periods = schedule.periods.map(({ days, start, end }) => {
    const dayList = days.length === DAY_LABELS.size ? "daily" : days.map((day) => DAY_LABELS.get(day)).join(", ");
    return `${dayList} ${start}–${end}`;
  });
  return `Armed ${periods.join("; ")} (${schedule.time_zone}).`;
}

/** `saveSchedule` gets the new Schedule, or undefined for none, and resolves to whether it was saved. */
export function showScheduleEditor(title, schedule, saveSchedule) {
  const rows = new Set();
  const periodList = createDiv("column");
  const errorMessage = createElement("p", { class: "error-message", role: "alert" });
  const timeZoneInput = createElement("input", {
    required: true,
    list: "time-zones",
    value: schedule?.time_zone ?? Intl.DateTimeFormat().resolvedOptions().timeZone,
  });
  const timeZoneOptions = Intl.supportedValuesOf("timeZone").map((value) => createElement("option", { value }));

  function addPeriod(period) {
    const row = createPeriodRow(period, () => (rows.delete(row), row.node.remove()));
    rows.add(row);
    periodList.append(row.node);
  }

  async function submitForm(event) {
    event.preventDefault();
    const periods = [...rows].map((row) => row.getPeriod());
    const emptyIndex = periods.findIndex(({ days }) => days.length === 0);
    errorMessage.textContent = emptyIndex < 0 ? "" : `Period ${emptyIndex + 1} needs at least one day.`;
    if (emptyIndex >= 0) return;
    const newSchedule = periods.length ? { time_zone: timeZoneInput.value.trim(), periods } : undefined;
    if (await saveSchedule(newSchedule)) dialog.close();
    else errorMessage.textContent = document.getElementById("toast").textContent; // the dialog covers the toast
  }

  schedule?.periods?.forEach(addPeriod);
  const helpText = "Armed during these periods, or always if there are none. A period may run into the next day.";
  const form = createElement(
    "form",
    { class: "column", onsubmit: submitForm },
    createElement("p", { class: "muted" }, helpText),
    createElement("label", {}, "Time zone", timeZoneInput),
    createElement("datalist", { id: "time-zones" }, timeZoneOptions),
    periodList,
    errorMessage,
    createDiv(
      "row end",
      createButton("Add period", () => addPeriod(DEFAULT_PERIOD)),
      createButton("Cancel", () => dialog.close()),
      createElement("button", { class: "primary" }, "Save"),
    ),
  );
  const dialog = showDialog(title, [form], { class: "schedule" });
}

function createPeriodRow({ days, start, end }, removeRow) {
  const checkboxes = [...DAY_LABELS.keys()].map((day) =>
    createElement("input", { type: "checkbox", value: day, checked: days.includes(day) }),
  );
  // A time input has no "24:00". An end of "00:00" is equivalent, since it is on the next day.
  const [startInput, endInput] = [start, end.replace("24:00", "00:00")].map((value) =>
    createElement("input", { type: "time", required: true, value }),
  );
  const dayLabels = checkboxes.map((checkbox) =>
    createElement("label", { class: "check" }, checkbox, DAY_LABELS.get(checkbox.value)),
  );
  const timeRow = createDiv(
    "row period-times",
    createElement("label", {}, "From", startInput),
    createElement("label", {}, "Until", endInput),
    createButton("Remove", removeRow),
  );
  return {
    node: createDiv("shape-form", createDiv("row", dayLabels), timeRow),
    getPeriod: () => ({
      days: checkboxes.filter((checkbox) => checkbox.checked).map((checkbox) => checkbox.value),
      start: startInput.value,
      end: endInput.value,
    }),
  };
}
