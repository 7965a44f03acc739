// The table holds every kernel but shows a page of them at a time. The address's fragment names the chosen ones.

const COLUMNS = [
  { title: "Kernel" },
  { title: "Target" },
  { title: "Libraries" },
  { title: "VGPRs", format: grouped },
  { title: "AGPRs", format: grouped },
  { title: "LDS", format: grouped, tip: "bytes" },
  { title: "Occupancy", format: grouped, tip: "workgroups that fit one compute unit" },
  { title: "Code", format: grouped, tip: "bytes" },
  { title: "Verdict", style: (value) => ({ passed: "good", failed: "bad" })[value] },
  { title: "MFMA", format: percent, tip: "modelled share of the main loop in which MFMAs run" },
  { title: "Others", format: (value) => value.toFixed(2), tip: "other instructions for each MFMA in the main loop" },
  { title: "Conflicts", format: grouped, style: (value) => value && "bad", tip: "LDS cycles lost in a loop pass" },
  { title: "Of roof", format: percent, tip: "modelled share of what the GPU allows, at the size that the tile is for" },
  { title: "Roof", tip: "what limits a problem of that size" },
];
const NAME = 0, TARGET = 1, VERIFICATION = 8, UTILISATION = 9, STUDY = COLUMNS.length, PAGE = 250;

const byId = (id) => document.getElementById(id);
const kernels = JSON.parse(byId("data").textContent);
const view = { column: NAME, direction: 1, shown: PAGE, chosen: [] };
const anchor = (kernel) => `${kernel[TARGET]}/${kernel[NAME]}`;
const link = (...chosen) => `#${chosen.map(anchor).join(",")}`;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function sortBy(column) {
  view.direction = column === view.column ? -view.direction : COLUMNS[column].format ? -1 : 1;
  view.column = column;
  sort();
}

function sort() {
  const { column, direction } = view, compare = COLUMNS[column].format ? (a, b) => a - b : byName;
  // Kernels without the figure go last, whichever the direction.
  kernels.sort(({ [column]: a }, { [column]: b }) =>
    a === null || b === null ? (a === null) - (b === null) : direction * compare(a, b));
  [...byId("headings").children].forEach((heading, index) => {
    heading.ariaSort = index === column ? (direction > 0 ? "ascending" : "descending") : null;
  });
  drawRows();
}

function drawRows() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matching = kernels.filter((kernel) => {
    const text = words.length && [...kernel.slice(0, 3), kernel[VERIFICATION]].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
  byId("rows").replaceChildren(...matching.slice(0, view.shown).map(drawRow));
  byId("more").hidden = matching.length <= view.shown;
  byId("more").textContent = `Show more of ${grouped(matching.length)}`;
}

function drawRow(kernel) {
  const cells = COLUMNS.map(({ format, style }, column) => {
    const value = kernel[column], text = value === null ? "" : format ? format(value) : value;
    const classes = [format && "number", style?.(value)].filter(Boolean).join(" ");
    return html("td", { class: classes }, column === NAME ? html("a", { href: link(kernel), title: text }, text) : text);
  });
  const beside = kernel !== view.chosen[0] && html("a", { href: link(view.chosen[0] ?? kernel, kernel) }, "compare");
  const row = html("tr", view.chosen.includes(kernel) ? { class: "chosen" } : {},
    cells, html("td", { class: "compare" }, beside || ""));
  row.onclick = ({ target }) => { if (!target.closest("a")) location.hash = link(kernel); };
  return row;
}

async function choose() {
  const busiest = (best, kernel) => (kernel[UTILISATION] > best[UTILISATION] ? kernel : best);
  if (!kernels.length) return;
  const named = location.hash.slice(1).split(",", 2).flatMap((name) => kernels.filter((one) => anchor(one) === name));
  const chosen = view.chosen = named.length ? named : [kernels.reduce(busiest)];
  drawRows();
  [...document.querySelectorAll("tr.chosen")].at(-1)?.scrollIntoView({ block: "nearest" });
  const parts = await drawDetail(chosen.map((one) => ({ name: one[NAME], target: one[TARGET], packed: one[STUDY] })));
  if (chosen === view.chosen) byId("detail").replaceChildren(...parts);
}

function start() {
  const tally = (test) => grouped(kernels.filter(test).length);
  byId("totals").textContent = [
    counted(kernels.length, "kernel"),
    `${tally((kernel) => kernel[VERIFICATION] === "passed")} verified`,
    `${tally((kernel) => kernel[STUDY])} modelled`,
  ].join(" · ");
  byId("headings").append(...COLUMNS.map(({ title, format, tip }, column) => {
    const button = html("button", tip ? { title: tip } : {}, title);
    button.onclick = () => sortBy(column);
    return html("th", format ? { class: "number" } : {}, button);
  }), html("th"));
  byId("filter").oninput = () => { view.shown = PAGE; drawRows(); };
  byId("more").onclick = () => { view.shown += PAGE; drawRows(); };
  window.onhashchange = choose;
  sort();
  choose();
}

start();
