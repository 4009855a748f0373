// The form of the selected shape, and the controls for the shape being drawn.

import { createButton, createDiv, createElement, createSelect } from "./dom.js";
import { scaleValue, ZONE_SETTINGS } from "./fields.js";
import { DIRECTION_LABELS } from "./formatting.js";
import { getMinVertexCount } from "./polygon_editor.js";
import { formatSchedule, showScheduleEditor } from "./schedule_editor.js";
import { SHAPE_KINDS } from "./shapes.js";

const ANCHOR_LABELS = { ZONE_ANCHOR_OVERLAP: "Any part of the object", ZONE_ANCHOR_FOOT: "Its foot point" };

/** `saveFields` gets the fields that changed, and resolves to whether they were saved. */
export function createShapeForm(shape, { inheritedSettings, isEditable, saveFields, removeShape }) {
  const { noun, helpText } = SHAPE_KINDS[shape.kind];

  function createField(label, name, control, parseValue = (text) => text) {
    control.addEventListener("change", () => {
      if (control.reportValidity()) saveFields({ [name]: parseValue(control.value) });
    });
    return createElement("label", {}, label, control);
  }

  function createSettingField({ name, label, unit, scale, max }) {
    const [value, placeholder] = [shape, inheritedSettings].map((source) => scaleValue(source[name], scale));
    const input = createElement("input", { type: "number", min: 0, max, step: "any", value, placeholder });
    return createField(`${label}, ${unit}`, name, input, (text) => (text === "" ? undefined : text / scale));
  }

  function createIncludeFields() {
    const scheduleText = createElement("small", {}, formatSchedule(shape.schedule));
    const editSchedule = () =>
      showScheduleEditor(`Schedule of ${shape.name}`, shape.schedule, (schedule) => saveFields({ schedule }));
    return [
      createDiv("field-grid", ZONE_SETTINGS.map(createSettingField)),
      createField("Must be in the zone", "anchor", createSelect(ANCHOR_LABELS, shape.anchor)),
      createDiv("row spread", scheduleText, createButton("Edit schedule", editSchedule, { class: "link" })),
    ];
  }

  const nameInput = createElement("input", { value: shape.name, required: true, maxlength: 128 });
  return createElement(
    "fieldset",
    { class: "shape-form", disabled: !isEditable },
    createElement("p", { class: "muted" }, helpText),
    shape.kind !== "screen" && createField(noun === "zone" ? "Zone name" : "Tripwire name", "name", nameInput),
    shape.kind === "include" && createIncludeFields(),
    shape.kind === "tripwire" && createField("Direction", "direction", createSelect(DIRECTION_LABELS, shape.direction)),
    createElement(
      "p",
      { class: "muted" },
      "Drag the shape, a vertex or an edge's midpoint. Right-click or double-tap a vertex to remove it.",
    ),
    createButton(`Delete ${noun}`, removeShape, { class: "danger" }),
  );
}

export function createDrawingControls(editor) {
  const { draft } = editor;
  const finishButton = createButton("Finish", () => editor.finishDrawing(), {
    class: "primary",
    disabled: draft.points.length < getMinVertexCount(draft),
  });
  const closingVertex = draft.kind === "tripwire" ? "last" : "first";
  return createDiv(
    "shape-form",
    createElement("p", {}, `Click each vertex in the image, then the ${closingVertex} one again.`),
    createDiv(
      "row",
      finishButton,
      createButton("Cancel", () => editor.selectShape(null)),
    ),
  );
}
