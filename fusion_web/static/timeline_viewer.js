// Linked plots of one shot. The server downsamples each time range, so every zoom is exact.

import { drawFigure } from "../reporting/figures.js";
import {
  createButton,
  createElement,
  createErrorNotice,
  createLoadingState,
  formatMessage,
  setChildren,
} from "./dom.js";
import { formatNumber, formatTime } from "./format.js";

const MIN_DRAG_DISTANCE_PX = 5;
const ARRAY_TYPES = { f4: Float32Array, f8: Float64Array };

function decodeArray({ dtype, bdata }) {
  const text = atob(bdata);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new ARRAY_TYPES[dtype](bytes.buffer);
}

function findNearestIndex(times, time) {
  const index = times.findIndex((sampleTime) => sampleTime >= time);
  if (index < 0) return times.length - 1;
  return index > 0 && time - times[index - 1] < times[index] - time ? index - 1 : index;
}

/** A gap starts with a NaN value, at the time of the last sample before it. */
function isInGap({ times, values }, time) {
  return Number.isNaN(values[times.findLastIndex((sampleTime) => sampleTime < time)]);
}

function decodeCurves(figure) {
  const unescape = (name) =>
    name.replaceAll("&lt;", "<").replaceAll("&gt;", ">").replaceAll("&amp;", "&");
  return figure.data
    .filter(
      (trace) => trace.mode?.startsWith("lines") && trace.x.bdata && trace.hoverinfo !== "skip",
    )
    .map((trace) => ({
      name: unescape(trace.name),
      color: trace.line.color,
      isSignal: Boolean(trace.meta.signal),
      times: decodeArray(trace.x),
      values: decodeArray(trace.y),
    }));
}

/**
 * Dispatches "viewchange" when the time range changes. A `tool` with `handleClick(time)` and
 * `startDrag(time)` takes over the pointer; `startDrag` returns null to leave the drag to zooming.
 */
export class TimelineViewer extends EventTarget {
  tool = null;
  cursorTime = null;
  curves = [];
  #isLoading = false;
  #isStale = false;

  constructor({ extent, range, sampleStep, loadFigure, signal }) {
    super();
    Object.assign(this, { extent, sampleStep, loadFigure, signal });
    this.range = range ?? extent;
    this.#createElements();
    for (const surface of [this.overlay, this.lanes]) this.#attachPointerHandlers(surface);
    document.addEventListener("keydown", (event) => this.#handleKey(event), { signal });
    let width = 0;
    new ResizeObserver(() => {
      if (!this.plot.clientWidth || this.plot.clientWidth === width) return;
      width = this.plot.clientWidth;
      this.refresh();
    }).observe(this.plot);
  }

  #createElements() {
    this.rangeText = createElement("span.note.range-text");
    this.lanes = createElement("div.lanes");
    this.labelLayer = createElement("div.label-layer");
    this.cursor = createElement("div.cursor", { hidden: true });
    this.selection = createElement("div.selection", { hidden: true });
    this.readout = createElement("div.readout", { hidden: true });
    this.overlay = createElement(
      "div.overlay",
      this.labelLayer,
      this.selection,
      this.cursor,
      this.readout,
    );
    this.plot = createElement("div.timeline-plot");
    this.message = createElement("div", createLoadingState());
    this.note = createElement("p.note");
    const createTool = (text, title, action) =>
      createButton(text, action, { title, ariaLabel: title });
    this.toolbar = createElement(
      "div.toolbar",
      createTool("+", "Zoom in (+)", () => this.zoomBy(0.4)),
      createTool("−", "Zoom out (-)", () => this.zoomBy(2.5)),
      createTool("‹", "Pan left (Shift+←)", () => this.panBy(-0.4)),
      createTool("›", "Pan right (Shift+→)", () => this.panBy(0.4)),
      createButton("Whole shot", () => this.setRange(this.extent), {
        title: "Home, or double-click",
      }),
      this.rangeText,
    );
    this.element = createElement(
      "section.card.timeline",
      this.note,
      createElement("div.timeline-header", this.toolbar, this.lanes),
      this.message,
      createElement("div.timeline-body", this.plot, this.overlay),
    );
  }

  get span() {
    return this.range[1] - this.range[0];
  }

  get secondsPerPixel() {
    return this.span / this.overlay.clientWidth;
  }

  /** Return the horizontal position of `time` as a percentage of the view, limited for CSS. */
  getPercentage(time) {
    return Math.min(Math.max((100 * (time - this.range[0])) / this.span, -5), 105);
  }

  #getPointerTime(event) {
    const offset = event.clientX - this.overlay.getBoundingClientRect().left;
    const time = this.range[0] + offset * this.secondsPerPixel;
    return Math.min(Math.max(time, this.range[0]), this.range[1]);
  }

  /** Return the sample nearest to `time`, or the peak within `radius`, of D-alpha or the first signal. */
  snapTime(time, radius = 0) {
    const signals = this.curves.filter(({ isSignal, times }) => isSignal && times.length);
    const curve = signals.find(({ name }) => /^[dh]_?alpha/i.test(name)) ?? signals[0];
    if (!curve) return time;
    let bestIndex = findNearestIndex(curve.times, time);
    curve.times.forEach((sampleTime, index) => {
      const isHigher = curve.values[index] > curve.values[bestIndex];
      if (isHigher && Math.abs(sampleTime - time) <= radius) bestIndex = index;
    });
    const distance = Math.abs(curve.times[bestIndex] - time);
    const isNear = distance <= Math.max(radius, this.sampleStep, this.secondsPerPixel);
    const decimalCount = Math.min(Math.max(Math.ceil(-Math.log10(this.sampleStep)) + 1, 0), 12);
    return Number((isNear ? curve.times[bestIndex] : time).toFixed(decimalCount));
  }

  setRange([start, end]) {
    const [first, last] = this.extent;
    const span = Math.min(Math.max(end - start, 4 * this.sampleStep), last - first);
    const clampedStart = Math.min(Math.max((start + end - span) / 2, first), last - span);
    this.range = [clampedStart, clampedStart + span];
    this.refresh();
  }

  zoomBy(factor, center = this.cursorTime) {
    if (center == null || center < this.range[0] || center > this.range[1]) {
      center = this.range[0] + this.span / 2;
    }
    this.setRange(this.range.map((time) => center + (time - center) * factor));
  }

  panBy(fraction) {
    this.setRange(this.range.map((time) => time + fraction * this.span));
  }

  /** Load and draw the current range. Changes during a request are merged into the next one. */
  async refresh() {
    this.#isStale = true;
    if (this.#isLoading) return;
    this.#isLoading = true;
    this.element.ariaBusy = "true";
    try {
      while (this.#isStale && !this.signal.aborted) {
        this.#isStale = false;
        await this.#drawRange();
      }
      setChildren(this.message);
    } catch (error) {
      setChildren(
        this.message,
        createErrorNotice(error, () => this.refresh()),
      );
    }
    this.#isLoading = false;
    this.element.ariaBusy = "false";
  }

  async #drawRange() {
    const [start, end] = this.range;
    const width = Math.min(Math.max(this.overlay.clientWidth, 100), 2000);
    const { chart, is_downsampled } = await this.loadFigure({ start, end, width });
    if (this.signal.aborted) return;
    this.curves = decodeCurves(chart.figure);
    const { margin, height } = chart.figure.layout;
    this.element.style.setProperty("--left", `${margin.l}px`);
    this.element.style.setProperty("--right", `${margin.r}px`);
    this.plot.style.height = `${height}px`;
    await drawFigure(this.plot, chart.figure, { staticPlot: true });
    const legendBottom = this.plot.querySelector(".legend")?.getBoundingClientRect().bottom;
    const top = legendBottom ? legendBottom - this.plot.getBoundingClientRect().top : margin.t;
    this.labelLayer.style.top = `${top}px`;
    setChildren(this.note, formatMessage(chart.note));
    const resolution = is_downsampled ? "extrema of each pixel" : "every sample";
    const limits = [start, end].map((time) => formatTime(time, end - start));
    this.rangeText.textContent = `${limits.join(" to ")} · ${resolution}`;
    this.#moveCursor(this.cursorTime);
    this.dispatchEvent(new Event("viewchange"));
  }

  #moveCursor(time, top) {
    this.cursorTime = time;
    const isVisible = time != null && time >= this.range[0] && time <= this.range[1];
    this.cursor.hidden = this.readout.hidden = !isVisible;
    if (!isVisible) return;
    const percentage = this.getPercentage(time);
    this.cursor.style.left = this.readout.style.left = `${percentage}%`;
    this.readout.classList.toggle("flipped", percentage > 50);
    const rows = this.curves
      .filter(({ times }) => time >= times[0] && time <= times.at(-1))
      .filter((curve) => !isInGap(curve, time))
      .map(({ name, color, times, values }) => [
        createElement("span", { style: { color } }, name),
        createElement("span", formatNumber(values[findNearestIndex(times, time)])),
      ]);
    setChildren(this.readout, createElement("strong.wide", formatTime(time, this.span)), rows);
    if (top == null) return;
    const maxTop = this.overlay.clientHeight - this.readout.offsetHeight;
    this.readout.style.top = `${Math.max(Math.min(top + 16, maxTop), 0)}px`;
  }

  /** Return a drag handler that highlights the dragged range and passes it to `onSelect`. */
  startSelection(startTime, onSelect) {
    const sortRange = (time) => [Math.min(startTime, time), Math.max(startTime, time)];
    return {
      move: (time) => {
        const [left, right] = sortRange(time).map((limit) => this.getPercentage(limit));
        Object.assign(this.selection.style, { left: `${left}%`, width: `${right - left}%` });
        this.selection.hidden = false;
      },
      end: (time) => onSelect(sortRange(time)),
    };
  }

  #attachPointerHandlers(surface) {
    let press = null;
    surface.onpointerdown = (event) => {
      if (event.button !== 0) return;
      document.activeElement.blur();
      surface.setPointerCapture(event.pointerId);
      press = { x: event.clientX, time: this.#getPointerTime(event), drag: null };
    };
    surface.onpointermove = (event) => {
      const time = this.#getPointerTime(event);
      this.#moveCursor(time, event.clientY - this.overlay.getBoundingClientRect().top);
      if (!press || (!press.drag && Math.abs(event.clientX - press.x) < MIN_DRAG_DISTANCE_PX))
        return;
      press.drag ??= event.shiftKey ? null : this.tool?.startDrag(press.time);
      press.drag ??= this.startSelection(press.time, (range) => this.setRange(range));
      press.drag.move(time);
    };
    surface.onpointerup = (event) => {
      if (press?.drag) press.drag.end(this.#getPointerTime(event));
      else if (press) this.tool?.handleClick(press.time);
    };
    surface.onlostpointercapture = () => {
      press = null;
      this.selection.hidden = true;
    };
    surface.onpointerleave = () => (this.readout.hidden = true);
    surface.ondblclick = () => this.tool || this.setRange(this.extent);
    surface.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
  }

  #handleWheel(event) {
    if (event.ctrlKey || event.metaKey) {
      this.zoomBy(Math.exp(Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY) / 100, 0.4)));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.panBy(event.deltaX / this.overlay.clientWidth);
    } else {
      return;
    }
    event.preventDefault();
  }

  #stepCursor(direction) {
    const step = direction * Math.max(this.span / 200, this.sampleStep);
    const time = (this.cursorTime ?? this.range[0] + this.span / 2) + step;
    this.#moveCursor(Math.min(Math.max(time, this.extent[0]), this.extent[1]));
    if (time < this.range[0] || time > this.range[1]) this.panBy(direction * 0.4);
  }

  #handleKey(event) {
    if (isTyping(event) || event.ctrlKey || event.metaKey || event.altKey) return;
    const moveHorizontally = (direction) =>
      event.shiftKey ? this.panBy(direction * 0.4) : this.#stepCursor(direction);
    const action = {
      "+": () => this.zoomBy(0.4),
      "=": () => this.zoomBy(0.4),
      "-": () => this.zoomBy(2.5),
      Home: () => this.setRange(this.extent),
      ArrowLeft: () => moveHorizontally(-1),
      ArrowRight: () => moveHorizontally(1),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

export function isTyping(event) {
  return event.target.matches("input:not([type=checkbox]), select, textarea");
}
