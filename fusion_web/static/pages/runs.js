import { encodePath, requestJson } from "../api.js";
import {
  createCard,
  createElement,
  createEmptyState,
  createField,
  createNote,
  createSelect,
  createTable,
  createTag,
  formatMessage,
  loadInto,
} from "../dom.js";
import { formatDate, formatInterval, formatMetric } from "../format.js";
import { createMetricScales } from "../metric_scales.js";
import { navigateToQuery } from "../navigation.js";

function createRunCard(run, study, otherRun) {
  const record = run.studies[study];
  const otherParams = otherRun.studies[study].params;
  const keys = [...new Set([...Object.keys(record.params), ...Object.keys(otherParams)])];
  const changedKeys = keys.filter(
    (key) => JSON.stringify(record.params[key]) !== JSON.stringify(otherParams[key]),
  );
  const formatSetting = (key) =>
    key in record.params ? JSON.stringify(record.params[key]) : "default";
  return createElement(
    "section.card.stack.study",
    createElement("h3", `${run.name} `, createTag(record.status)),
    createNote(`${formatDate(run.started)} · ${record.caption}`),
    createMetricScales(record.metrics),
    createElement("p", formatMessage(record.outcome)),
    changedKeys.length > 0 &&
      createTable(
        ["setting that differs", "value"],
        changedKeys.map((key) => [key, formatSetting(key)]),
      ),
  );
}

async function renderPairedComparison(study, first, second) {
  const comparison = await requestJson(encodePath`/studies/${study}/comparison`, {
    query: { first, second },
  });
  const rows = Object.entries(comparison.metrics).map(([name, metric]) => [
    name,
    formatMetric(metric.first.value),
    formatMetric(metric.second.value),
    formatMetric(metric.difference),
    formatInterval(metric),
  ]);
  rows.push([
    "coverage",
    formatMetric(comparison.first_coverage),
    formatMetric(comparison.second_coverage),
    "",
    "",
  ]);
  return createCard(
    "Both models on the same shots",
    createNote(
      `Out of fold on ${comparison.shot_count} ${comparison.data} development shots. The difference is the second run minus the first.`,
    ),
    createTable(["metric", first, second, "difference", "95% interval"], rows),
  );
}

function createComparison(runs, study, query) {
  const scoredRuns = runs.filter((run) => Object.keys(run.studies[study].metrics).length);
  if (scoredRuns.length < 2)
    return createNote("Two runs that trained a model are needed for a comparison.");
  const findRun = (name, defaultIndex) =>
    scoredRuns.find((run) => run.name === name) ?? scoredRuns[defaultIndex];
  const first = findRun(query.first, 1);
  const second = findRun(query.second, 0);
  const createRunSelect = (key, run) =>
    createSelect(
      scoredRuns.map(({ name }) => name),
      run.name,
      (name) => navigateToQuery({ [key]: name }),
    );
  return [
    createElement(
      "div.controls",
      createField("Compare", createRunSelect("first", first)),
      createField("with", createRunSelect("second", second)),
    ),
    createElement(
      "div.cards",
      createRunCard(first, study, second),
      createRunCard(second, study, first),
    ),
    loadInto(
      createElement("div"),
      () => renderPairedComparison(study, first.name, second.name),
      "Scoring both models on the same shots…",
    ),
  ];
}

export async function renderRunsPage({ query }) {
  const allRuns = (await requestJson("/runs")).toReversed();
  const studyNames = [...new Set(allRuns.flatMap((run) => Object.keys(run.studies)))];
  if (!studyNames.length)
    return createEmptyState("No run yet", "Start one on the overview page, or with `fusion run`.");
  const study = studyNames.includes(query.study) ? query.study : studyNames[0];
  const runs = allRuns.filter((run) => study in run.studies);
  const rows = runs.map(({ name, started, studies }) => [
    name,
    formatDate(started),
    createTag(studies[study].status),
    studies[study].headline,
    studies[study].outcome,
  ]);
  const selectStudy = (name) => navigateToQuery({ study: name, first: null, second: null });
  return createElement(
    "div.stack",
    createElement(
      "div.page-header",
      createElement("h1", "Runs"),
      createField("Study", createSelect(studyNames, study, selectStudy)),
    ),
    createComparison(runs, study, query),
    createCard("History", createTable(["run", "started", "status", "score", "outcome"], rows)),
  );
}
