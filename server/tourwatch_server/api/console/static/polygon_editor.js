// Draws and edits polygons and tripwires over a FrameView. A shape is {kind, name, points}. Points are fractions of the
// image size, in frame coordinates for the kind "screen", and in model coordinates for the other kinds.

import { createSvgElement } from "./dom.js";

const CLOSE_RADIUS_PIXELS = 12; // a click this near the first or last vertex closes the polygon
const DRAG_THRESHOLD_PIXELS = 4; // a press that moves less is a click
const DOUBLE_CLICK_MS = 400;
const PRIMARY_BUTTON = 0;
// The sides that a tripwire's arrows point to: 1 is its right, -1 its left.
const ARROW_SIDES = { CROSSING_DIRECTION_LEFT_TO_RIGHT: [1], CROSSING_DIRECTION_RIGHT_TO_LEFT: [-1] };

const isLine = (shape) => shape.kind === "tripwire";
export const getMinVertexCount = (shape) => (isLine(shape) ? 2 : 3);

const clamp = (value, min = 0, max = 1) => Math.min(Math.max(value, min), max);
// Five decimals are under a pixel at 8K, and keep exported site files readable.
const roundCoordinate = (value) => Number(clamp(value).toFixed(5));
const formatPoints = (vertices) => vertices.map(({ x, y }) => `${x},${y}`).join(" ");

/** Return the area in the points' unit; 0 for a line. */
function computeArea(shape) {
  if (isLine(shape)) return 0;
  const terms = shape.points.map(({ x, y }, index, points) => points.at(index - 1).x * y - x * points.at(index - 1).y);
  return Math.abs(terms.reduce((sum, term) => sum + term)) / 2;
}

/** Create the arrows that show a tripwire's direction, on its first edge. The vertices are in CSS pixels. */
function createArrowNodes(direction, [start, end]) {
  const degrees = (Math.atan2(end.y - start.y, end.x - start.x) * 180) / Math.PI;
  const origin = `${(2 * start.x + end.x) / 3} ${(2 * start.y + end.y) / 3}`;
  return (ARROW_SIDES[direction] ?? [1, -1]).map((side) =>
    createSvgElement("path", {
      class: "arrow tripwire",
      d: "M0 0V22M-6 15L0 22L6 15",
      transform: `translate(${origin}) rotate(${degrees}) scale(1 ${side})`,
    }),
  );
}

/** Translate `points` by the vector from `origin` to `target`, limited so that all of them stay in the image. */
function translatePoints(points, origin, target) {
  const [offsetX, offsetY] = ["x", "y"].map((axis) => {
    const coordinates = points.map((point) => point[axis]);
    return clamp(target[axis] - origin[axis], -Math.min(...coordinates), 1 - Math.max(...coordinates));
  });
  return points.map(({ x, y }) => ({ x: roundCoordinate(x + offsetX), y: roundCoordinate(y + offsetY) }));
}

export class PolygonEditor {
  shapes = [];
  selectedShape = null;
  draft = null; // the shape being drawn
  #drag = null;
  #lastVertexClick = null;
  #pointerPosition = null; // in CSS pixels

  /** `onChange` gets a shape that was added, edited or removed. `onSelect` runs when the selection or draft changes. */
  constructor(frameView, { isEditable, signal, onChange, onSelect }) {
    Object.assign(this, { frameView, isEditable, onChange, onSelect });
    this.node = createSvgElement("svg", { class: "editor" });
    frameView.node.append(this.node);
    new ResizeObserver(() => this.render()).observe(frameView.node);
    this.node.addEventListener("pointerdown", (event) => this.#handlePointerDown(event));
    this.node.addEventListener("pointermove", (event) => this.#handlePointerMove(event));
    this.node.addEventListener("pointerup", (event) => this.#handlePointerUp(event));
    this.node.addEventListener("pointercancel", () => this.#endDrag());
    this.node.addEventListener("contextmenu", (event) => event.target.dataset.vertex && event.preventDefault());
    addEventListener("keydown", (event) => this.#handleKeyDown(event), { signal });
  }

  get isDragging() {
    return Boolean(this.#drag);
  }

  /** Select `shape`, or nothing if it is null, and discard the draft. */
  selectShape(shape) {
    [this.selectedShape, this.draft] = [shape, null];
    this.#renderAndNotify();
  }

  startDrawing(shape) {
    [this.selectedShape, this.draft, this.#pointerPosition] = [null, { ...shape, points: [] }, null];
    this.#renderAndNotify();
  }

  finishDrawing() {
    const shape = this.draft;
    if (!shape || shape.points.length < getMinVertexCount(shape)) return;
    this.shapes.push(shape);
    this.selectShape(shape);
    this.onChange(shape);
  }

  removeShape(shape) {
    this.shapes = this.shapes.filter((other) => other !== shape);
    this.selectShape(null);
    this.onChange(shape);
  }

  render() {
    this.node.classList.toggle("drawing", Boolean(this.draft));
    this.node.classList.toggle("active", Boolean(this.isEditable && (this.draft || this.selectedShape)));
    // Smaller shapes are on top, so that a nested one receives clicks.
    const sortedShapes = this.shapes.toSorted((a, b) => computeArea(b) - computeArea(a));
    const nodes = sortedShapes.flatMap((shape) => this.#createShapeNodes(shape));
    if (this.selectedShape && this.isEditable) nodes.push(...this.#createHandleNodes(this.selectedShape));
    if (this.draft) nodes.push(...this.#createDraftNodes(this.draft));
    this.node.replaceChildren(...nodes);
  }

  #renderAndNotify() {
    this.render();
    this.onSelect();
  }

  #createShapeNodes(shape) {
    const vertices = this.#getPixelVertices(shape);
    const topLeft = vertices.reduce((best, vertex) => (vertex.x + vertex.y < best.x + best.y ? vertex : best));
    const className = `shape ${shape.kind} ${shape === this.selectedShape ? "selected" : ""}`;
    const attributes = { points: formatPoints(vertices), "data-shape": this.shapes.indexOf(shape) };
    return [
      createSvgElement(isLine(shape) ? "polyline" : "polygon", { ...attributes, class: className }),
      ...(isLine(shape) ? createArrowNodes(shape.direction, vertices) : []),
      ...(isLine(shape) ? [createSvgElement("polyline", { ...attributes, class: "hit-area" })] : []),
      createSvgElement("text", { x: Math.max(topLeft.x, 0) + 10, y: Math.max(topLeft.y, 0) + 20 }, shape.name),
    ];
  }

  #createHandleNodes(shape) {
    const vertices = this.#getPixelVertices(shape);
    return vertices.flatMap(({ x, y }, index) => {
      const next = vertices[(index + 1) % vertices.length];
      const vertex = createSvgElement("circle", { cx: x, cy: y, r: 6, class: "vertex", "data-vertex": index });
      if (isLine(shape) && index === vertices.length - 1) return [vertex];
      const center = { cx: (x + next.x) / 2, cy: (y + next.y) / 2 };
      return [createSvgElement("circle", { ...center, r: 4, class: "midpoint", "data-edge": index }), vertex];
    });
  }

  #createDraftNodes(draft) {
    const vertices = this.#getPixelVertices(draft);
    const outline = this.#pointerPosition && vertices.length ? [...vertices, this.#pointerPosition] : vertices;
    return [
      createSvgElement(isLine(draft) ? "polyline" : "polygon", {
        points: formatPoints(outline),
        class: `shape draft ${draft.kind}`,
      }),
      ...vertices.map(({ x, y }, index) =>
        createSvgElement("circle", { cx: x, cy: y, r: index ? 4 : 7, class: `vertex ${draft.kind}` }),
      ),
    ];
  }

  #getPixelVertices(shape) {
    const { width, height } = this.node.getBoundingClientRect();
    return shape.points
      .map((point) => (shape.kind === "screen" ? point : this.frameView.projectToFrame(point)))
      .map(({ x, y }) => ({ x: x * width, y: y * height }));
  }

  /** Record the pointer's position, and return it in the coordinates of `shape`. */
  #trackPointer(shape, event) {
    const { left, top, width, height } = this.node.getBoundingClientRect();
    this.#pointerPosition = { x: event.clientX - left, y: event.clientY - top };
    const framePoint = { x: this.#pointerPosition.x / width, y: this.#pointerPosition.y / height };
    const { x, y } = shape.kind === "screen" ? framePoint : this.frameView.projectToModel(framePoint);
    return { x: roundCoordinate(x), y: roundCoordinate(y) };
  }

  #handlePointerDown(event) {
    if (this.draft) return event.button === PRIMARY_BUTTON && this.#addVertex(event);
    // These indices are strings, so "0" is truthy.
    const { shape: shapeIndex, vertex, edge } = event.target.dataset;
    const shape = (vertex ?? edge) ? this.selectedShape : this.shapes[shapeIndex];
    // The first press only selects, so that an accidental click or a touch scroll moves nothing.
    if (!shape || shape !== this.selectedShape || !this.isEditable) return this.selectShape(shape ?? null);
    const origin = this.#trackPointer(shape, event);
    if (event.button !== PRIMARY_BUTTON) {
      if (vertex) this.#removeVertex(shape, Number(vertex));
      return;
    }
    const vertexIndex = edge ? Number(edge) + 1 : vertex && Number(vertex);
    if (edge) shape.points.splice(vertexIndex, 0, origin);
    const [initialPoints, pressPosition] = [[...shape.points], this.#pointerPosition];
    this.#drag = { shape, origin, vertexIndex, initialPoints, pressPosition, hasChanged: Boolean(edge) };
    this.node.setPointerCapture(event.pointerId);
  }

  #addVertex(event) {
    const point = this.#trackPointer(this.draft, event);
    const vertices = this.#getPixelVertices(this.draft);
    const pointer = this.#pointerPosition;
    const isNearPointer = ({ x, y }) => Math.hypot(x - pointer.x, y - pointer.y) < CLOSE_RADIUS_PIXELS;
    const closingVertices = isLine(this.draft) ? [vertices.at(-1)] : [vertices[0], vertices.at(-1)];
    if (vertices.length && closingVertices.some(isNearPointer)) return this.finishDrawing();
    this.draft.points.push(point);
    this.#renderAndNotify();
  }

  #removeVertex(shape, index) {
    if (shape.points.length <= getMinVertexCount(shape)) return;
    shape.points.splice(index, 1);
    this.render();
    this.onChange(shape);
  }

  #handlePointerMove(event) {
    if (!this.draft && !this.#drag) return;
    const point = this.#trackPointer(this.draft ?? this.#drag.shape, event);
    if (this.#drag) {
      const { shape, origin, vertexIndex, initialPoints, pressPosition, hasChanged } = this.#drag;
      const distance = Math.hypot(this.#pointerPosition.x - pressPosition.x, this.#pointerPosition.y - pressPosition.y);
      if (!hasChanged && distance < DRAG_THRESHOLD_PIXELS) return;
      if (vertexIndex == null) shape.points = translatePoints(initialPoints, origin, point);
      else shape.points[vertexIndex] = point;
      this.#drag.hasChanged = true;
    }
    this.render();
  }

  /** Detects a double click itself: rendering replaces the target, and a touch screen has no right button. */
  #handlePointerUp({ timeStamp }) {
    const { shape, vertexIndex, hasChanged } = this.#drag ?? {};
    this.#endDrag();
    const previous = this.#lastVertexClick;
    this.#lastVertexClick = vertexIndex == null || hasChanged ? null : { vertexIndex, timeStamp };
    if (!this.#lastVertexClick || previous?.vertexIndex !== vertexIndex) return;
    if (timeStamp - previous.timeStamp > DOUBLE_CLICK_MS) return;
    this.#lastVertexClick = null;
    this.#removeVertex(shape, vertexIndex);
  }

  #endDrag() {
    const drag = this.#drag;
    this.#drag = null;
    if (drag?.hasChanged) this.onChange(drag.shape);
  }

  #handleKeyDown(event) {
    if (event.target.closest("input, select, dialog")) return;
    if (event.key === "Escape") this.selectShape(null);
    if (event.key === "Delete" && this.selectedShape && this.isEditable) this.removeShape(this.selectedShape);
    if (event.key === "Enter" && this.draft) {
      event.preventDefault();
      this.finishDrawing();
    }
  }
}
