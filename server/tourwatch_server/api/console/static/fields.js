// The labels and units of form fields, by their names in the API.

// The form shows each setting multiplied by `scale`. `max` is in the form's unit.
export const ZONE_SETTINGS = [
  { name: "sensitivity", label: "Sensitivity", unit: "%", scale: 100, max: 100 },
  { name: "min_duration_seconds", label: "Minimum duration", unit: "s", scale: 1, max: null },
  { name: "min_object_area", label: "Smallest", unit: "% of image", scale: 100, max: 100 },
  { name: "max_object_area", label: "Largest", unit: "% of image", scale: 100, max: 100 },
];
const FIELDS = new Map(
  [
    ...ZONE_SETTINGS,
    { name: "schedule.time_zone", label: "Time zone" },
    { name: "screen_masks", label: "Screen mask" },
  ].map((field) => [field.name, field]),
);
const NUMBER = String.raw`\d+(?:\.\d+)?(?:e-?\d+)?`;
const MESSAGE_PATTERN = new RegExp(
  [
    String.raw`(?<!\w)(?:'[^']*'|"[^"]*")`, // the user's text, which is kept
    String.raw`\b(${[...FIELDS.keys()].join("|")})\b(?:( is | )(${NUMBER}))?`,
    `(${NUMBER}) of the image`,
  ].join("|"),
  "g",
);

export const scaleValue = (value, scale) => (value == null ? null : Number((value * scale).toPrecision(6)));

/** Replace the API's field names and units in a server's error message with the form's. */
export function translateError(message) {
  return message.replace(MESSAGE_PATTERN, (match, name, separator, number, areaFraction) => {
    if (areaFraction) return `${scaleValue(areaFraction, 100)}% of the image`;
    if (!name) return match;
    const { label, unit, scale } = FIELDS.get(name);
    if (number === undefined || !unit) return `“${label}”${match.slice(name.length)}`;
    return `“${label}”${separator}${scaleValue(number, scale)}${unit.startsWith("%") ? "" : " "}${unit}`;
  });
}
