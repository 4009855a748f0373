// Lists a preset's zones and tripwires and its camera's screen masks, and saves, reverts and undoes edits of them.

import { areEqual, reportOutcome } from "./changes.js";
import { createButton, createCard, createDiv, createElement } from "./dom.js";
import { createPill } from "./formatting.js";
import { PolygonEditor } from "./polygon_editor.js";
import { createDrawingControls, createShapeForm } from "./shape_form.js";
import { confirmZones, EditConflictError, parseShapes, saveEdit, SHAPE_KINDS } from "./shapes.js";

const createSwatch = (kind) => createElement("i", { class: `swatch ${kind}` });

export function createZonesPanel({ cameraId, presetId, session, signal }, frameView) {
  const presetKey = { camera_id: cameraId, preset_id: presetId };
  const shapeList = createElement("ul", { class: "zones" });
  const formContainer = createElement("div");
  const suspensionNotice = createElement(
    "div",
    { class: "notice", hidden: true },
    createElement("p", {}, "The view changed, so these zones are ignored. Check their positions."),
    createButton("Use them as they are", () => enqueueSave(() => confirmZones(presetKey), "Saved"), {
      disabled: !session.may_write,
    }),
  );
  const undoButton = createButton("Undo", undoEdit, { disabled: true });
  const editor = new PolygonEditor(frameView, {
    isEditable: session.may_write,
    signal,
    onChange: saveShape,
    onSelect: render,
  });
  const serverState = { preset: {}, camera: {} }; // from the latest response
  const snapshots = new WeakMap(); // a copy of each shape as it was loaded or last submitted
  const undoStack = []; // the saved edits, oldest first
  let saveQueue = Promise.resolve();
  let startedSaveCount = 0;
  let finishedSaveCount = 0;
  let needsReload = false;

  /** Run `save` after the earlier ones, and resolve to whether it succeeded. A failure reverts the editor. */
  function enqueueSave(save, successMessage) {
    startedSaveCount += 1;
    saveQueue = saveQueue.then(async () => {
      const response = await reportOutcome(save(), successMessage);
      Object.assign(serverState, response);
      finishedSaveCount += 1;
      needsReload ||= !response;
      if (needsReload && finishedSaveCount === startedSaveCount) loadShapes();
      undoButton.disabled = undoStack.length === 0;
      return Boolean(response);
    });
    return saveQueue;
  }

  function saveShape(shape) {
    const after = editor.shapes.includes(shape) ? structuredClone(shape) : null;
    const edit = { before: snapshots.get(shape) ?? null, after };
    snapshots.set(shape, after);
    editor.render();
    renderShapeList();
    return enqueueSave(async () => {
      const response = await saveEdit(presetKey, edit);
      undoStack.push(edit);
      return response;
    }, "Saved");
  }

  /** A form can outlive its shape, as when its dialog stays open after a failure has reloaded the shapes. */
  function saveShapeFields(formShape, fields) {
    const shape = editor.shapes.includes(formShape) ? formShape : editor.selectedShape;
    if (!shape) return false;
    Object.assign(shape, fields);
    if ("schedule" in fields) render(); // the form shows it as text
    return saveShape(shape);
  }

  function undoEdit() {
    enqueueSave(async () => {
      const edit = undoStack.at(-1);
      if (!edit) throw new Error("there is no edit to undo");
      needsReload = true;
      try {
        const response = await saveEdit(presetKey, { before: edit.after, after: edit.before });
        undoStack.pop();
        return response;
      } catch (error) {
        if (error instanceof EditConflictError) undoStack.pop(); // it would block the earlier edits
        throw error;
      }
    }, "Undone");
  }

  /** Replace the editor's shapes with the server's. */
  function loadShapes() {
    const previous = editor.selectedShape;
    needsReload = false;
    editor.shapes = parseShapes(serverState.preset, serverState.camera);
    for (const shape of editor.shapes) snapshots.set(shape, structuredClone(shape));
    const isPrevious = ({ kind, name, points }) =>
      kind === previous?.kind && ((name && name === previous.name) || areEqual(points, previous.points));
    editor.selectedShape = editor.shapes.find(isPrevious) ?? null;
    editor.render();
    render();
  }

  /** Call before ListPresets. The returned function applies the response, unless it predates a local edit. */
  function beginUpdate() {
    const saveCountAtRequest = finishedSaveCount;
    return (preset, camera) => {
      if (startedSaveCount > saveCountAtRequest) return;
      const hasArmingChanged = !areEqual(getDisarmedZoneNames(preset), getDisarmedZoneNames(serverState.preset));
      Object.assign(serverState, { preset, camera });
      suspensionNotice.hidden = !preset.zones_suspended;
      if (hasArmingChanged) renderShapeList();
      const hasFocus = formContainer.contains(document.activeElement.closest("input, select"));
      const isEditing = editor.isDragging || editor.draft || hasFocus || document.querySelector("dialog");
      if (!isEditing && !areEqual(parseShapes(preset, camera), editor.shapes)) loadShapes();
    };
  }

  function startDrawing(kind) {
    const { namePrefix, defaults } = SHAPE_KINDS[kind];
    let number = 1;
    while (editor.shapes.some((shape) => shape.name === `${namePrefix} ${number}`)) number += 1;
    editor.startDrawing({ kind, name: namePrefix && `${namePrefix} ${number}`, ...defaults });
    frameView.node.scrollIntoView({ block: "nearest" });
  }

  function renderShapeList() {
    const disarmedNames = getDisarmedZoneNames(serverState.preset);
    let maskCount = 0;
    const rows = editor.shapes.map((shape) => {
      const label = [
        createSwatch(shape.kind),
        createElement("span", {}, shape.name ?? `mask ${++maskCount}`),
        shape.kind === "include" && disarmedNames.includes(shape.name) && createPill("Disarmed", "warning"),
        createElement("small", {}, SHAPE_KINDS[shape.kind].label),
      ];
      const toggleSelection = () => editor.selectShape(shape === editor.selectedShape ? null : shape);
      return createElement(
        "li",
        {},
        createButton(label, toggleSelection, { "aria-pressed": String(shape === editor.selectedShape) }),
      );
    });
    shapeList.replaceChildren(
      ...(rows.length ? rows : [createElement("li", { class: "muted" }, "None: the whole image is watched.")]),
    );
  }

  function render() {
    renderShapeList();
    const shape = editor.selectedShape;
    if (!shape) return formContainer.replaceChildren(editor.draft ? createDrawingControls(editor) : "");
    const form = createShapeForm(shape, {
      inheritedSettings: serverState.preset.effective_settings ?? {},
      isEditable: session.may_write,
      saveFields: (fields) => saveShapeFields(shape, fields),
      removeShape: () => editor.removeShape(shape),
    });
    formContainer.replaceChildren(form);
  }

  function handleKeyDown(event) {
    const isUndoKey = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key === "z";
    if (isUndoKey && !event.target.closest("input, dialog")) undoButton.click();
  }

  const drawButtons = Object.entries(SHAPE_KINDS).map(([kind, { label, helpText }]) =>
    createButton([createSwatch(kind), label], () => startDrawing(kind), {
      title: helpText,
      "aria-label": `Draw ${label.toLowerCase()}`,
    }),
  );
  const drawLabel = createElement("span", { class: "muted" }, "Draw");
  const toolbar = session.may_write && createDiv("row draw-buttons", drawLabel, drawButtons, undoButton);
  addEventListener("keydown", handleKeyDown, { signal });
  render();
  return { editor, beginUpdate, node: createCard("Zones", suspensionNotice, shapeList, toolbar, formContainer) };
}

const getDisarmedZoneNames = ({ zones = [] }) => zones.filter((zone) => zone.armed === false).map((zone) => zone.name);
