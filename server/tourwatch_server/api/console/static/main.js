// The entry point: sign-in, routing by the URL fragment, and polling while the tab is visible.

import { fetchJson, hasToken, setToken, UnreachableError } from "./api.js";
import { createCameraPage } from "./camera_page.js";
import { createButton, createElement, formatPageUrl } from "./dom.js";
import { createEventsPage } from "./events_page.js";
import { createOverviewPage } from "./overview_page.js";
import { createPresetPage } from "./preset_page.js";

// Shorter delays recover sooner, and send more requests to a server that is starting.
const PAGE_RETRY_DELAY_MS = 2000;
const POLL_RETRY_DELAY_MS = 1000;

const pageContainer = document.getElementById("page");
const breadcrumb = document.getElementById("breadcrumb");
const accountBar = document.getElementById("account");
const errorBanner = document.getElementById("error-banner");
let pageController = new AbortController(); // aborted on leaving the current page
const failures = new Map(); // the latest error of each task that is failing

async function renderPage() {
  pageController.abort();
  pageController = new AbortController();
  const { signal } = pageController;
  const [path, queryString] = location.hash.split("?");
  const query = new URLSearchParams(queryString);
  const [cameraId, presetId] = [query.get("camera"), query.get("preset")];
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  try {
    const session = await fetchJson("session");
    if (signal.aborted) return;
    const startPolling = (intervalMs, task) => pollUntilAborted(intervalMs, task, signal);
    const createConfigPage = presetId ? createPresetPage : cameraId ? createCameraPage : createOverviewPage;
    const createPage = path === "#/events" ? createEventsPage : createConfigPage;
    failures.clear();
    renderErrorBanner();
    renderHeader(session, cameraId);
    pageContainer.replaceChildren(createPage({ session, signal, query, cameraId, presetId, startPolling }));
  } catch (error) {
    if (!signal.aborted) reportFailure(renderPage, error);
    if (error.status !== 401) setTimeout(() => signal.aborted || renderPage(), PAGE_RETRY_DELAY_MS);
  }
}

function renderHeader(session, cameraId) {
  breadcrumb.replaceChildren(createElement("a", { href: "#/" }, "Cameras"));
  if (cameraId) breadcrumb.append(createElement("a", { href: formatPageUrl(cameraId) }, cameraId));
  accountBar.replaceChildren(
    session.may_write ? "" : createElement("span", { class: "pill idle" }, "Read only"),
    session.has_tokens ? createButton("Sign out", signOut, { class: "link" }) : "",
  );
}

function signOut() {
  setToken(null);
  renderPage();
}

async function pollUntilAborted(intervalMs, task, signal) {
  while (!signal.aborted) {
    try {
      if (!document.hidden) await task();
      if (failures.delete(task)) renderErrorBanner();
    } catch (error) {
      if (!signal.aborted) reportFailure(task, error);
    }
    const delayMs = failures.has(task) ? Math.max(intervalMs, POLL_RETRY_DELAY_MS) : intervalMs;
    await new Promise((resolve) => setTimeout(resolve, delayMs));
  }
}

function reportFailure(task, error) {
  if (error.status === 401) {
    return renderSignInForm(hasToken() ? "Your token has been revoked or replaced. Sign in with a current one." : "");
  }
  failures.set(task, error);
  renderErrorBanner();
}

function renderErrorBanner() {
  const errors = [...failures.values()];
  const isUnreachable = errors.some((error) => error instanceof UnreachableError);
  errorBanner.textContent = isUnreachable
    ? "The server does not respond, so this page is out of date. Retrying."
    : errors[0]?.message;
  errorBanner.hidden = errors.length === 0;
  pageContainer.classList.toggle("stale", errors.length > 0);
}

function renderSignInForm(message) {
  pageController.abort();
  setToken(null);
  const tokenInput = createElement("input", {
    type: "password",
    id: "token",
    required: true,
    autocomplete: "current-password",
  });
  const errorMessage = createElement("p", { class: "error-message", role: "alert" }, message);
  async function signIn(event) {
    event.preventDefault();
    setToken(tokenInput.value.trim());
    await fetchJson("session").then(renderPage, (error) => {
      setToken(null); // a token that is invalid in a header would make every later request fail like a network error
      errorMessage.textContent =
        error instanceof UnreachableError
          ? "The server does not respond, so the token was not checked. Try again."
          : "The server did not accept that token.";
    });
  }
  failures.clear();
  renderErrorBanner();
  breadcrumb.replaceChildren();
  accountBar.replaceChildren();
  pageContainer.replaceChildren(
    createElement(
      "form",
      { class: "card sign-in", onsubmit: signIn },
      createElement("h1", {}, "Sign in"),
      createElement("p", { class: "muted" }, "The read token shows everything. The write token can also change it."),
      createElement("label", { for: "token" }, "Token"),
      tokenInput,
      errorMessage,
      createElement("button", { class: "primary" }, "Sign in"),
    ),
  );
  tokenInput.focus();
}

addEventListener("hashchange", renderPage);
renderPage();
