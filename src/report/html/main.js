// Ties the parts together. Nothing here uses storage or the page's address, so it also works in a
// sandboxed frame, such as a notebook's.

const isPressed = (button) => button.getAttribute("aria-pressed") === "true";

function onToggle(button, listener) {
  button.addEventListener("click", () => {
    button.setAttribute("aria-pressed", !isPressed(button));
    listener(isPressed(button));
  });
}

function setUpTheme(onChange) {
  const { classList } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => classList.contains("dark") || (system.matches && !classList.contains("light"));
  const changed = () => {
    byId("theme").textContent = isDark() ? "Light" : "Dark";
    onChange();
  };
  byId("theme").addEventListener("click", () => {
    classList.toggle("light", !classList.toggle("dark", !isDark()));
    changed();
  });
  system.addEventListener("change", changed);
  changed();
}

function setUpCalls(trace) {
  const timeline = new Timeline(trace, (row) => table.select(row));
  const table = new CallTable(trace, (row) => timeline.select(row), (row) => timeline.zoomTo(row));
  const goTo = (move) => {
    move();
    byId("calls").focus();
  };
  const blamed = trace.culprit ?? trace.marks.keys().next().value;
  table.select(blamed ?? 0);

  onToggle(byId("even"), (isEven) => timeline.setEven(isEven));
  byId("zoom-in").addEventListener("click", () => timeline.zoom(1 / 2));
  byId("zoom-out").addEventListener("click", () => timeline.zoom(2));
  byId("zoom-all").addEventListener("click", () => timeline.showAll());
  onToggle(byId("failures"), () => table.filter());
  byId("search").addEventListener("input", () => table.filter());
  const offer = (kind, finding, action) => {
    const button = document.querySelector(`[data-${kind}="${finding}"]`);
    if (button) Object.assign(button, { hidden: false, onclick: action });
  };
  const goToRow = (row) => () => goTo(() => table.select(row));
  for (const { row, role, finding } of trace.marks.values()) {
    if (role === "culprit" || role === "cause") offer("finding", finding, goToRow(row));
  }
  for (const strip of timeline.strips) {
    const { finding, culprit, other } = strip.pair;
    offer("finding", finding, goToRow(culprit));
    offer("other", finding, goToRow(other));
    offer("pair", finding, () => {
      table.select(culprit);
      timeline.zoomBetween(...strip.times());
      byId("timeline").focus();
    });
  }
  byId("pair-key").hidden = trace.pairs.length === 0;
  document.addEventListener("keydown", (event) => {
    const toTable = () => byId("calls").focus();
    if (event.target === byId("search")) return runKey(event, { Enter: toTable, ArrowDown: toTable });
    runKey(event, {
      "/": () => byId("search").focus(),
      n: () => goTo(() => table.moveToFailure(1)),
      p: () => goTo(() => table.moveToFailure(-1)),
      c: () => goTo(() => table.select(blamed ?? table.selected)),
      o: () => goTo(() => table.select(trace.partner(table.selected) ?? table.selected)),
    });
  });
  return timeline;
}

document.documentElement.classList.add("running");
const shownTimeline = byId("calls") && setUpCalls(new Trace(JSON.parse(byId("data").textContent)));
setUpTheme(() => shownTimeline?.drawSoon());
