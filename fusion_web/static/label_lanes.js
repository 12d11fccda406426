// Draws label values over a TimelineViewer: as lanes above the plots, and through all panels.

import { createElement, setChildren } from "./dom.js";
import { describeValue } from "./label_values.js";

function createLabelElements(value, viewer, colors) {
  const [start, end] = viewer.range;
  if (value?.intervals) {
    const visible = value.intervals.filter(
      (interval) => interval.end > start && interval.start < end,
    );
    return visible.map(({ state, ...interval }) => {
      const left = viewer.getPercentage(interval.start);
      const width = viewer.getPercentage(interval.end) - left;
      const style = { left: `${left}%`, width: `${width}%`, background: colors.get(state) };
      const hasRoom = (width / 100) * viewer.overlay.clientWidth > 8 * state.length;
      return createElement("div.interval", { style, title: state }, hasRoom && state);
    });
  }
  const times = value?.times ?? [value?.t_disrupt].filter((time) => time != null);
  return times
    .filter((time) => time >= start && time <= end)
    .map((time) =>
      createElement(value.times ? "div.event.elm" : "div.event", {
        style: { left: `${viewer.getPercentage(time)}%` },
      }),
    );
}

/** `lanes` holds {title, value}; `activeValue` is also drawn through the panels. */
export function drawLabels(viewer, lanes, activeValue, colors) {
  const createLane = ({ title, value }) =>
    createElement(
      "div.lane",
      createElement("span.lane-title", title),
      createElement(
        "div.lane-track",
        createLabelElements(value, viewer, colors),
        !value?.intervals &&
          !value?.times?.length &&
          createElement("span.lane-text", describeValue(value)),
      ),
    );
  setChildren(viewer.lanes, lanes.map(createLane));
  setChildren(viewer.labelLayer, createLabelElements(activeValue, viewer, colors));
}
