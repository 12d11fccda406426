import { hasToken, requestJson, storeToken } from "./api.js";
import {
  createCard,
  createElement,
  createEmptyState,
  createField,
  createNote,
  loadInto,
} from "./dom.js";
import { parseLocation } from "./navigation.js";
import { renderApiPage } from "./pages/api_reference.js";
import { renderOverviewPage } from "./pages/overview.js";
import { renderPredictPage } from "./pages/predict.js";
import { renderReviewPage } from "./pages/review.js";
import { renderRunsPage } from "./pages/runs.js";
import { renderShotPage } from "./pages/shot.js";
import { renderShotListPage } from "./pages/shot_list.js";
import { renderStudyPage } from "./pages/study.js";

// Keyed by the first path segment and the number of segments.
const PAGES = new Map([
  ["/0", renderOverviewPage],
  ["studies/2", renderStudyPage],
  ["shots/1", renderShotListPage],
  ["shots/3", renderShotPage],
  ["review/1", renderReviewPage],
  ["runs/1", renderRunsPage],
  ["predict/1", renderPredictPage],
  ["api/1", renderApiPage],
]);

const main = document.querySelector("main");
let pageController = new AbortController();

function renderTokenForm(message) {
  const input = createElement("input", { type: "password", required: true, pattern: "[!-~]+" });
  const onsubmit = (event) => {
    event.preventDefault();
    storeToken(input.value);
    showCurrentPage();
  };
  const button = createElement("button.primary", "Sign in");
  const form = createElement(
    "form.controls",
    { onsubmit },
    createField("Access token", input),
    button,
  );
  return createCard("Sign in", createNote(message), form);
}

async function renderCurrentPage(signal) {
  const instruction =
    "Open the link that `fusion serve` printed, or enter the value of `FUSION_TOKEN`.";
  if (!hasToken()) return renderTokenForm(instruction);
  const { segments, query } = parseLocation();
  const section = segments[0] ?? "";
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${section === "studies" ? "" : section}` ? "page" : null;
  }
  const renderPage = PAGES.get(`${section}/${segments.length}`);
  if (!renderPage) return createEmptyState("Page not found", "Choose a page from the menu.");
  try {
    const workspace = await requestJson("/workspace");
    document.querySelector("#workspace-name").textContent = workspace.name;
    document.title = [...segments.toReversed(), workspace.name].join(" · ");
    return await renderPage({ workspace, segments, query, signal, reload: showCurrentPage });
  } catch (error) {
    if (error.status === 401) return renderTokenForm(`The token was refused. ${instruction}`);
    throw error;
  }
}

function showCurrentPage() {
  if (location.hash.startsWith("#token=")) {
    storeToken(decodeURIComponent(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#/");
  }
  pageController.abort();
  pageController = new AbortController();
  for (const plot of main.querySelectorAll(".js-plotly-plot")) Plotly.purge(plot);
  const { signal } = pageController;
  loadInto(main, () => renderCurrentPage(signal));
}

addEventListener("hashchange", showCurrentPage);
showCurrentPage();
