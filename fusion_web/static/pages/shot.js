import { encodePath, requestJson } from "../api.js";
import {
  createCard,
  createElement,
  createField,
  createLink,
  createNote,
  createNotice,
  createSelect,
  createTable,
  createTag,
  loadInto,
} from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { LabelEditor } from "../label_editor.js";
import { findAdjacentShots, getShotUrl, navigateToQuery, replaceQuery } from "../navigation.js";
import { isTyping, TimelineViewer } from "../timeline_viewer.js";

function createAdjacentLinks(device, shotNumber, query, signal) {
  const adjacent = findAdjacentShots(device, shotNumber);
  if (!adjacent) return null;
  const { study, edit } = query;
  const createShotLink = (target, text, title) =>
    target != null &&
    createElement("a.button", { href: getShotUrl(device, target, { study, edit }), title }, text);
  const links = {
    "[": createShotLink(adjacent.previous, "‹ Previous", "["),
    "]": createShotLink(adjacent.next, "Next ›", "]"),
  };
  document.addEventListener(
    "keydown",
    (event) => !isTyping(event) && links[event.key] && links[event.key].click(),
    { signal },
  );
  return createElement(
    "div.toolbar",
    createElement("a.button", { href: adjacent.url }, "List"),
    Object.values(links),
  );
}

function createSignalPicker(shot, hiddenSignals, onChange) {
  const createCheckbox = ({ name, unit, quality_flag }) => {
    const onchange = ({ target }) => {
      hiddenSignals[target.checked ? "delete" : "add"](name);
      localStorage.setItem(`hiddenSignals/${shot.device}`, JSON.stringify([...hiddenSignals]));
      onChange();
    };
    const checkbox = createElement("input", {
      type: "checkbox",
      checked: !hiddenSignals.has(name),
      onchange,
    });
    return createElement(
      "label.checkbox",
      checkbox,
      unit ? `${name} (${unit})` : name,
      createTag(quality_flag && "warning", quality_flag),
    );
  };
  return createCard("Signals", createElement("div.toolbar", shot.signals.map(createCheckbox)));
}

function createCausalSwitch(query) {
  const onchange = ({ target }) => navigateToQuery({ causal: target.checked || null });
  const checkbox = createElement("input", {
    type: "checkbox",
    checked: Boolean(query.causal),
    onchange,
  });
  return createElement(
    "label.checkbox",
    { title: "Predict each sample from earlier samples only" },
    checkbox,
    "Causal",
  );
}

function createDetailsCard(shot) {
  const rows = [
    ["record", `${formatNumber(shot.start_s, 6)} to ${formatNumber(shot.end_s, 6)} s`],
    [
      "sampling",
      `${formatCount(shot.sample_count, "sample")} at ${formatNumber(1e-3 / shot.step_s)} kHz`,
    ],
    ...Object.entries(shot.metadata),
  ];
  return createCard(
    "Details",
    createElement(
      "dl",
      rows.map(([name, text]) => [createElement("dt", name), createElement("dd", text)]),
    ),
  );
}

async function renderSimilarShots(path, study) {
  const { method, shots } = await requestJson(`${path}/similar`, { query: { study } });
  const rows = shots.map((similar) => [
    createLink(getShotUrl(similar.device, similar.shot, { study }), `${similar.shot}`),
    similar.label,
    similar.similarity.toFixed(2),
  ]);
  return [
    rows.length > 0 && createTable(["shot", "label", "similarity"], rows, { isStacked: false }),
    createNote(method),
  ];
}

export async function renderShotPage({ workspace, segments: [, device, shotText], query, signal }) {
  const path = encodePath`/devices/${device}/shots/${shotText}`;
  const studies = workspace.studies.filter((candidate) => candidate.device_names.includes(device));
  const study = studies.find(({ name }) => name === query.study) ?? studies[0];
  const studyQuery = { study: study?.name };
  const [shot, labels] = await Promise.all([
    requestJson(path, { query: studyQuery }),
    requestJson(`${path}/labels`),
  ]);
  const hasChampion = Boolean(study?.has_champion);
  const hiddenSignals = new Set(JSON.parse(localStorage.getItem(`hiddenSignals/${device}`)));
  const isModelHidden = () => editor.isEditing && editor.isBlind;
  const range = [Number(query.start), Number(query.end)];

  const viewer = new TimelineViewer({
    extent: [shot.start_s, shot.end_s],
    range: range[0] < range[1] ? range : null,
    sampleStep: shot.step_s,
    signal,
    loadFigure: (view) =>
      requestJson(`${path}/figure`, {
        query: {
          ...view,
          ...studyQuery,
          causal: query.causal,
          predictions: !isModelHidden(),
          hide: [...hiddenSignals],
        },
      }),
  });
  const editor = new LabelEditor({
    path: `${path}/labels`,
    labels,
    viewer,
    signal,
    defaultAuthor: workspace.user,
    isTestShot: shot.is_test_shot,
    loadSuggestion: hasChampion && (() => requestJson(`${path}/suggestion`, { query: studyQuery })),
  });

  const verdict = createElement("span", createTag(shot.verdict));
  const similarCard = createCard("Similar past shots");
  if (hasChampion)
    similarCard.append(loadInto(createElement("div"), () => renderSimilarShots(path, study.name)));
  similarCard.hidden = !hasChampion;
  viewer.addEventListener("viewchange", () => {
    const [start, end] = viewer.span < shot.end_s - shot.start_s ? viewer.range : [];
    replaceQuery({ start, end });
  });
  editor.addEventListener("modechange", () => {
    replaceQuery({ edit: editor.isEditing ? (editor.isBlind ? "blind" : "assisted") : null });
    verdict.hidden = isModelHidden();
    similarCard.hidden = !hasChampion || isModelHidden();
    if (viewer.plot.isConnected) viewer.refresh();
  });
  editor.addEventListener("save", () => viewer.refresh());
  if (editor.kind && (query.edit || editor.isDirty))
    editor.startEditing({ isBlind: query.edit === "blind" });

  const studyNames = studies.map(({ name }) => name);
  return [
    createElement(
      "div.page-header",
      createElement(
        "h1",
        `${device} ${shot.shot} `,
        createTag(shot.data === "simulated" && "simulated"),
        " ",
        createTag(shot.split),
        " ",
        verdict,
      ),
      hasChampion && labels.classes.length > 0 && createCausalSwitch(query),
      studies.length > 1 &&
        createField(
          "Study",
          createSelect(studyNames, study.name, (name) => navigateToQuery({ study: name })),
        ),
      createAdjacentLinks(device, shot.shot, query, signal),
    ),
    shot.reason && createNotice(`No study uses this shot: ${shot.reason}`),
    createElement(
      "div.shot-layout",
      viewer.element,
      createElement("div.editor-column", editor.element),
      createElement(
        "div.stack.details-column",
        editor.historyElement,
        similarCard,
        createSignalPicker(shot, hiddenSignals, () => viewer.refresh()),
        createDetailsCard(shot),
      ),
    ),
  ];
}
