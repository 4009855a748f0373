// DOM helpers. Elements are built from nodes and text, never from markup, so user input is never parsed as HTML.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const ERROR_TOAST_MS = 10000;
const SUCCESS_TOAST_MS = 1700;

/** An attribute whose name starts with "on" is an event listener. Falsy children are skipped. */
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export function createElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElementNS(SVG_NAMESPACE, tag), attributes, children);
}

export function createButton(label, onclick, attributes = {}) {
  return createElement("button", { type: "button", onclick, ...attributes }, label);
}

/** `labels` maps each option's value to its text. */
export function createSelect(labels, selectedValue, attributes = {}) {
  const options = Object.entries(labels).map(([value, label]) =>
    createElement("option", { value, selected: value === selectedValue }, label),
  );
  return createElement("select", attributes, options);
}

export const createDiv = (className, ...children) => createElement("div", { class: className }, ...children);

export function createCard(title, ...children) {
  return createElement("section", { class: "card" }, createElement("h2", {}, title), ...children);
}

/**
 * Return a function that reconciles the children of `parent` with a list of items. Nodes are reused by key, so that
 * focus and clicks survive a refresh. `createEntry(item)` returns {node, update(item)}.
 */
export function createKeyedList(parent, getKey, createEntry) {
  const entries = new Map();
  return (items) => {
    const keys = new Set(items.map(getKey));
    for (const [key, entry] of entries) {
      if (!keys.has(key)) {
        entry.node.remove();
        entries.delete(key);
      }
    }
    items.forEach((item, index) => {
      const key = getKey(item);
      if (!entries.has(key)) entries.set(key, createEntry(item));
      const { node, update } = entries.get(key);
      update(item);
      if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
    });
  };
}

let toastTimer;
export function showToast(text, severity = "success") {
  const toast = Object.assign(document.getElementById("toast"), {
    textContent: text,
    className: severity,
    hidden: false,
  });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.hidden = true), severity === "success" ? SUCCESS_TOAST_MS : ERROR_TOAST_MS);
}

/** Show a modal dialog, which is removed when it closes. */
export function showDialog(title, children, attributes = {}) {
  const dialog = createElement("dialog", attributes, createElement("h2", {}, title), ...children);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** Show a modal dialog with optional `controls`, and resolve to whether the user confirmed. */
export function confirmAction(title, description, confirmLabel, ...controls) {
  return new Promise((resolve) => {
    const buttons = createDiv(
      "row end",
      createButton("Cancel", () => dialog.close()),
      createButton(confirmLabel, () => dialog.close("yes"), { class: "danger" }),
    );
    const dialog = showDialog(title, [createElement("p", {}, description), ...controls, buttons], {
      onclose: () => resolve(dialog.returnValue === "yes"),
    });
  });
}

export function isInViewport(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return node.isConnected && bottom >= 0 && top <= innerHeight;
}

export function drawBitmap(canvas, bitmap) {
  Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
}

/** Format the URL fragment of a page. Parameters with an empty value are omitted. */
export const formatUrl = (path, parameters) =>
  `#/${path}?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value))}`;

export function formatPageUrl(cameraId, presetId) {
  return formatUrl("", { camera: cameraId, preset: presetId });
}
