// A strip under the timeline's lanes for a finding that is about two calls, as a race is. Each call
// has a label there with a line to its bars, so the two stand apart even when they share a pixel.

const STRIP_HEIGHT = 52;
const LABEL_HEIGHT = 17;
const SHORTEST_LINK = 120;

class PairStrip {
  constructor(timeline, pair, top) {
    const { trace, lanes } = timeline;
    Object.assign(this, { timeline, pair, top });
    this.ends = [Math.min(pair.culprit, pair.other), Math.max(pair.culprit, pair.other)].map((row) => {
      const { name, kernel, thread } = trace.shape[row];
      // A library's kernels belong to the calls that it makes inside.
      const last = trace.lastInside(row);
      const isIts = (bar) =>
        bar.row === row || (bar.isOnGpu && bar.row > row && bar.row <= last && trace.shape[bar.row].thread === thread);
      const bars = lanes.flatMap((lane) => lane.bars.filter(isIts).map((bar) => ({ lane, bar })));
      return { row, bars, text: `${name} ${kernel}`.trim() };
    });
  }

  has(row) {
    return this.ends.some((end) => end.row === row);
  }

  // From the first call to the end of all their work.
  times() {
    const bars = this.ends.flatMap((end) => end.bars.map(({ bar }) => bar));
    return [Math.min(...bars.map((bar) => bar.start)), Math.max(...bars.map((bar) => bar.end))];
  }

  // As near to their lowest bars as they can be, while in view and apart.
  placeLabels() {
    const { timeline } = this;
    const { left, width, pen } = timeline;
    const link = Math.min(SHORTEST_LINK, (width - left) / 5);
    for (const end of this.ends) {
      end.x = timeline.x(end.bars.find(({ lane }) => lane === end.bars.at(-1).lane).bar.from);
      end.width = Math.min(pen.measureText(end.text).width + 12, (width - left - link) / 2);
    }
    const [first, second] = this.ends;
    const middle = (first.x + second.x) / 2;
    const within = (x, low, high) => Math.max(Math.min(x, high), low);
    const latest = Math.min(middle - link / 2, width - second.width - link) - first.width;
    first.left = within(first.x - first.width / 2, left, latest);
    second.left = within(second.x - second.width / 2, first.left + first.width + link, width - second.width);
    this.labelTop = this.top + 13;
  }

  drawLines() {
    const { timeline } = this;
    const { pen } = timeline;
    this.placeLabels();
    for (const { bars, left, width } of this.ends) {
      for (const { lane, bar } of bars) timeline.outline("failed", lane, bar, 2.5);
      // Down through its first bar in each lane. Far out of view, only the direction matters.
      const points = bars
        .filter(({ lane }, index) => lane !== bars[index - 1]?.lane)
        .map(({ lane, bar }) => [Math.min(Math.max(timeline.x(bar.from), -1e5), 1e5), timeline.barTop(lane, bar)]);
      pen.beginPath();
      points.forEach(([x, y], index) => {
        if (index > 0) pen.lineTo(x, y - 2);
        pen.moveTo(x, y + LEVEL_HEIGHT + 1);
      });
      const [x] = points.at(-1);
      pen.lineTo(x, this.top);
      pen.lineTo(Math.min(Math.max(x, left + 6), left + width - 6), this.labelTop);
      pen.stroke();
    }
  }

  drawWords() {
    const { timeline, labelTop } = this;
    const { pen, trace } = timeline;
    const [first, second] = this.ends;
    const middle = labelTop + 9;
    const [from, to] = [first.left + first.width, second.left];
    // Centred on the link, over whatever lines pass there.
    const caption = (colour, text, y) => {
      const room = timeline.width - timeline.left - 8;
      const width = Math.min(pen.measureText(text).width, room);
      const x = Math.max(Math.min((from + to - width) / 2, timeline.width - width - 4), timeline.left + 4);
      timeline.fill("card", x - 4, y - 7, width + 8, 14);
      timeline.write(colour, text, x, y, room);
    };
    timeline.fill("failed", from, middle - 1, to - from, 2);
    const apart = `${durationText(trace.start[second.row] - trace.start[first.row])} later`;
    if (pen.measureText(apart).width + 16 < to - from) caption("dim", apart, middle);
    for (const { row, left, width, text } of this.ends) {
      timeline.fill(row === timeline.selected ? "ink" : "failed", left, labelTop, width, LABEL_HEIGHT);
      timeline.write("card", text, left + 6, middle, width - 11);
    }
    caption("failed", this.pair.headline, middle + 19);
  }

  labelAt(x, y) {
    if (y < this.labelTop || y >= this.labelTop + LABEL_HEIGHT) return undefined;
    return this.ends.find(({ left, width }) => x >= left && x < left + width);
  }
}
