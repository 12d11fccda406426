import { ApiError, encodePath, sendRequest } from "../api.js";
import {
  createButton,
  createCard,
  createElement,
  createEmptyState,
  createField,
  createNote,
  createNotice,
  createPlot,
  createSelect,
  downloadFile,
  loadInto,
} from "../dom.js";

function createShotResult(chart, index) {
  return createElement(
    "details.card",
    { open: index === 0 },
    createElement("summary", chart.title),
    createNote(chart.note),
    createPlot(chart),
  );
}

export function renderPredictPage({ workspace }) {
  const studyNames = workspace.studies
    .filter((study) => study.has_champion)
    .map(({ name }) => name);
  if (!studyNames.length)
    return createEmptyState(
      "No champion yet",
      "Predictions need a champion. `fusion run` trains one.",
    );
  const studySelect = createSelect(studyNames, null, () => {});
  const fileInput = createElement("input", { type: "file", required: true });
  const causalInput = createElement("input", { type: "checkbox" });
  const limitText = `${workspace.max_upload_bytes / 2 ** 20} MiB`;
  const results = createElement("div.stack");

  async function renderPrediction() {
    const [file] = fileInput.files;
    if (file.size > workspace.max_upload_bytes)
      throw new ApiError(
        `${file.name} exceeds the upload limit of ${limitText}. Use \`fusion predict\`.`,
      );
    const body = new FormData();
    body.append("file", file);
    const path = encodePath`/studies/${studySelect.value}/predict`;
    const postFile = (query, headers) =>
      sendRequest(path, {
        method: "POST",
        body,
        headers,
        query: { causal: causalInput.checked, ...query },
      });
    const prediction = await (await postFile({ plot: true })).json();
    const downloadTable = async () =>
      downloadFile(
        `${file.name}.predictions.csv`,
        await (await postFile({}, { Accept: "text/csv" })).blob(),
      );
    return [
      [...prediction.errors, ...prediction.warnings].map(createNotice),
      createElement(
        "div.toolbar",
        createButton("Download CSV", downloadTable),
        createElement(
          "span.note",
          `Champion ${prediction.run} of ${prediction.study}, trained on ${prediction.data} shots`,
        ),
      ),
      prediction.charts.map(createShotResult),
    ];
  }

  const onsubmit = (event) => {
    event.preventDefault();
    loadInto(results, renderPrediction, "Predicting…");
  };
  return createElement(
    "div.stack",
    createElement("h1", "Predict"),
    createCard(
      null,
      createNote(
        `Upload a file in the layout of the study's device, up to ${limitText}. It is not stored.`,
      ),
      createElement(
        "form.controls",
        { onsubmit },
        createField("Study", studySelect),
        createField("File", fileInput),
        createElement("label.checkbox", causalInput, "Causal"),
        createElement("button.primary", "Predict"),
      ),
    ),
    results,
  );
}
