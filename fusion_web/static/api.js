// Requests to the HTTP API. The token is kept in localStorage, which other origins cannot read.

export class ApiError extends Error {
  constructor(message, status, body) {
    super(message);
    this.status = status;
    this.body = body;
  }
}

export function storeToken(token) {
  localStorage.setItem("token", token);
}

export function hasToken() {
  return Boolean(localStorage.getItem("token"));
}

/** Tagged template that percent-encodes each interpolated path segment. */
export function encodePath(literals, ...segments) {
  return String.raw(literals, ...segments.map(encodeURIComponent));
}

/** Return "?a=1&b=2" without empty values. An array repeats its key. */
export function encodeQuery(query = {}) {
  const pairs = Object.entries(query).flatMap(([key, value]) =>
    [value]
      .flat()
      .filter((item) => item != null && item !== "")
      .map((item) => [key, item]),
  );
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

export async function sendRequest(path, { query, json, headers = {}, ...options } = {}) {
  headers.Authorization = `Bearer ${localStorage.getItem("token")}`;
  if (json !== undefined) {
    headers["Content-Type"] = "application/json";
    options.body = JSON.stringify(json);
  }
  let response;
  try {
    response = await fetch(`api/v1${path}${encodeQuery(query)}`, { headers, ...options });
  } catch {
    throw new ApiError("The request failed. Check that `fusion serve` is running.", 0);
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  const message = body.detail ?? `HTTP ${response.status}: ${response.statusText}`;
  throw new ApiError(message, response.status, body);
}

export async function requestJson(path, options) {
  return (await sendRequest(path, options)).json();
}
