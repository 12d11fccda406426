import { encodePath, requestJson } from "../api.js";
import {
  createButton,
  createElement,
  createEmptyState,
  createErrorNotice,
  createLink,
  createNote,
  createNotice,
  createPlot,
  createTag,
  createTextTable,
  formatMessage,
  setChildren,
} from "../dom.js";
import { formatCount, formatDate } from "../format.js";
import { createMetricScales } from "../metric_scales.js";
import { scheduleCall } from "../navigation.js";

const POLL_INTERVAL_MS = 1500;

function createStudyCard(study) {
  const { name, champion } = study;
  const splitSizes = Object.entries(study.split_sizes).map(([split, count]) => `${count} ${split}`);
  return createElement(
    "section.card.stack.study",
    createElement(
      "div.page-header",
      createElement("h3", `${name} `, createTag(study.data, `${study.data} shots`)),
      createLink(encodePath`#/studies/${name}`, "Evaluation"),
      createLink(encodePath`#/shots?study=${name}`, "Shots"),
      champion && createLink(encodePath`#/review?study=${name}`, "Review"),
    ),
    createNote(
      [`${study.task} study of ${study.device}`, splitSizes.join(", ")].filter(Boolean).join(" · "),
    ),
    champion
      ? [
          createElement(
            "p",
            createElement("strong", `Champion ${champion.run}`),
            ` ${champion.caption}`,
          ),
          createMetricScales(champion.metrics),
        ]
      : createElement("p", "No champion yet."),
    study.outcome && createElement("p", createTag(study.status), " ", formatMessage(study.outcome)),
    study.drifted_signals.length > 0 &&
      createNotice(`Drift in new shots: ${study.drifted_signals.join("; ")}`),
    study.history &&
      createElement("div", createNote(study.history.note), createPlot(study.history)),
  );
}

/** Show the flow that this server started, and reload the page when it ends. */
function createFlowControls(reload, signal) {
  const panel = createElement("div.stack");
  const button = createButton("Run now", () => showFlow({ method: "POST", json: {} }), {
    className: "primary",
    title: "Start `fusion run`",
  });

  async function showFlow(request) {
    try {
      const flowRun = await requestJson("/flow-run", request);
      const isRunning = flowRun?.status === "running";
      if (button.disabled && !isRunning) return reload();
      button.disabled = isRunning;
      if (!flowRun) return;
      const output = createElement("pre", flowRun.output || "Starting…");
      const summary = createElement(
        "summary",
        `Flow ${flowRun.flow}, started ${formatDate(flowRun.started)} `,
        createTag(flowRun.status),
      );
      setChildren(
        panel,
        createElement("details.card", { open: flowRun.status !== "succeeded" }, summary, output),
      );
      output.scrollTop = output.scrollHeight;
      if (isRunning) scheduleCall(showFlow, POLL_INTERVAL_MS, signal);
    } catch (error) {
      setChildren(panel, createErrorNotice(error, reload));
    }
  }

  showFlow();
  return { button, panel };
}

export async function renderOverviewPage({ reload, signal }) {
  const overview = await requestJson("/overview");
  const { button, panel } = createFlowControls(reload, signal);
  const runText = overview.latest_run ? `Latest run ${overview.latest_run}` : "No run yet";
  const pendingCount = overview.pending_edit_count;
  return createElement(
    "div.stack",
    createElement(
      "div.page-header",
      createElement("h1", "Overview"),
      createElement("span.note", runText),
      button,
    ),
    panel,
    overview.notices.map(createNotice),
    pendingCount > 0 &&
      createNotice(
        `Label edits of ${formatCount(pendingCount, "shot")} are pending until the next run.`,
      ),
    overview.studies.length
      ? createElement("div.cards", overview.studies.map(createStudyCard))
      : createEmptyState("No studies", "Add one to `params.yaml`."),
    overview.tables.map(createTextTable),
  );
}
