// Converts between the API's zones, tripwires and screen masks and the editor's shapes, and applies edits to them.

import { areEqual, updateConfig } from "./changes.js";

export class EditConflictError extends Error {}

// Protobuf's JSON mapping omits a coordinate that is zero.
const parsePoints = (points) => points.map(({ x = 0, y = 0 }) => ({ x, y }));

// A collection is a list that the API replaces as a whole. `read` takes a Preset, or a Camera if `isOfCamera`.
const ZONES = {
  read: ({ zones = [] }) =>
    zones.map(({ kind, polygon, armed, ...fields }) => ({
      ...fields,
      kind: kind.replace("ZONE_KIND_", "").toLowerCase(),
      points: parsePoints(polygon.points),
    })),
  createFields: (shapes) => ({
    zones: {
      zones: shapes.map(({ kind, points, ...fields }) => ({
        ...fields,
        kind: `ZONE_KIND_${kind.toUpperCase()}`,
        polygon: { points },
      })),
    },
  }),
};
const TRIPWIRES = {
  read: ({ tripwires = [] }) =>
    tripwires.map((tripwire) => ({ ...tripwire, kind: "tripwire", points: parsePoints(tripwire.points) })),
  createFields: (shapes) => ({ tripwires: { tripwires: shapes.map(({ kind, ...fields }) => fields) } }),
};
const SCREEN_MASKS = {
  isOfCamera: true,
  read: ({ screen_masks = [] }) => screen_masks.map(({ points }) => ({ kind: "screen", points: parsePoints(points) })),
  createFields: (shapes) => ({ screen_masks: { polygons: shapes.map(({ points }) => ({ points })) } }),
};

// `defaults` are the fields that the server fills in, so that a new shape equals its stored form.
export const SHAPE_KINDS = {
  include: {
    collection: ZONES,
    label: "Include",
    noun: "zone",
    namePrefix: "zone",
    defaults: { anchor: "ZONE_ANCHOR_OVERLAP" },
    helpText: "Only include zones are watched, and each raises its own events.",
  },
  exclude: {
    collection: ZONES,
    label: "Exclude",
    noun: "zone",
    namePrefix: "ignore",
    defaults: { anchor: "ZONE_ANCHOR_OVERLAP" },
    helpText: "Nothing here is reported. It follows the scene.",
  },
  tripwire: {
    collection: TRIPWIRES,
    label: "Tripwire",
    noun: "tripwire",
    namePrefix: "line",
    defaults: { direction: "CROSSING_DIRECTION_BOTH" },
    helpText: "Raises an event when an object crosses it in the direction of an arrow.",
  },
  screen: {
    collection: SCREEN_MASKS,
    label: "Screen mask",
    noun: "mask",
    helpText: "Fixed to the screen on every preset of this camera, as for a burnt-in clock.",
  },
};

export const parseShapes = (preset, camera = {}) => [
  ...ZONES.read(preset),
  ...TRIPWIRES.read(preset),
  ...SCREEN_MASKS.read(camera),
];

/** Return `shapes` with `before` replaced by `after`. A null `before` adds a shape; a null `after` removes one. */
function applyEdit(shapes, { before, after }) {
  if (!before) return [...shapes, after];
  const index = shapes.findIndex((shape) => areEqual(shape, before));
  if (index >= 0) return after ? shapes.with(index, after) : shapes.toSpliced(index, 1);
  throw new EditConflictError(`this ${SHAPE_KINDS[before.kind].noun} has been changed or deleted elsewhere`);
}

/** Apply an edit of one shape to the server's current list. Returns the updated {preset} or {camera}. */
export async function saveEdit(presetKey, edit) {
  const { isOfCamera, read, createFields } = SHAPE_KINDS[(edit.before ?? edit.after).kind].collection;
  const key = isOfCamera ? { camera_id: presetKey.camera_id } : presetKey;
  const updated = await updateConfig(key, (current) => createFields(applyEdit(read(current), edit)));
  return isOfCamera ? { camera: updated } : { preset: updated };
}

/** Store the zones unchanged, which ends their suspension. Returns the updated {preset}. */
export async function confirmZones(presetKey) {
  return { preset: await updateConfig(presetKey, (preset) => ZONES.createFields(ZONES.read(preset))) };
}
