// Mouse, keyboard and form controls for each kind of label. A tool changes `editor.value`.

import { createButton, createElement, createField, createNote, createTable } from "./dom.js";
import {
  findNearestTime,
  listBoundaries,
  moveBoundary,
  paintInterval,
  replaceTime,
} from "./label_values.js";

const HIT_RADIUS_PX = 7;
const MAX_LISTED_COUNT = 30;

function createTimeInput(label, time, onChange) {
  const onchange = ({ target }) =>
    Number.isFinite(target.valueAsNumber) && onChange(target.valueAsNumber);
  return createElement("input.time", {
    type: "number",
    step: "any",
    value: time ?? "",
    ariaLabel: label,
    onchange,
  });
}

function createRemoveButton(onclick) {
  return createButton("×", onclick, { title: "Remove", ariaLabel: "Remove" });
}

/** List the items in view for exact entry, if they are few. */
function createItemTable(columns, items, createRow) {
  if (items.length > MAX_LISTED_COUNT)
    return createNote(`${items.length} in view. Zoom in to enter exact times.`);
  return (
    items.length > 0 && createElement("div.item-list", createTable(columns, items.map(createRow)))
  );
}

class LabelTool {
  constructor(editor) {
    this.editor = editor;
    this.viewer = editor.viewer;
  }

  get hitRadius() {
    return HIT_RADIUS_PX * this.viewer.secondsPerPixel;
  }

  /** Return a drag handler that previews `computeValue(time)` and commits it on release. */
  createDrag(computeValue) {
    return {
      move: (time) => this.editor.drawLanes(computeValue(time)),
      end: (time) => this.editor.setValue(computeValue(time)),
    };
  }
}

class DisruptionTool extends LabelTool {
  static title = "Disruption";
  help =
    "Click to set the time, or drag its line. `D` sets it at the cursor; `N` marks the shot normal.";

  #makeValue = (time) => ({ t_disrupt: this.viewer.snapTime(time) });

  handleClick(time) {
    this.editor.setValue(this.#makeValue(time));
  }

  startDrag(time) {
    const isOnLine = Math.abs((this.editor.value?.t_disrupt ?? Infinity) - time) <= this.hitRadius;
    return isOnLine ? this.createDrag(this.#makeValue) : null;
  }

  handleKey(key, time) {
    if (key === "n") this.editor.setValue({ t_disrupt: null });
    if (key === "d" && time != null) this.handleClick(time);
  }

  createControls() {
    const { value } = this.editor;
    const setTime = (time) => this.editor.setValue({ t_disrupt: time });
    return createElement(
      "div.controls",
      createField("Disruption time (s)", createTimeInput("", value?.t_disrupt, setTime)),
      createButton("Normal shot", () => setTime(null), { ariaPressed: value?.t_disrupt === null }),
    );
  }
}

class StateTool extends LabelTool {
  static title = "States";
  help =
    "Choose a state, then drag over a range or click an interval. Drag a boundary to move it; Shift+drag zooms. " +
    "`1`…`9` set a state from the cursor to the next boundary, and `0` clears.";
  selectedState = this.editor.classes[0];

  get intervals() {
    return this.editor.value?.intervals ?? [];
  }

  #paint(start, end, state) {
    return { intervals: paintInterval(this.intervals, start, end, state) };
  }

  #findNextBoundary(time) {
    return (
      listBoundaries(this.intervals).find((boundary) => boundary > time) ?? this.viewer.extent[1]
    );
  }

  handleClick(time) {
    const start =
      listBoundaries(this.intervals).findLast((boundary) => boundary <= time) ??
      this.viewer.extent[0];
    this.editor.setValue(this.#paint(start, this.#findNextBoundary(time), this.selectedState));
  }

  startDrag(startTime) {
    const boundary = findNearestTime(listBoundaries(this.intervals), startTime, this.hitRadius);
    return this.createDrag((time) => {
      const [first, second] = [startTime, time].map((limit) => this.viewer.snapTime(limit));
      if (boundary != null) return { intervals: moveBoundary(this.intervals, boundary, second) };
      return this.#paint(Math.min(first, second), Math.max(first, second), this.selectedState);
    });
  }

  handleKey(key, time) {
    if (!/^\d$/.test(key) || Number(key) > this.editor.classes.length) return;
    this.#selectState(this.editor.classes[key - 1] ?? null);
    if (time == null) return;
    const start = this.viewer.snapTime(time);
    this.editor.setValue(this.#paint(start, this.#findNextBoundary(start), this.selectedState));
  }

  #selectState(state) {
    this.selectedState = state;
    this.editor.render();
  }

  #createSwatch(state) {
    return createElement("span.swatch", { style: { background: this.editor.colors.get(state) } });
  }

  createControls() {
    const createStateButton = (state, key) =>
      createButton(
        [this.#createSwatch(state), `${key} ${state ?? "clear"}`],
        () => this.#selectState(state),
        {
          ariaPressed: state === this.selectedState,
        },
      );
    const createBoundaryInput = (label, oldTime) =>
      createTimeInput(label, oldTime, (time) =>
        this.editor.setValue({ intervals: moveBoundary(this.intervals, oldTime, time) }),
      );
    const [viewStart, viewEnd] = this.viewer.range;
    const visible = this.intervals.filter(({ start, end }) => end > viewStart && start < viewEnd);
    return [
      createElement(
        "div.toolbar",
        this.editor.classes.map((state, index) => createStateButton(state, index + 1)),
        createStateButton(null, 0),
      ),
      createItemTable(["", "start (s)", "end (s)", ""], visible, ({ start, end, state }) => [
        Object.assign(this.#createSwatch(state), { title: state }),
        createBoundaryInput(`Start of ${state}`, start),
        createBoundaryInput(`End of ${state}`, end),
        createRemoveButton(() => this.editor.setValue(this.#paint(start, end, null))),
      ]),
    ];
  }
}

class ElmTool extends LabelTool {
  static title = "ELMs";
  help =
    "Click a peak to mark an ELM, click a mark to remove it, or drag a mark. `E` does the same at the cursor.";

  get times() {
    return this.editor.value?.times ?? [];
  }

  #replace(oldTime, newTime) {
    return { times: replaceTime(this.times, oldTime, newTime) };
  }

  handleClick(time) {
    const oldTime = findNearestTime(this.times, time, this.hitRadius);
    const newTime = oldTime == null ? this.viewer.snapTime(time, this.hitRadius) : null;
    this.editor.setValue(this.#replace(oldTime, newTime));
  }

  startDrag(startTime) {
    const oldTime = findNearestTime(this.times, startTime, this.hitRadius);
    return oldTime == null
      ? null
      : this.createDrag((time) => this.#replace(oldTime, this.viewer.snapTime(time)));
  }

  handleKey(key, time) {
    if (key === "e" && time != null) this.handleClick(time);
  }

  createControls() {
    const [viewStart, viewEnd] = this.viewer.range;
    const visible = this.times.filter((time) => time >= viewStart && time <= viewEnd);
    return [
      createElement(
        "div.toolbar",
        createButton("No ELMs in this shot", () => this.editor.setValue({ times: [] })),
      ),
      createItemTable(["time (s)", ""], visible, (time) => [
        createTimeInput("ELM time", time, (newTime) =>
          this.editor.setValue(this.#replace(time, newTime)),
        ),
        createRemoveButton(() => this.editor.setValue(this.#replace(time, null))),
      ]),
    ];
  }
}

export const LABEL_TOOLS = { disruption: DisruptionTool, states: StateTool, elm_times: ElmTool };
