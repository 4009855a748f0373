// Writes to the server. A configuration is read, modified and written under its version, so that concurrent edits
// are merged, and one that conflicts is rejected.

import { callMethod } from "./api.js";
import { showToast } from "./dom.js";
import { translateError } from "./fields.js";

const VERSION_MISMATCH_STATUS = 412;
const MAX_ATTEMPTS = 4; // each retry follows a write by another client
const NUMBER_TOLERANCE = 1e-6;

/** Compare JSON values deeply. An undefined property equals an absent one. */
export function areEqual(a, b) {
  if (typeof a === "number" && typeof b === "number") return Math.abs(a - b) < NUMBER_TOLERANCE;
  if (!(a instanceof Object && b instanceof Object)) return (a ?? null) === (b ?? null);
  return Object.keys({ ...a, ...b }).every((key) => areEqual(a[key], b[key]));
}

/** Await a write, and show the outcome in a toast. Returns the response, or null on failure. */
export async function reportOutcome(responsePromise, successMessage) {
  try {
    const response = await responsePromise;
    showToast(successMessage);
    return response;
  } catch (error) {
    const cause = error.status === 401 ? "the token is no longer valid" : translateError(error.message);
    showToast(`Not saved: ${cause}`, "error");
    return null;
  }
}

export const submitChange = (method, request, successMessage) =>
  reportOutcome(callMethod(method, request), successMessage);

/**
 * Update a preset, or its camera if `key.preset_id` is absent. `createFields` maps the current Preset or Camera to
 * the request's fields, and may throw. Returns the updated Preset or Camera.
 */
export async function updateConfig(key, createFields) {
  const method = key.preset_id ? "RegisterPose" : "ConfigureCamera";
  for (let attempt = 1; ; attempt += 1) {
    const { camera, presets = [] } = await callMethod("ListPresets", { camera_id: key.camera_id });
    const current = key.preset_id ? presets.find(({ preset_id }) => preset_id === key.preset_id) : camera;
    if (!current) throw new Error("this preset has been deleted");
    try {
      const response = await callMethod(method, {
        ...key,
        ...createFields(current),
        expected_version: current.version,
      });
      return response.preset ?? response.camera;
    } catch (error) {
      if (error.status !== VERSION_MISMATCH_STATUS) throw error;
      if (attempt === MAX_ATTEMPTS) throw new Error("another client keeps changing this configuration; try again");
    }
  }
}
