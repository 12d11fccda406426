export function formatNumber(value, digitCount = 4) {
  if (value == null || Number.isNaN(value)) return "";
  const rounded = Number(value.toPrecision(digitCount));
  const magnitude = Math.abs(rounded);
  return magnitude >= 1e7 || (magnitude && magnitude < 1e-4)
    ? rounded.toExponential()
    : `${rounded}`;
}

export function formatMetric(value) {
  return value == null ? "undefined" : value.toFixed(3);
}

export function formatInterval({ low, high }) {
  return low == null ? "too few shots" : `${low.toFixed(3)} to ${high.toFixed(3)}`;
}

/** Format `time` with enough decimals to resolve a thousandth of `span`. */
export function formatTime(time, span) {
  const decimalCount = Math.min(Math.max(Math.ceil(-Math.log10(span / 1000)), 0), 10);
  return `${time.toFixed(decimalCount)} s`;
}

export function formatDate(isoText) {
  return new Date(isoText).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
