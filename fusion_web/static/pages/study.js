import { encodePath, requestJson } from "../api.js";
import {
  createChartCard,
  createElement,
  createNote,
  createNotice,
  createPlot,
  createTextTable,
} from "../dom.js";

export async function renderStudyPage({ segments: [, study] }) {
  const section = await requestJson(encodePath`/studies/${study}/report`);
  const createShotCard = (chart) =>
    createElement(
      "details.card",
      createElement("summary", chart.title),
      createNote(chart.note),
      createPlot(chart),
    );
  return createElement(
    "div.stack",
    createElement(
      "div.page-header",
      createElement("h1", section.title),
      createElement(
        "a.button",
        { href: encodePath`#/shots?study=${study}&split=test` },
        "Test shots",
      ),
    ),
    section.notices.map(createNotice),
    createElement("div.charts", section.charts.map(createChartCard)),
    createNote(section.shots_note),
    section.shots.map(createShotCard),
    section.tables.map(createTextTable),
  );
}
