// Pure operations on label values. Each returns a new value, so that undo keeps references.

import { formatCount, formatNumber } from "./format.js";

export function isSameValue(first, second) {
  return JSON.stringify(first) === JSON.stringify(second);
}

/** Return one kind of label of the API's label set, as {t_disrupt}, {intervals} or {times}. */
export function unpackValue(labelSet, kind) {
  const part = labelSet[kind] ?? null;
  if (!part || kind === "disruption") return part;
  if (kind === "elm_times") return { times: part };
  return { intervals: part.map(([start, end, state]) => ({ start, end, state })) };
}

export function packValue(value) {
  return (
    value &&
    (value.intervals?.map(({ start, end, state }) => [start, end, state]) ?? value.times ?? value)
  );
}

export function describeValue(value) {
  if (value == null) return "unlabeled";
  if (value.intervals) return formatCount(value.intervals.length, "interval");
  if (value.times) return formatCount(value.times.length, "ELM");
  return value.t_disrupt == null ? "normal" : `disruption at ${formatNumber(value.t_disrupt, 8)} s`;
}

/** Set `start` to `end` to `state`, or to unlabeled if `state` is null. Equal neighbors merge. */
export function paintInterval(intervals, start, end, state) {
  const pieces = intervals.flatMap((interval) => [
    { ...interval, end: Math.min(interval.end, start) },
    { ...interval, start: Math.max(interval.start, end) },
  ]);
  if (state != null) pieces.push({ start, end, state });
  const merged = [];
  for (const piece of pieces
    .filter((item) => item.start < item.end)
    .sort((a, b) => a.start - b.start)) {
    const previous = merged.at(-1);
    if (previous?.state === piece.state && previous.end === piece.start) previous.end = piece.end;
    else merged.push(piece);
  }
  return merged;
}

/** Move the boundary at `oldTime` to `newTime`; the state on its other side grows. */
export function moveBoundary(intervals, oldTime, newTime) {
  const growingSide = newTime > oldTime ? "end" : "start";
  const state = intervals.find((interval) => interval[growingSide] === oldTime)?.state;
  return paintInterval(intervals, Math.min(oldTime, newTime), Math.max(oldTime, newTime), state);
}

export function listBoundaries(intervals) {
  return intervals.flatMap(({ start, end }) => [start, end]);
}

/** Return the member of `times` nearest to `time`, if it is within `maxDistance`. */
export function findNearestTime(times, time, maxDistance) {
  const getDistance = (candidate) => Math.abs(candidate - time);
  return times
    .filter((candidate) => getDistance(candidate) <= maxDistance)
    .sort((a, b) => getDistance(a) - getDistance(b))[0];
}

export function replaceTime(times, oldTime, newTime) {
  const remaining = times.filter((time) => time !== oldTime && time !== newTime);
  return newTime == null ? remaining : [...remaining, newTime].sort((a, b) => a - b);
}
