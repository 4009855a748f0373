// Displays an image with an overlay and blobs, and converts points between frame and model coordinates.

import { createDiv, createElement, createSvgElement, drawBitmap } from "./dom.js";

const IDENTITY_MATRIX = [1, 0, 0, 0, 1, 0, 0, 0, 1]; // 3x3, row-major

/** Returns the adjugate, which equals the inverse up to scale. */
function invertHomography([a, b, c, d, e, f, g, h, i]) {
  return [
    e * i - f * h, c * h - b * i, b * f - c * e,
    f * g - d * i, a * i - c * g, c * d - a * f,
    d * h - e * g, b * g - a * h, a * e - b * d,
  ];
}

/** The point is in fractions of the image size. The matrix is in pixels, with the origin at the first pixel's centre. */
function projectPoint(matrix, { x, y }, [width, height]) {
  const [pixelX, pixelY] = [x * width - 0.5, y * height - 0.5];
  const [u, v, w] = [0, 3, 6].map(
    (offset) => matrix[offset] * pixelX + matrix[offset + 1] * pixelY + matrix[offset + 2],
  );
  return { x: (u / w + 0.5) / width, y: (v / w + 0.5) / height };
}

export class FrameView {
  #imageCanvas = createElement("canvas", { class: "image", width: 640, height: 360 });
  #overlayCanvas = createElement("canvas", { class: "overlay" });
  #blobLayer = createSvgElement("svg", { class: "blobs", preserveAspectRatio: "none" });
  #note = createElement("p", { class: "note" });
  #frameToModel = IDENTITY_MATRIX;
  #frameSize = [1, 1];
  node = createDiv("frame-view", this.#imageCanvas, this.#overlayCanvas, this.#blobLayer, this.#note);

  /** The alpha channel of `overlay` is drawn in `overlayColor`. Without a result, `image` is in model coordinates. */
  render({ image, overlay, overlayColor, result, blobs = [], note = "" }) {
    if (image) drawBitmap(this.#imageCanvas, image);
    else this.#imageCanvas.width += 0; // assigning the width clears a canvas
    this.node.style.setProperty("--aspect", this.#imageCanvas.width / this.#imageCanvas.height);
    this.#overlayCanvas.hidden = !overlay;
    if (overlay) {
      drawBitmap(this.#overlayCanvas, overlay);
      const context = this.#overlayCanvas.getContext("2d");
      Object.assign(context, { globalCompositeOperation: "source-in", fillStyle: overlayColor });
      context.fillRect(0, 0, overlay.width, overlay.height);
    }
    this.#frameSize = result ? [result.width, result.height] : [1, 1];
    this.#frameToModel = result?.registration?.frame_to_model ?? IDENTITY_MATRIX;
    this.#blobLayer.setAttribute("viewBox", `0 0 ${this.#frameSize.join(" ")}`);
    this.#blobLayer.replaceChildren(
      ...blobs.map(({ box, stationary }) =>
        createSvgElement("rect", { ...box, class: stationary ? "blob stationary" : "blob" }),
      ),
    );
    this.#note.textContent = note;
    this.#note.hidden = !note;
  }

  // Points are {x, y} in fractions of the background image (model) or of the displayed image (frame).
  projectToFrame = (point) => projectPoint(invertHomography(this.#frameToModel), point, this.#frameSize);
  projectToModel = (point) => projectPoint(this.#frameToModel, point, this.#frameSize);
}
