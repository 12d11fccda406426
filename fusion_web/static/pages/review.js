import { encodePath, requestJson } from "../api.js";
import {
  createCard,
  createElement,
  createEmptyState,
  createErrorNotice,
  createField,
  createLink,
  createNote,
  createSelect,
  createTable,
  setChildren,
} from "../dom.js";
import { formatCount } from "../format.js";
import { getShotUrl, navigateToQuery, scheduleCall, storeShotSequence } from "../navigation.js";

const POLL_INTERVAL_MS = 1000;
const MAX_ROW_COUNT = 200;

function createQueueCard(study, items, { title, note, emptyText, scoreTitle }) {
  const onclick = () =>
    storeShotSequence(
      study.device,
      items.map((item) => item.shot),
    );
  const rows = items.slice(0, MAX_ROW_COUNT).map((item) => [
    createElement(
      "a",
      {
        href: getShotUrl(study.device, item.shot, { study: study.name, edit: "assisted" }),
        onclick,
      },
      `${item.shot}`,
    ),
    createElement(
      "span.score",
      createElement("progress", { value: item.priority }),
      item.priority.toFixed(2),
    ),
    item.description,
  ]);
  return createCard(
    `${title} (${items.length})`,
    createNote(note),
    items.length
      ? createTable(["shot", scoreTitle, "model"], rows, { isStacked: false })
      : createElement("p", emptyText),
    items.length > MAX_ROW_COUNT && createNote(`The first ${MAX_ROW_COUNT} are shown.`),
  );
}

function createQueue(study, queue) {
  const isComplete = queue.scored_count === queue.total_count;
  const progress = createElement("progress", { value: queue.scored_count, max: queue.total_count });
  const skippedRows = Object.entries(queue.skipped).map(([shot, reason]) => [
    createLink(getShotUrl(study.device, shot), shot),
    reason,
  ]);
  return [
    !isComplete &&
      createElement(
        "p.note",
        { role: "status" },
        progress,
        ` Scoring: ${queue.scored_count} of ${formatCount(queue.total_count, "shot")}`,
      ),
    createElement(
      "div.cards.top-aligned",
      createQueueCard(study, queue.unlabeled, {
        title: "Unlabeled shots",
        note: `Most uncertain first, according to champion ${queue.run}.`,
        emptyText: isComplete ? "No unlabeled shot is waiting." : "None so far.",
        scoreTitle: "uncertainty",
      }),
      createQueueCard(study, queue.contradicted, {
        title: "Labels that the model contradicts",
        note: "Each shot is scored by a model that was not fitted on it. Test shots are never listed.",
        emptyText: isComplete ? "No label is contradicted." : "None so far.",
        scoreTitle: "disagreement",
      }),
    ),
    skippedRows.length > 0 &&
      createElement(
        "details.card",
        createElement("summary", `Not scored (${skippedRows.length})`),
        createTable(["shot", "reason"], skippedRows),
      ),
  ];
}

export async function renderReviewPage({ workspace, query, signal }) {
  const studies = workspace.studies.filter((study) => study.has_champion);
  const study = studies.find(({ name }) => name === query.study) ?? studies[0];
  if (!study)
    return createEmptyState(
      "Nothing to review yet",
      "The queue needs a champion. `fusion run` trains one.",
    );
  const content = createElement("div.stack");

  async function showQueue() {
    try {
      const queue = await requestJson(encodePath`/studies/${study.name}/review-queue`);
      setChildren(content, createQueue(study, queue));
      if (queue.scored_count < queue.total_count) scheduleCall(showQueue, POLL_INTERVAL_MS, signal);
    } catch (error) {
      setChildren(content, createErrorNotice(error, showQueue));
    }
  }

  await showQueue();
  const select = createSelect(
    studies.map(({ name }) => name),
    study.name,
    (name) => navigateToQuery({ study: name }),
  );
  return [
    createElement(
      "div.page-header",
      createElement("h1", "Review queue"),
      createField("Study", select),
    ),
    content,
  ];
}
