// The HTTP client. The token is kept in sessionStorage and sent in a header, so a cross-site request cannot use it.

const TOKEN_STORAGE_KEY = "tourwatch-token";
const REQUEST_TIMEOUT_MS = 15000;
let serverClockOffsetMs = 0;

export class HttpError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** No response came from the server, though a proxy may have responded in its place. */
export class UnreachableError extends Error {}

export const hasToken = () => sessionStorage.getItem(TOKEN_STORAGE_KEY) !== null;

/** Store the token for this tab. Null removes it. */
export function setToken(token) {
  if (token) sessionStorage.setItem(TOKEN_STORAGE_KEY, token);
  else sessionStorage.removeItem(TOKEN_STORAGE_KEY);
}

export const getServerTimeMs = () => Date.now() + serverClockOffsetMs;

const percentEncode = (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`;

async function sendRequest(path, cameraId, options = {}) {
  const headers = { "X-Tourwatch-Console": "1" };
  const token = sessionStorage.getItem(TOKEN_STORAGE_KEY);
  if (token) headers.Authorization = `Bearer ${token}`;
  // The proxy routes by a hash of this header, so it must be encoded exactly as the SDK encodes it.
  if (cameraId) headers["x-camera-id"] = encodeURIComponent(cameraId).replace(/[!'()*]/g, percentEncode);
  const signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
  const response = await fetch(new Request(`api/${path}`, { ...options, headers, signal })).catch(() => null);
  // The server's own errors are plain text; a proxy's are HTML or empty.
  const isProxyError = response?.status >= 502 && !response.headers.get("Content-Type")?.startsWith("text/plain");
  if (!response || isProxyError) throw new UnreachableError("the server does not respond");
  if (!response.ok) throw new HttpError(response.status, await response.text());
  const serverTime = response.headers.get("X-Server-Time");
  if (serverTime !== null) serverClockOffsetMs = serverTime * 1000 - Date.now();
  return response;
}

/** Call a unary gRPC method. The request and the response are in protobuf's JSON mapping. */
export async function callMethod(method, request = {}) {
  const response = await sendRequest(`call/${method}`, request.camera_id, {
    method: "POST",
    body: JSON.stringify(request),
  });
  return response.json();
}

export async function fetchJson(path, query = {}) {
  const response = await sendRequest(`${path}?${new URLSearchParams(query)}`, query.camera);
  return response.json();
}

/** Fetch an image of a preset's model as a bitmap. Returns null if the model has learnt no frame yet. */
export async function fetchModelImage(path, cameraId, presetId) {
  try {
    const response = await sendRequest(
      `${path}?${new URLSearchParams({ camera: cameraId, preset: presetId })}`,
      cameraId,
    );
    return await createImageBitmap(await response.blob());
  } catch (error) {
    if (error.status === 409) return null;
    throw error;
  }
}

export function decodeBase64Image(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return createImageBitmap(new Blob([bytes]));
}
