import { encodePath, requestJson } from "../api.js";
import {
  createButton,
  createCard,
  createElement,
  createEmptyState,
  createErrorNotice,
  createField,
  createLink,
  createNote,
  createSelect,
  createTable,
  createTag,
  setChildren,
} from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import {
  getShotUrl,
  navigateToQuery,
  parseLocation,
  replaceQuery,
  storeShotSequence,
} from "../navigation.js";

const PAGE_SIZE = 100;
const FACET_TITLES = { label: "Label", origin: "Label origin", split: "Split", verdict: "Verdict" };
const MAX_METADATA_COLUMN_COUNT = 4;

function createShotTable(device, study, { shots, metadata_keys }, query, updateQuery) {
  const createShotLink = ({ shot, is_stored }) =>
    is_stored ? createLink(getShotUrl(device, shot, { study }), `${shot}`) : `${shot}`;
  const columns = [
    ["shot", "shot", createShotLink],
    ["label", "label", (row) => row.label.map((name) => [createTag(name, name), " "])],
    ["t_disrupt", "disruption (s)", (row) => formatNumber(row.t_disrupt, 6)],
    ["origin", "origin", (row) => row.origin],
    ["split", "split", (row) => row.split],
    ["verdict", "verdict", (row) => createTag(row.verdict)],
    ["duration_s", "duration (s)", (row) => formatNumber(row.duration_s)],
    [
      "peak_current_a",
      "peak Ip (kA)",
      (row) => formatNumber(row.peak_current_a && row.peak_current_a / 1e3),
    ],
    ...metadata_keys
      .slice(0, MAX_METADATA_COLUMN_COUNT)
      .map((key) => [key, key, (row) => row.metadata[key]]),
    ["reason", "reason", (row) => row.reason],
  ].filter(([, , getCell]) => shots.some(getCell));
  const createHeader = ([key, title]) => {
    const isSorted = (query.sort ?? "shot") === key;
    const descending = isSorted && !query.descending ? true : null;
    const direction = query.descending ? "descending" : "ascending";
    return createButton(title, () => updateQuery({ sort: key, descending }), {
      className: isSorted ? `link ${direction}` : "link",
    });
  };
  const rows = shots.map((row) => columns.map(([, , getCell]) => getCell(row)));
  return createElement(
    "div.shot-table",
    createTable(columns.map(createHeader), rows, { isStacked: false }),
  );
}

function createPager(totalCount, offset, updateQuery) {
  const stop = Math.min(offset + PAGE_SIZE, totalCount);
  const createPageButton = (text, target, disabled) =>
    createButton(text, () => updateQuery({ offset: target || null }), { disabled });
  if (totalCount <= PAGE_SIZE) return createNote(formatCount(totalCount, "shot"));
  return createElement(
    "div.toolbar",
    createPageButton("‹ Previous", Math.max(offset - PAGE_SIZE, 0), offset === 0),
    createPageButton("Next ›", stop, stop === totalCount),
    createElement("span.note", `${offset + 1} to ${stop} of ${formatCount(totalCount, "shot")}`),
  );
}

function createFacetField(name, counts, value, updateQuery) {
  const options = Object.entries(counts).map(([key, count]) => [
    key,
    `${key.replaceAll("_", " ")} (${count})`,
  ]);
  const select = createSelect([["", "all"], ...options], value ?? "", (selected) =>
    updateQuery({ [name]: selected }),
  );
  return options.length > 0 && createField(FACET_TITLES[name], select);
}

export async function renderShotListPage({ workspace, query, signal }) {
  const deviceNames = Object.keys(workspace.devices);
  if (!deviceNames.length)
    return createEmptyState("No devices", "Add one under `devices` in `params.yaml`.");
  const device =
    query.device ??
    workspace.studies.find(({ name }) => name === query.study)?.device ??
    deviceNames[0];
  const studyNames = workspace.studies
    .filter((study) => study.device_names.includes(device))
    .map(({ name }) => name);
  const study = query.study ?? studyNames[0];
  const facets = createElement("div.contents");
  const results = createCard(null);
  let latestQuery;

  async function showResults() {
    const currentQuery = (latestQuery = parseLocation().query);
    results.ariaBusy = "true";
    try {
      const list = await requestJson(encodePath`/devices/${device}/shots`, {
        query: { ...currentQuery, device: null, study, limit: PAGE_SIZE },
      });
      if (currentQuery !== latestQuery || signal.aborted) return;
      setChildren(
        facets,
        Object.entries(list.facets).map(([name, counts]) =>
          createFacetField(name, counts, currentQuery[name], updateQuery),
        ),
      );
      storeShotSequence(
        device,
        list.shots.filter((row) => row.is_stored).map((row) => row.shot),
      );
      const emptyText = Object.keys(list.facets.label).length
        ? "No shot matches these filters."
        : "No shots are stored yet. `fusion run` ingests them.";
      const pager = createPager(list.total_count, Number(currentQuery.offset ?? 0), updateQuery);
      setChildren(
        results,
        list.total_count
          ? [pager, createShotTable(device, study, list, currentQuery, updateQuery)]
          : createNote(emptyText),
      );
    } catch (error) {
      setChildren(results, createErrorNotice(error, showResults));
    }
    results.ariaBusy = "false";
  }

  function updateQuery(changes) {
    replaceQuery({ offset: null, ...changes });
    showResults();
  }

  await showResults();
  const search = createElement("input.search", {
    type: "search",
    value: query.search ?? "",
    placeholder: "shot, 100-200, text or key>3",
    oninput: ({ target }) => updateQuery({ search: target.value }),
  });
  const selectDevice = (name) => (location.hash = encodePath`#/shots?device=${name}`);
  return createElement(
    "div.stack",
    createElement(
      "h1",
      "Shots ",
      createTag(workspace.devices[device] === "simulated" && "simulated"),
    ),
    createElement(
      "div.controls",
      createField("Device", createSelect(deviceNames, device, selectDevice)),
      studyNames.length > 1 &&
        createField(
          "Study",
          createSelect(studyNames, study, (name) => navigateToQuery({ study: name })),
        ),
      createField("Search", search),
      facets,
    ),
    results,
  );
}
