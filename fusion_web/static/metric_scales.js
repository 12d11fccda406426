// Metrics as points on a scale, with their 95% intervals and baselines.

import { createElement } from "./dom.js";
import { formatCount, formatInterval, formatMetric } from "./format.js";

function createScale(metric) {
  const values = [
    0,
    1,
    metric.value,
    metric.low,
    metric.high,
    metric.baseline,
    metric.reference,
  ].filter(Number.isFinite);
  const minimum = Math.min(...values);
  const getPercentage = (value) => (100 * (value - minimum)) / (Math.max(...values) - minimum);
  const createMarker = (className, value, style) =>
    value != null &&
    createElement("span", { className, style: { left: `${getPercentage(value)}%`, ...style } });
  return createElement(
    "div.scale",
    createMarker("confidence", metric.low, {
      width: `${getPercentage(metric.high) - getPercentage(metric.low)}%`,
    }),
    createMarker("baseline", metric.baseline),
    createMarker("reference", metric.reference),
    createMarker("estimate", metric.value),
  );
}

function describeMetric(metric) {
  return [
    metric.value != null &&
      (metric.low == null ? "too few shots for an interval" : `95%: ${formatInterval(metric)}`),
    metric.baseline != null && `trivial baseline ${formatMetric(metric.baseline)}`,
    metric.reference != null && `LightGBM ${formatMetric(metric.reference)}`,
    formatCount(metric.shots, "shot"),
  ]
    .filter(Boolean)
    .join(" · ");
}

export function createMetricScales(metrics) {
  return createElement(
    "div.metrics",
    Object.entries(metrics).map(([name, metric]) => [
      createElement("span", name),
      createElement("strong", formatMetric(metric.value)),
      createElement("div", createScale(metric), createElement("span.note", describeMetric(metric))),
    ]),
  );
}
