// The overview page: a table of all cameras.

import { callMethod } from "./api.js";
import { createDiv, createElement, createKeyedList, formatPageUrl, formatUrl } from "./dom.js";
import { createStatePills, formatAge, formatHealthDetails, isFault } from "./formatting.js";

const LIST_INTERVAL_MS = 2000; // shorter lowers the latency, and each call reads every camera
// Each is [heading, CSS class].
const COLUMNS = [
  ["Camera"],
  ["State", "state"],
  ["In view", "wide"],
  ["Presets", "wide number"],
  ["Frames/s", "wide number"],
  ["Last frame", "wide number"],
];

const needsAttention = (camera) => isFault(camera.health);

export function createOverviewPage({ session, query, startPolling }) {
  let cameras = [];
  const tableBody = createElement("tbody");
  const renderRows = createKeyedList(tableBody, (camera) => camera.camera_id, createCameraRow);
  const searchInput = createElement("input", {
    type: "search",
    placeholder: "Find a camera",
    "aria-label": "Find a camera",
    value: query.get("search"),
    oninput: applyFilters,
  });
  const attentionCheckbox = createElement("input", {
    type: "checkbox",
    checked: query.has("attention"),
    onchange: applyFilters,
  });
  const filters = createDiv(
    "row",
    createElement("label", { class: "check" }, attentionCheckbox, "Needs attention"),
    searchInput,
  );
  const summary = createElement("p", { class: "muted" });
  const headings = COLUMNS.map(([heading, className]) => createElement("th", { class: className }, heading));
  const cameraList = createElement(
    "div",
    { hidden: true },
    createDiv("title", createElement("div", {}, createElement("h1", {}, "Cameras"), summary), filters),
    createElement("table", {}, createElement("thead", {}, createElement("tr", {}, headings)), tableBody),
  );
  const emptyState = createEmptyState(session);

  function applyFilters() {
    history.replaceState(null, "", formatUrl("", { search: searchInput.value, attention: attentionCheckbox.checked }));
    render();
  }

  function render() {
    const searchText = searchInput.value.toLowerCase();
    const matches = cameras.filter((camera) => camera.camera_id.toLowerCase().includes(searchText));
    renderRows(attentionCheckbox.checked ? matches.filter(needsAttention) : matches);
    const faultCount = cameras.filter(needsAttention).length;
    const disarmedCount = cameras.filter((camera) => camera.armed === false).length;
    summary.textContent = `${cameras.length} in all, ${faultCount} needing attention, ${disarmedCount} disarmed`;
    cameraList.hidden = cameras.length === 0;
    emptyState.hidden = cameras.length > 0;
  }

  startPolling(LIST_INTERVAL_MS, async () => {
    cameras = (await callMethod("ListCameras")).cameras ?? [];
    render();
  });
  return createElement("div", {}, cameraList, emptyState);
}

function createCameraRow({ camera_id: cameraId }) {
  const cells = COLUMNS.map(([, className]) => createElement("td", { class: className }));
  const [nameCell, statusCell, ...valueCells] = cells;
  nameCell.append(createElement("a", { href: formatPageUrl(cameraId) }, cameraId));
  return {
    node: createElement("tr", { onclick: () => (location.hash = formatPageUrl(cameraId)) }, cells),
    update(camera) {
      const details = createElement("small", {}, formatHealthDetails(camera.health));
      statusCell.replaceChildren(createDiv("row", ...createStatePills(camera.health, camera.armed), details));
      const values = [
        camera.preset_in_view ?? "–",
        camera.preset_count ?? 0,
        (camera.frames_per_second ?? 0).toFixed(1),
        formatAge(camera.last_frame_time),
      ];
      values.forEach((value, index) => (valueCells[index].textContent = value));
    },
  };
}

function createEmptyState({ grpc_port, has_tokens }) {
  const target = `${location.hostname}:${grpc_port}`;
  const tlsTable = location.protocol === "https:" ? "\n[server.tls]\n" : "";
  const examples = [
    [
      "From RTSP cameras: list them in watch.toml, then run tourwatch watch watch.toml",
      `[server]\ntarget = "${target}"\n${has_tokens ? 'token = { env = "TOURWATCH_TOKEN" }\n' : ""}${tlsTable}\n[cameras.gate]\nurl = "rtsp://CAMERA/stream"`,
    ],
    [
      "From a video file",
      `${has_tokens ? "export TOURWATCH_TOKEN=...\n" : ""}tourwatch run video.mp4 --server ${target} --camera gate --out out`,
    ],
    [
      "From Python",
      `from tourwatch import Client\n\nwith Client("${target}"${has_tokens ? ", token=..." : ""}) as client:\n    client.configure_camera("gate", discover_presets=True)\n    client.submit_frame("gate", image)`,
    ],
    ["Without a camera: this starts a separate server, with a simulated tour", "tourwatch demo --serve"],
  ];
  return createElement(
    "div",
    { class: "card empty-state", hidden: true },
    createElement("h1", {}, "No cameras yet"),
    createElement("p", { class: "muted" }, "Send frames, and the camera and its presets appear here."),
    examples.flatMap(([title, code]) => [createElement("h2", {}, title), createElement("pre", {}, code)]),
  );
}
