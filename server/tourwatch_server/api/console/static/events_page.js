// The events page: the open events of all cameras, then the history. The filters and the page are in the URL.

import { callMethod, fetchJson } from "./api.js";
import {
  createButton,
  createDiv,
  createElement,
  createKeyedList,
  createSelect,
  formatUrl,
  isInViewport,
} from "./dom.js";
import { drawEventThumbnail, formatEventSource, showEventDialog } from "./event_image.js";
import { createPill, EVENT_KIND_LABELS, formatEventEnd, formatEventTitle, formatLocalTime } from "./formatting.js";

const PAGE_SIZE = 24;
// Shorter intervals lower the latency, and raise the server's load for each open page.
const LIST_INTERVAL_MS = 2000;
const VISIBILITY_INTERVAL_MS = 100;
const THUMBNAIL_REFRESH_MS = 5000; // while an event is open, or its image is missing
const MAX_THUMBNAIL_MISSES = 3;
// A duration is shown if the end is among this many, up to this long after the page's newest event.
const MAX_END_COUNT = 500;
const END_SEARCH_MS = 10 * 60 * 1000;

// Each is [URL parameter, label, input type].
const TEXT_FILTERS = [
  ["camera", "Camera", "search"],
  ["preset", "Preset id", "search"],
  ["zone", "Zone", "search"],
  ["since", "From", "datetime-local"],
  ["until", "Until", "datetime-local"],
];

function createListRequest({ camera, preset, zone, kind, since, until }) {
  const parseLocalTime = (text) => (text ? new Date(text).toISOString() : undefined);
  const times = { since: parseLocalTime(since), until: parseLocalTime(until) };
  return { camera_id: camera, preset_id: preset, zone, kinds: kind ? [kind] : [], ...times };
}

function matchesRequest(event, request) {
  const time = Date.parse(event.time);
  return (
    ["camera_id", "preset_id", "zone"].every((field) => !request[field] || request[field] === event[field]) &&
    request.kinds.every((kind) => kind === event.kind) &&
    !(time < Date.parse(request.since) || time >= Date.parse(request.until))
  );
}

/** Return the ends of `starts`, which are newest first, by event id. */
async function fetchEnds(request, starts) {
  if (starts.length === 0) return new Map();
  const { events = [] } = await callMethod("ListEvents", {
    ...request,
    phases: ["EVENT_PHASE_ENDED"],
    since: starts.at(-1).time,
    until: new Date(Date.parse(starts[0].time) + END_SEARCH_MS).toISOString(),
    page_size: MAX_END_COUNT,
  });
  return new Map(events.map((event) => [event.event_id, event]));
}

export function createEventsPage({ query, startPolling }) {
  const { page: pageToken, ...filters } = Object.fromEntries(query);
  const tiles = new WeakMap(); // by node
  const grid = createDiv("grid event-grid");
  const renderTiles = createKeyedList(
    grid,
    ({ event }) => event.event_id,
    ({ event }) => {
      const tile = createEventTile(event);
      tiles.set(tile.node, tile);
      return tile;
    },
  );
  const emptyState = createElement("p", { class: "card muted", hidden: true }, "No events match.");
  const newestLink = pageToken && createElement("a", { class: "link", href: formatUrl("events", filters) }, "Newest");
  const olderLink = createElement("a", { class: "link", hidden: true }, "Older");

  startPolling(LIST_INTERVAL_MS, async () => {
    const request = createListRequest(filters);
    const phases = ["EVENT_PHASE_STARTED", "EVENT_PHASE_HAPPENED"];
    const { events = [], next_page_token: nextPageToken } = await callMethod("ListEvents", {
      ...request,
      phases,
      page_size: PAGE_SIZE,
      page_token: pageToken,
    });
    const [allOpenEvents, ends] = await Promise.all([fetchJson("open-events"), fetchEnds(request, events)]);
    const openEvents = allOpenEvents.filter((event) => matchesRequest(event, request));
    openEvents.sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
    const openIds = new Set(openEvents.map((event) => event.event_id));
    // The first page has every open event, so that no later page repeats one.
    const items = [
      ...(pageToken ? [] : openEvents).map((event) => ({ event, isOpen: true })),
      ...events
        .filter(({ event_id }) => !openIds.has(event_id))
        .map((event) => ({ event, end: ends.get(event.event_id) })),
    ];
    renderTiles(items);
    emptyState.hidden = items.length > 0 || Boolean(nextPageToken);
    Object.assign(olderLink, {
      hidden: !nextPageToken,
      href: formatUrl("events", { ...filters, page: nextPageToken }),
    });
  });
  startPolling(VISIBILITY_INTERVAL_MS, async () => {
    for (const node of [...grid.children]) await tiles.get(node).loadThumbnailIfDue();
  });

  const timeZoneNote = `Open events first. Times are in ${Intl.DateTimeFormat().resolvedOptions().timeZone}.`;
  const heading = [createElement("h1", {}, "Events"), createElement("p", { class: "muted" }, timeZoneNote)];
  return createElement(
    "div",
    {},
    createDiv("title", createElement("div", {}, heading)),
    createFilterForm(filters),
    grid,
    emptyState,
    createDiv("row paging", newestLink, olderLink),
  );
}

function createFilterForm(filters) {
  const suggestions = { camera: createElement("datalist"), preset: createElement("datalist") };
  const fields = TEXT_FILTERS.map(([name, label, type]) => {
    const list = suggestions[name] && (suggestions[name].id = `${name}-suggestions`);
    return createElement("label", {}, label, createElement("input", { name, type, list, value: filters[name] }));
  });
  const kindSelect = createSelect({ "": "All", ...EVENT_KIND_LABELS }, filters.kind, { name: "kind" });
  fields.splice(3, 0, createElement("label", {}, "Kind", kindSelect));

  async function loadSuggestions() {
    const { cameras = [] } = await callMethod("ListCameras");
    suggestions.camera.append(...cameras.map(({ camera_id }) => new Option("", camera_id)));
    if (!filters.camera) return;
    const { presets = [] } = await callMethod("ListPresets", { camera_id: filters.camera });
    suggestions.preset.append(...presets.map(({ name, preset_id }) => new Option(name, preset_id)));
  }
  loadSuggestions().catch(() => {}); // the filters work without them, and polling reports a failing server

  function applyFilters(event) {
    event.preventDefault();
    location.hash = formatUrl("events", Object.fromEntries(new FormData(event.target)));
  }
  const buttons = createDiv(
    "row",
    createElement("button", { class: "primary" }, "Filter"),
    createButton("Clear", () => (location.hash = "#/events")),
  );
  return createElement(
    "form",
    { class: "filters", onsubmit: applyFilters },
    fields,
    buttons,
    Object.values(suggestions),
  );
}

function createEventTile(event) {
  const [canvas, outcome] = [createElement("canvas"), createElement("small")];
  const placeholder = createElement("small", {}, event.has_image ? "" : event.detail || "No image");
  const caption = createElement(
    "div",
    {},
    createElement("strong", {}, formatEventTitle(event)),
    createElement("small", {}, formatEventSource(event)),
    createElement("time", { datetime: event.time }, formatLocalTime(event.time)),
  );
  const node = createButton(
    [createDiv("thumbnail", canvas, placeholder), createDiv("caption", caption, outcome)],
    () => showEventDialog(event),
    { class: "tile" },
  );
  let isOpen = false;
  let needsThumbnail = event.has_image;
  let nextThumbnailTime = 0;
  let missCount = 0;
  return {
    node,
    update(item) {
      isOpen = Boolean(item.isOpen);
      node.classList.toggle("open", isOpen);
      outcome.replaceChildren(isOpen ? createPill("Open", "error") : item.end ? formatEventEnd(event, item.end) : "");
    },
    async loadThumbnailIfDue() {
      if (!needsThumbnail || Date.now() < nextThumbnailTime || !isInViewport(node)) return;
      const mayChange = isOpen; // a better frame replaces the image of an open event
      const isStored = await drawEventThumbnail(canvas, event);
      placeholder.textContent = isStored ? "" : "No image";
      needsThumbnail = isStored ? mayChange : ++missCount < MAX_THUMBNAIL_MISSES;
      nextThumbnailTime = Date.now() + THUMBNAIL_REFRESH_MS;
    },
  };
}
