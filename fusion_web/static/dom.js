// Element construction. Strings always become text nodes, never markup.

import { drawFigure } from "../reporting/figures.js";
import { ApiError } from "./api.js";

const LONG_TEXT_LENGTH = 28;

/** `selector` is a tag name with optional classes, as in "p.note". `properties` may be omitted. */
export function createElement(selector, properties, ...children) {
  const [tagName, ...classNames] = selector.split(".");
  const element = document.createElement(tagName);
  element.classList.add(...classNames);
  if (properties?.constructor !== Object) {
    return setChildren(element, properties, ...children);
  }
  setChildren(element, ...children);
  for (const [name, value] of Object.entries(properties)) {
    if (name === "style" || name === "dataset") Object.assign(element[name], value);
    else element[name] = value;
  }
  return element;
}

export function setChildren(element, ...children) {
  const isPresent = (child) => child != null && child !== false && child !== "";
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

export function createLink(href, ...children) {
  return createElement("a", { href }, ...children);
}

export function createButton(text, onclick, properties = {}) {
  return createElement("button", { type: "button", onclick, ...properties }, text);
}

/** `kind` selects the color. Without a `kind` there is no tag. */
export function createTag(kind, text) {
  return kind
    ? createElement("span", { className: `tag tag-${kind}` }, text ?? kind.replaceAll("_", " "))
    : null;
}

export function createField(label, control) {
  control.ariaLabel = label;
  return createElement("label.field", createElement("span", label), control);
}

/** `options` holds values or [value, text] pairs. */
export function createSelect(options, value, onSelect) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  return createElement(
    "select",
    { value: value ?? pairs[0]?.[0], onchange: (event) => onSelect(event.target.value) },
    pairs.map(([optionValue, text]) => new Option(text, optionValue)),
  );
}

export function createCard(title, ...children) {
  return createElement("section.card", title && createElement("h3", title), ...children);
}

/** Render `backticked` parts of a server message as code. */
export function formatMessage(message) {
  return message.split("`").map((part, index) => (index % 2 ? createElement("code", part) : part));
}

export function createNote(message) {
  return message ? createElement("p.note", formatMessage(message)) : null;
}

export function createNotice(message) {
  return createElement("p.notice", formatMessage(message));
}

export function createErrorNotice(error, retry) {
  return createElement(
    "p.notice.error",
    { role: "alert" },
    formatMessage(error.message),
    retry && [" ", createButton("Retry", retry)],
  );
}

export function createEmptyState(title, message) {
  return createElement("div.card.empty", createElement("h3", title), createNote(message));
}

export function createLoadingState(message = "Loading…") {
  return createElement("p.loading", { role: "status" }, message);
}

/** Show a loading state in `container`, then the content that `load` resolves to, or its error. */
export function loadInto(container, load, message) {
  const request = Symbol();
  container.latestRequest = request;
  setChildren(container, createLoadingState(message));
  const retry = () => loadInto(container, load, message);
  load()
    .catch((error) => {
      if (!(error instanceof ApiError)) console.error(error);
      return createErrorNotice(error, retry);
    })
    .then((content) => container.latestRequest === request && setChildren(container, content));
  return container;
}

export function createTable(columns, rows, { isStacked } = {}) {
  const isLongText = (cell) => typeof cell === "string" && cell.length > LONG_TEXT_LENGTH;
  const createCell = (cell, index) =>
    createElement(
      isLongText(cell) ? "td.long-text" : "td",
      { dataset: { column: columns[index].textContent ?? columns[index] } },
      typeof cell === "string" ? cell && createElement("span", formatMessage(cell)) : cell,
    );
  isStacked ??= columns.length > 5 || (columns.length > 2 && rows.flat().some(isLongText));
  return createElement(
    "div.scroll",
    createElement(
      isStacked ? "table.stacked" : "table",
      createElement(
        "thead",
        createElement(
          "tr",
          columns.map((name) => createElement("th", name)),
        ),
      ),
      createElement(
        "tbody",
        rows.map((row) => createElement("tr", row.map(createCell))),
      ),
    ),
  );
}

/** Render a TextTable of the report. */
export function createTextTable(table) {
  const rowCount = table.rows.length;
  const content = rowCount ? createTable(table.columns, table.rows) : createNote(table.empty_text);
  if (!table.collapsed) return createCard(table.title, createNote(table.note), content);
  const summary = createElement("summary", `${table.title} (${rowCount})`);
  return createElement("details.card", summary, createNote(table.note), content);
}

/** Render a Chart of the report, as soon as its element has a width. */
export function createPlot(chart) {
  const plot = createElement("div.plot", { style: { height: `${chart.figure.layout.height}px` } });
  const observer = new ResizeObserver(() => {
    if (!plot.clientWidth) return;
    observer.disconnect();
    drawFigure(plot, chart.figure);
  });
  observer.observe(plot);
  return plot;
}

export function createChartCard(chart) {
  const card = createCard(chart.title, createNote(chart.note), createPlot(chart));
  card.classList.toggle("wide", chart.wide);
  return card;
}

export function downloadFile(name, blob) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
