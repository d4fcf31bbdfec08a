// The list of cases: filter, search, order, and links to one case. Only a page of rows is in the document at a time.

const FIRST_PAGE = 40;
const NEXT_PAGE = 200;
const { rows, statusNames } = JSON.parse(byId("rows").textContent);
const ORDERS = {
  worst: () => 0,
  drop: (a, b) => (a.moved ?? 0) - (b.moved ?? 0),
  gain: (a, b) => (b.moved ?? 0) - (a.moved ?? 0),
  slow: (a, b) => (b.seconds ?? 0) - (a.seconds ?? 0),
  id: (a, b) => collator.compare(a.id, b.id),
};
const collator = new Intl.Collator("en", { numeric: true });
const chips = [...document.querySelectorAll(".chips button")];
let group = "";
let matching = rows;

const folded = (text) => text.normalize("NFKC").toLowerCase();

function searchable(row) {
  const texts = textsOf(row);
  const samples = [...(texts?.now?.samples ?? []), ...(texts?.old?.samples ?? [])];
  const said = samples.map((sample) => [
    sample.reason,
    sample.error,
    sample.failures?.map(Object.values),
    sample.turns?.map((turn) => [turn.question, turn.answer, turn.tools?.map(Object.values)]),
  ]);
  const parts = [row.id, row.description, row.tags, row.place, row.rubric, row.findings?.map(([, text]) => text), said];
  return folded([...new Set(parts.flat(Infinity))].join("\n"));
}

function showMore(count) {
  const list = byId("case-rows");
  const added = matching.slice(list.children.length, list.children.length + count).map((row) => caseView(row, statusNames));
  list.append(...added);
  const [shown, total] = [list.children.length, matching.length];
  byId("count").textContent = `Showing ${shown.toLocaleString("en")} of ${total.toLocaleString("en")}`;
  byId("more").hidden = shown === total;
  byId("empty").hidden = total > 0;
  return added;
}

function refresh() {
  const words = folded(byId("search").value).split(/\s+/).filter(Boolean);
  const tag = byId("tag")?.value;
  matching = rows
    .filter((row) => !group || row.status === group || row.flags?.includes(group))
    .filter((row) => !tag || row.tags?.includes(tag))
    .filter((row) => words.every((word) => (row.searchable ??= searchable(row)).includes(word)))
    .sort(ORDERS[byId("order").value]);
  for (const chip of chips) chip.setAttribute("aria-pressed", chip.value === group);
  byId("case-rows").replaceChildren();
  showMore(FIRST_PAGE);
}

function clearFilters() {
  group = byId("search").value = "";
  if (byId("tag")) byId("tag").value = "";
  refresh();
}

/** Opens the case that the address names, as in report.html#case=gift-ideas-5. */
function revealLinkedCase() {
  const id = new URLSearchParams(location.hash.slice(1)).get("case");
  const row = rows.find((candidate) => candidate.id === id);
  if (!row) return false;
  if (!matching.includes(row)) clearFilters();
  const list = byId("case-rows");
  if (matching.indexOf(row) >= list.children.length) {
    byId("search").value = id;
    matching = [row];
    list.replaceChildren();
    showMore(1);
  }
  const element = list.children[matching.indexOf(row)];
  element.open = true;
  element.firstChild.focus({ preventScroll: true });
  element.scrollIntoView();
  return true;
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input[type=search], select")) return;
  const step = { j: 1, k: -1 }[event.key];
  if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  } else if (step) {
    const cases = [...byId("case-rows").children];
    const next = cases.indexOf(event.target.closest(".case")) + step;
    (cases[next] ?? (next > 0 ? showMore(NEXT_PAGE)[0] : null))?.firstChild.focus();
  }
}

for (const chip of chips) {
  chip.addEventListener("click", () => {
    group = chip.value === group ? "" : chip.value;
    refresh();
  });
}
for (const id of ["search", "tag", "order"]) byId(id)?.addEventListener("input", refresh);
for (const link of document.querySelectorAll("a[href^='#case=']")) {
  // A second click changes no address, so it raises no hashchange.
  link.addEventListener("click", () => link.hash === location.hash && revealLinkedCase());
}
byId("more").addEventListener("click", () => showMore(NEXT_PAGE)[0].firstChild.focus());
byId("clear").addEventListener("click", clearFilters);
addEventListener("hashchange", revealLinkedCase);
addEventListener("keydown", onKey);

byId("browser").hidden = false;
refresh();
if (!revealLinkedCase() && ["failed", "regressed", "error", "suspect"].includes(matching[0]?.status)) {
  byId("case-rows").firstChild.open = true;
}
