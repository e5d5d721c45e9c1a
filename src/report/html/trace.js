// Unpacks what page_data.cpp wrote. Times are nanoseconds from the start of the run, and a call is
// named by its row. Text from the trace reaches the page only as text nodes or on the canvas.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const grouped = (number) => number.toLocaleString("en-US");

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${value >= 1000 ? Math.round(value) : Number(value.toPrecision(3))} ${units[unit]}`;
}

const durationText = (ns) => scaled(ns, 1000, ["ns", "\u00b5s", "ms", "s"]);
const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

// How many of the sorted values are less than `value`.
function countBelow(sorted, value) {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Trace {
  constructor(data) {
    const tick = data.tickNs;
    const summed = (steps) => {
      let total = 0;
      return Float64Array.from(steps, (step) => (total += step * tick));
    };
    this.processes = data.processes.map((process) => ({
      ...process,
      end: process.end * tick,
      memory: { time: summed(process.memory.time), bytes: process.memory.bytes },
    }));
    this.threads = data.threads.map((thread) => ({ ...thread, lastNumber: 0 }));
    this.streams = data.streams;
    const shapes = data.shapes.map(([called, thread, stack, stream, depth, state, status, kernel, excuse]) => {
      const [own, ...frames] = data.stacks[stack];
      return {
        ...data.functions[called],
        thread: this.threads[thread],
        stream: this.streams[stream],
        frames: frames.map((frame) => data.frames[frame]),
        failed: state === "failed" || state === "open",
        isAlarming: (state === "failed" && !excuse) || state === "open",
        own, depth, state, status, kernel, excuse,
        lastValues: [],
      };
    });

    this.count = data.shape.length;
    this.shape = data.shape.map((shape) => shapes[shape]);
    this.start = summed(data.start);
    this.end = this.start.map((start, row) => start + data.duration[row] * tick);
    this.number = this.shape.map(({ thread }, row) => (thread.lastNumber += data.skipped[row] + 1));
    this.values = this.shape.map((shape, row) => {
      if (data.values[row] === "") return shape.lastValues;
      const values = shape.lastValues.slice();
      data.values[row].split("\t").forEach((value, index) => {
        if (value !== "") values[index] = value;
      });
      return (shape.lastValues = values);
    });
    this.notes = new Map(data.notes);
    this.marks = new Map(data.marks.map((mark) => [mark.row, mark]));
    this.culprit = data.marks.find((mark) => mark.role === "culprit")?.row;
    this.pairs = data.pairs;
    this.gaps = new Map(
      data.gaps.map(([row, count, from, to]) => [row, { count, from: from * tick, to: to * tick }]),
    );
    this.activities = data.activities.map((lane) => {
      const start = summed(lane.start);
      const end = start.map((time, index) => time + lane.duration[index] * tick);
      let lastRow = 0;
      const row = lane.row.map((step) => (lastRow += step));
      return { ...lane, start, end, row, what: lane.what.map((what) => data.works[what]) };
    });
  }

  // Pairs of name and value, with the result last.
  arguments(row) {
    return this.values[row].map((value, index) => [this.shape[row].parameters[index] ?? "result", value]);
  }

  // Addresses come last, since a row has room for only a few and they say least.
  argumentsText(row) {
    const telling = [];
    const addresses = [];
    for (const [name, value] of this.arguments(row)) {
      (/^(\{?&?0x|NULL$)/.test(value) ? addresses : telling).push(`${name}=${value}`);
    }
    return [...telling, ...addresses].join(" ");
  }

  // The name and the time of each kernel or copy that the GPU ran for a call.
  gpuWork(row) {
    return this.activities.flatMap((lane) => {
      const work = [];
      for (let index = -1; (index = lane.row.indexOf(row, index + 1)) >= 0 && work.length < 20; ) {
        work.push([lane.what[index][1], `${durationText(lane.end[index] - lane.start[index])} on ${lane.name}`]);
      }
      return work;
    });
  }

  // The last of the calls made inside this one, or else itself.
  lastInside(row) {
    const { thread, depth } = this.shape[row];
    let last = row;
    for (let next = row + 1; next < this.count && !this.gaps.has(next); next++) {
      if (this.shape[next].thread !== thread) continue;
      if (this.shape[next].depth <= depth) break;
      last = next;
    }
    return last;
  }

  // The call that a finding pairs with this one. For a call in no pair, that of the first.
  partner(row) {
    const pair = this.pairs.find(({ culprit, other }) => row === culprit || row === other) ?? this.pairs[0];
    return pair && (row === pair.other ? pair.culprit : pair.other);
  }

  tookText(row) {
    const { state } = this.shape[row];
    const took = this.end[row] - this.start[row];
    if (state === "unknown" && took === 0) return "";
    return state === "open" ? `>${durationText(took)}` : took === 0 ? "<100 ns" : durationText(took);
  }

  // Says which process, where there are several.
  inProcess(index, name) {
    return this.processes.length > 1 ? `${this.processes[index].name} \u00b7 ${name}` : name;
  }

  // The rows that hold every word of the query, in their function, status, arguments or stack.
  search(query, failuresOnly) {
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    const wordsLeft = new Map();
    const rows = [];
    this.searchable ??= new Map();
    for (let row = 0; row < this.count; row++) {
      const shape = this.shape[row];
      if (failuresOnly && !shape.failed) continue;
      if (!wordsLeft.has(shape)) {
        const text = [shape.name, shape.status, shape.kernel, ...shape.frames].join(" ").toLowerCase();
        wordsLeft.set(shape, words.filter((word) => !text.includes(word)));
      }
      if (wordsLeft.get(shape).every((word) => this.searchText(row).includes(word))) rows.push(row);
    }
    return rows;
  }

  searchText(row) {
    if (!this.searchable.has(this.values[row])) {
      this.searchable.set(this.values[row], this.argumentsText(row).toLowerCase());
    }
    return this.searchable.get(this.values[row]);
  }
}
