// Draws the lanes and the memory plot on one canvas, and lets the reader pan, zoom and pick.

const AXIS_HEIGHT = 42;
const LEVEL_HEIGHT = 18;
const LANE_PADDING = 5;
const PLOT_HEIGHT = 70;
const MOST_PLOTS = 4;
const MARGIN = 0.012;

class Timeline {
  constructor(trace, onPick) {
    this.trace = trace;
    this.canvas = byId("timeline");
    this.lanes = makeLanes(trace);
    this.height = AXIS_HEIGHT;
    for (const lane of this.lanes) {
      lane.top = this.height;
      lane.height = lane.levels * LEVEL_HEIGHT + 2 * LANE_PADDING;
      this.height += lane.height;
    }
    this.strips = trace.pairs.map((pair) => new PairStrip(this, pair, (this.height += STRIP_HEIGHT) - STRIP_HEIGHT));
    this.plots = trace.processes
      .map(({ memory, end }, index) => ({ ...memory, end, index, peak: Math.max(0, ...memory.bytes) }))
      .filter((plot) => plot.peak > 0)
      .sort((one, other) => other.peak - one.peak)
      .slice(0, MOST_PLOTS);
    for (const plot of this.plots) plot.top = (this.height += PLOT_HEIGHT) - PLOT_HEIGHT;
    this.canvas.style.height = `${this.height + 1}px`;
    this.setEven(false);
    this.listen(onPick);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  setEven(isEven) {
    this.isEven = isEven;
    this.scale = Scale.of(this.trace, this.lanes, isEven);
    for (const lane of this.lanes) {
      for (const bar of lane.bars) {
        bar.from = this.scale.place(bar.start);
        bar.to = this.scale.place(bar.end);
      }
    }
    this.showAll();
  }

  showAll() {
    this.show(-MARGIN, 1 + 2 * MARGIN);
  }

  show(from, span) {
    this.span = Math.min(span, 1 + 2 * MARGIN);
    this.from = Math.min(Math.max(from, -MARGIN * this.span), 1 + MARGIN * this.span - this.span);
    if (this.span > 1) this.from = (1 - this.span) / 2;
    this.drawSoon();
  }

  // Unless told where, it zooms about the selected call, if that is in view.
  zoom(factor, about) {
    const chosen = this.scale.place(this.trace.start[this.selected]);
    about ??= chosen >= this.from && chosen <= this.from + this.span ? chosen : this.from + this.span / 2;
    const { moments } = this.scale;
    const narrowest = this.isEven ? 4 / moments.length : 2000 / (moments[1] - moments[0]);
    const span = Math.max(this.span * factor, Math.min(narrowest, 1));
    this.show(about - ((about - this.from) * span) / this.span, span);
  }

  select(row) {
    this.selected = row;
    const [from, to] = [this.trace.start[row], this.trace.end[row]].map((time) => this.scale.place(time));
    if (to < this.from || from > this.from + this.span) this.show(from - this.span / 2, this.span);
    this.drawSoon();
  }

  zoomTo(row) {
    const last = Math.min(row + 6, this.trace.count - 1);
    this.zoomBetween(this.trace.start[Math.max(row - 6, 0)], Math.max(this.trace.end[row], this.trace.end[last]));
  }

  zoomBetween(...times) {
    const [from, to] = times.map((time) => this.scale.place(time));
    const span = Math.max(to - from, 1e-12);
    this.show(from - span / 10, span * 1.2);
    this.canvas.scrollIntoView({ block: "nearest" });
  }

  x(place) {
    return this.left + ((place - this.from) / this.span) * (this.width - this.left);
  }

  placeAt(x) {
    return this.from + ((x - this.left) / (this.width - this.left)) * this.span;
  }

  drawSoon() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.draw();
    });
  }

  draw() {
    this.width = this.canvas.clientWidth;
    if (this.width === 0) return;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = (this.height + 1) * devicePixelRatio;
    const pen = (this.pen = this.canvas.getContext("2d"));
    const style = getComputedStyle(this.canvas);
    const colours = {};
    this.colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${style.getPropertyValue("--mono")}`;
    pen.textBaseline = "middle";
    this.drawNames();
    pen.beginPath();
    pen.rect(this.left, 0, this.width, this.height + 1);
    pen.clip();
    this.drawAxis();
    for (const gap of this.trace.gaps.values()) this.drawGap(gap);
    for (const lane of this.lanes) this.drawBars(lane);
    for (const plot of this.plots) this.drawMemory(plot);
    this.drawMarks();
    for (const strip of this.strips) strip.drawLines();
    for (const strip of this.strips) strip.drawWords();
    this.drawSelection();
  }

  fill(colour, x, y, width, height) {
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillRect(x, y, width, height);
  }

  // Cut short where it would not fit.
  write(colour, text, x, y, room = Infinity) {
    const width = this.pen.measureText(text).width;
    const fitting = width > room ? `${text.slice(0, Math.max((text.length * room) / width - 2, 0))}\u2026` : text;
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillText(fitting, x, y);
  }

  drawNames() {
    const names = this.lanes.map((lane) => [lane.name, lane.top, "ink"]);
    for (const strip of this.strips) names.push([strip.pair.rule, strip.top, "failed"]);
    for (const plot of this.plots) names.push([this.trace.inProcess(plot.index, "device memory"), plot.top, "ink"]);
    const widest = Math.max(...names.map(([name]) => this.pen.measureText(name).width));
    this.left = Math.round(Math.min(widest + 14, this.width / 3));
    for (const [name, top, colour] of names) {
      this.fill("line", 0, top, this.width, 1);
      this.write(colour, name, 0, top + LANE_PADDING + LEVEL_HEIGHT / 2, this.left - 6);
    }
    for (const plot of this.plots) this.write("dim", `peak ${bytesText(plot.peak)}`, 0, plot.top + 30, this.left - 6);
    this.fill("line", 0, this.height, this.width, 1);
  }

  drawAxis() {
    const count = Math.max((this.width - this.left) / 110, 1);
    const [first, last] = [this.from, this.from + this.span].map((place) => this.scale.time(place));
    const rough = Math.max(last - first, 1) / count;
    const decade = 10 ** Math.floor(Math.log10(rough));
    const step = [1, 2, 5, 10].map((factor) => factor * decade).find((size) => size >= rough);
    const times = Array.from({ length: Math.ceil(count) + 1 }, (_, index) =>
      this.isEven ? this.scale.time(this.from + (this.span * index) / count) : (Math.ceil(first / step) + index) * step,
    );
    const digits = this.isEven ? 6 : Math.min(Math.max(9 - Math.floor(Math.log10(step)), 0), 9);
    for (const time of times.filter((each) => each <= last)) {
      const x = Math.round(this.x(this.scale.place(time)));
      const text = `${(time / 1e9).toFixed(digits)} s`;
      this.fill("line", x, 2, 1, this.height - 2);
      if (x + 4 + this.pen.measureText(text).width < this.width) this.write("dim", text, x + 4, 8);
    }
  }

  drawGap(gap) {
    const from = Math.max(this.x(this.scale.place(gap.from)), this.left);
    const to = Math.min(this.x(this.scale.place(gap.to)), this.width);
    if (to < from) return;
    const bottom = (this.strips[0] ?? this.plots[0])?.top ?? this.height;
    this.pen.globalAlpha = 0.6;
    this.fill("line", from, AXIS_HEIGHT, Math.max(to - from, 1), bottom - AXIS_HEIGHT);
    this.pen.globalAlpha = 1;
    if (to - from > 60) this.write("dim", `${grouped(gap.count)} calls left out`, from + 6, AXIS_HEIGHT + 14, to - from - 12);
  }

  barTop(lane, bar) {
    return lane.top + LANE_PADDING + bar.level * LEVEL_HEIGHT + 1;
  }

  // A pixel is painted at most once for each kind, so the cost follows the width and not the calls.
  drawBars(lane) {
    const failures = [];
    const painted = Array.from({ length: lane.levels }, () => ({}));
    for (const bar of lane.bars) {
      if (bar.from > this.from + this.span) break;
      if (bar.to < this.from) continue;
      const x = Math.floor(Math.max(this.x(bar.from), this.left));
      const end = Math.max(Math.min(Math.floor(this.x(bar.to)), this.width), x + 1);
      const reached = painted[bar.level];
      if (end <= reached[bar.kind] || (bar.kind === "other" && end <= reached.any)) continue;
      reached[bar.kind] = reached.any = end;
      if (bar.kind === "failed") failures.push([bar, x, Math.max(end - x, 2)]);
      else this.drawBar(lane, bar, x, end - x);
    }
    for (const [bar, x, width] of failures) this.drawBar(lane, bar, x, width);
  }

  drawBar(lane, bar, x, width) {
    const y = this.barTop(lane, bar);
    if (bar.isEnqueue) {
      // The device's own times are not known, so nothing here has a length.
      this.fill(bar.kind, x, y + 3, 2, LEVEL_HEIGHT - 7);
      return;
    }
    this.fill(bar.kind, x, y, width > 3 ? width - 1 : width, LEVEL_HEIGHT - 1);
    if (width > 36) this.write(bar.kind === "other" ? "ink" : "card", bar.text, x + 4, y + LEVEL_HEIGHT / 2, width - 8);
  }

  drawMemory(plot) {
    const { pen } = this;
    const floor = plot.top + PLOT_HEIGHT;
    const clamped = (time) => Math.min(Math.max(this.x(this.scale.place(time)), -1), this.width + 1);
    let y = floor;
    pen.beginPath();
    pen.moveTo(clamped(plot.time[0]), y);
    plot.time.forEach((time, index) => {
      pen.lineTo(clamped(time), y);
      y = floor - (plot.bytes[index] / plot.peak) * (PLOT_HEIGHT - 10);
      pen.lineTo(clamped(time), y);
    });
    pen.lineTo(clamped(plot.end), y);
    pen.strokeStyle = pen.fillStyle = this.colour("accent");
    pen.lineJoin = "bevel";
    pen.stroke();
    pen.lineTo(clamped(plot.end), floor);
    pen.globalAlpha = 0.14;
    pen.fill();
    pen.globalAlpha = 1;
  }

  drawMarks() {
    const flags = [...this.trace.marks.values()]
      .filter((mark) => mark.role !== "consequence" && !this.strips.some((strip) => strip.has(mark.row)))
      .sort((one, other) => one.finding - other.finding)
      .map((mark) => [this.trace.start[mark.row], mark.role, "failed"]);
    const badEnd = this.trace.processes.find((process) => process.endedBadly);
    if (badEnd) flags.push([badEnd.end, "ending", "dim"]);
    const taken = [];
    for (const [time, text, colour] of flags) {
      const x = Math.floor(this.x(this.scale.place(time)));
      if (x < this.left || x > this.width) continue;
      const width = this.pen.measureText(text).width + 12;
      const isFree = (left) => left + width <= this.width && taken.every(([from, to]) => left > to || left + width < from);
      const left = [x + 1 - width, x].find((each) => each >= this.left && isFree(each));
      this.fill(colour, x, left === undefined ? AXIS_HEIGHT : 22, 1, this.height);
      if (left === undefined) continue;
      taken.push([left, left + width]);
      this.fill(colour, left, 20, width, 17);
      this.write("card", text, left + 6, 29);
    }
  }

  outline(colour, lane, bar, margin) {
    const x = Math.floor(Math.max(this.x(bar.from), -9));
    const width = bar.isEnqueue ? 2 : Math.round(Math.max(Math.min(this.x(bar.to), this.width + 9) - x, 2));
    this.pen.strokeStyle = this.colour(colour);
    this.pen.strokeRect(x - margin, this.barTop(lane, bar) - margin, width + 2 * margin, LEVEL_HEIGHT - 1 + 2 * margin);
  }

  // Outlines the selected call, and joins it to its work on a stream.
  drawSelection() {
    let launch;
    for (const lane of this.lanes) {
      const bar = lane.bars.find((each) => each.row === this.selected);
      if (!bar) continue;
      this.outline("ink", lane, bar, 1.5);
      if (bar.isOnGpu && launch) {
        this.pen.beginPath();
        this.pen.moveTo(...launch);
        this.pen.lineTo(this.x(bar.from), this.barTop(lane, bar) - 1);
        this.pen.stroke();
      }
      launch ??= [this.x(bar.from), this.barTop(lane, bar) + LEVEL_HEIGHT];
    }
  }

  stripAt(y) {
    return this.strips.find(({ top }) => y >= top && y < top + STRIP_HEIGHT);
  }

  barAt(x, y) {
    if (this.stripAt(y)) return this.stripAt(y).labelAt(x, y);
    const lane = this.lanes.find(({ top, height }) => y >= top && y < top + height);
    if (!lane || x < this.left) return undefined;
    const level = Math.min(Math.max(Math.floor((y - lane.top - LANE_PADDING) / LEVEL_HEIGHT), 0), lane.levels - 1);
    let best;
    let nearest = 5;
    for (const bar of lane.bars) {
      if (bar.level !== level) continue;
      const off = Math.max(this.x(bar.from) - x, x - this.x(bar.isEnqueue ? bar.from : bar.to), 0);
      const distance = bar.kind === "failed" && off < 3 ? off - 3 : off;
      if (distance < nearest) [best, nearest] = [bar, distance];
    }
    return best;
  }

  tipAt(x, y) {
    const plot = this.plots.find(({ top }) => y >= top && y < top + PLOT_HEIGHT);
    if (plot && x >= this.left) {
      const bytes = plot.bytes[countBelow(plot.time, this.scale.time(this.placeAt(x))) - 1] ?? 0;
      return `${bytesText(bytes)} held (${grouped(bytes)} bytes)`;
    }
    const bar = this.barAt(x, y);
    if (!bar) return this.stripAt(y)?.pair.headline ?? "";
    if (bar.isOnGpu) return `${bar.text}\n${durationText(bar.end - bar.start)} on the GPU`;
    if (bar.isEnqueue) return `${bar.text}\nenqueued here; when it ran was not recorded`;
    const { name, kernel, status, frames, own } = this.trace.shape[bar.row];
    return `${name} ${kernel}\n${status}, ${this.trace.tookText(bar.row)}\n${frames[own] ?? ""}`.trim();
  }

  listen(onPick) {
    const tip = byId("tip");
    const on = (type, listener) => this.canvas.addEventListener(type, listener, { passive: false });
    let drag;
    on("pointerdown", (event) => {
      drag = { x: event.offsetX, from: this.from, moved: false };
      this.canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", ({ offsetX: x, offsetY: y }) => {
      if (drag && (drag.moved ||= Math.abs(x - drag.x) > 3)) {
        this.show(drag.from + this.placeAt(drag.x) - this.placeAt(x), this.span);
      }
      tip.textContent = drag ? "" : this.tipAt(x, y);
      tip.hidden = tip.textContent === "";
      tip.style.left = `${Math.max(Math.min(x + 12, this.width - tip.offsetWidth), 0)}px`;
      tip.style.top = `${y + 16}px`;
    });
    on("pointerup", (event) => {
      const row = drag?.moved ? undefined : this.barAt(event.offsetX, event.offsetY)?.row;
      drag = undefined;
      if (row !== undefined) onPick(row);
    });
    on("pointercancel", () => (drag = undefined));
    on("pointerleave", () => (tip.hidden = true));
    on("dblclick", (event) => this.zoom(1 / 4, this.placeAt(event.offsetX)));
    // A plain scroll belongs to the page, or to the notebook around it.
    on("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(Math.exp(Math.min(Math.max(event.deltaY / 100, -0.5), 0.5)), this.placeAt(event.offsetX));
    });
    on("keydown", (event) => {
      const pan = (share) => this.show(this.from + share * this.span, this.span);
      runKey(event, {
        ArrowLeft: () => pan(-0.2),
        ArrowRight: () => pan(0.2),
        "+": () => this.zoom(1 / 2),
        "=": () => this.zoom(1 / 2),
        "-": () => this.zoom(2),
        0: () => this.showAll(),
      });
    });
  }
}
