// One criterion's samples on its scale: the baseline's above, this run's below, and the threshold across both.

const MAX_PIPS = 12;
const MAX_FANNED = 5;
const PIPS = { "+": ["passed", "✓"], "-": ["failed", "✕"], "?": ["error", "?"] };

function position(value, [low, high]) {
  return `${(100 * (value - low)) / (high - low)}%`;
}

/** Equal scores are fanned out downwards, never sideways, so that each dot stands at its true value. */
function dots(values, y, scale, classOf) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].map(([value, count]) => {
    const drawn = Math.min(count, MAX_FANNED);
    const gap = Math.min(5.5, 12 / (drawn - 1));
    const dot = (_, at) => svg("circle", { class: classOf(value), cx: position(value, scale), cy: y + gap * (at - (drawn - 1) / 2), r: drawn > 1 ? 3.25 : 4.25 });
    return svg("g", {}, svg("title", {}, count > 1 ? `${value}, ${count} times` : value), Array.from({ length: drawn }, dot));
  });
}

function meanMark(values, y, scale) {
  if (new Set(values).size < 2) return null;
  const x = position(values.reduce((sum, value) => sum + value) / values.length, scale);
  const [from, to] = [Math.min, Math.max].map((end) => position(end(...values), scale));
  return [
    svg("line", { class: "shift", x1: from, x2: to, y1: y, y2: y }),
    svg("line", { class: "mean", x1: x, x2: x, y1: y - 7, y2: y + 7 }),
  ];
}

function scorePlot(series, scale) {
  const { now, old, threshold } = series;
  const [oldY, nowY] = old.length ? [10, 29] : [null, 20];
  const limit = present(threshold) && position(threshold, scale);
  const label = [
    `${series.name}: ${now.join(", ") || "no scores"}`,
    old.length > 0 && `baseline ${old.join(", ")}`,
    limit && `threshold ${threshold}`,
  ];
  return svg(
    "svg",
    { width: "100%", height: 40, role: "img", "aria-label": label.filter(present).join("; ") },
    limit && svg("rect", { class: now.some((value) => value < threshold) ? "under reached" : "under", y: 2, width: limit, height: 36, rx: 3 }),
    [oldY, nowY].filter(present).map((y) => svg("line", { class: "track", x2: "100%", y1: y, y2: y })),
    limit && svg("line", { class: "threshold", x1: limit, x2: limit, y1: 2, y2: 38 }),
    meanMark(old, oldY, scale),
    meanMark(now, nowY, scale),
    dots(old, oldY, scale, () => "old"),
    dots(now, nowY, scale, (value) => (limit && value < threshold ? "now low" : "now")),
  );
}

function axis([low, high]) {
  const steps = Number.isInteger(high - low) && high - low <= 10 && high - low > 1 ? high - low : 5;
  const ticks = Array.from({ length: steps + 1 }, (_, step) => +(low + ((high - low) * step) / steps).toPrecision(6));
  return svg(
    "svg",
    { width: "100%", height: 16, "aria-hidden": "true" },
    ticks.map((tick) => svg("text", { x: position(tick, [low, high]), y: 11, "text-anchor": "middle" }, tick)),
  );
}

/** A square for each sample: its checks passed, failed, or could not run. */
function checksPlot({ now, old }) {
  const passes = (marks) => `${marks.filter((mark) => mark === "+").length} of ${marks.length}`;
  const lane = (marks, className) => {
    const shown = marks.length > MAX_PIPS ? marks.toSorted((a, b) => (a === "+") - (b === "+")).slice(0, MAX_PIPS) : marks;
    return html(
      "span",
      { class: className },
      shown.map((mark) => html("i", { "data-tone": PIPS[mark][0] }, PIPS[mark][1])),
      marks.length > MAX_PIPS && html("span", { class: "muted" }, `+${marks.length - MAX_PIPS}`),
    );
  };
  const label = `checks pass in ${passes(now)} samples${old.length ? `; baseline ${passes(old)}` : ""}`;
  return html("span", { class: "pips", role: "img", "aria-label": label }, old.length > 0 && lane(old, "before"), lane(now));
}

/** The plot, the means and their difference, as three cells of a row. */
function seriesCells(series, scale, caption) {
  return [
    html("span", { class: "plot-cell" }, series.isChecks ? checksPlot(series) : scorePlot(series, scale)),
    html(
      "span",
      { class: "means number" },
      series.before && html("span", { class: "muted" }, `${series.before} → `),
      html("b", {}, series.mean),
      caption && html("small", {}, caption),
    ),
    html("span", { class: "delta number toned", "data-tone": series.tone }, series.change),
  ];
}
