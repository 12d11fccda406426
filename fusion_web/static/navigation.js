// Links between pages. All page state is in the URL fragment, so that any view can be shared.

import { encodePath, encodeQuery } from "./api.js";

export function parseLocation() {
  const [path, search = ""] = location.hash.slice(1).split("?");
  const segments = path.split("/").filter(Boolean).map(decodeURIComponent);
  return { segments, query: Object.fromEntries(new URLSearchParams(search)) };
}

function mergeQuery(changes) {
  const path = location.hash.split("?")[0] || "#/";
  return path + encodeQuery({ ...parseLocation().query, ...changes });
}

/** Change the query and render the page again. */
export function navigateToQuery(changes) {
  location.hash = mergeQuery(changes);
}

/** Change the query without rendering or a history entry. */
export function replaceQuery(changes) {
  history.replaceState(null, "", mergeQuery(changes));
}

export function getShotUrl(device, shot, query) {
  return encodePath`#/shots/${device}/${shot}` + encodeQuery(query);
}

/** Remember the list that the user came from, for the shot page's previous and next links. */
export function storeShotSequence(device, shots) {
  sessionStorage.setItem("shotSequence", JSON.stringify({ device, shots, url: location.hash }));
}

export function findAdjacentShots(device, shot) {
  const sequence = JSON.parse(sessionStorage.getItem("shotSequence"));
  const index = sequence?.device === device ? sequence.shots.indexOf(shot) : -1;
  if (index < 0) return null;
  return {
    previous: sequence.shots[index - 1],
    next: sequence.shots[index + 1],
    url: sequence.url,
  };
}

/** Call `callback` after `delayMs`, unless the page was left. */
export function scheduleCall(callback, delayMs, signal) {
  setTimeout(() => signal.aborted || callback(), delayMs);
}
