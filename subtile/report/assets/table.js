// The table holds every kernel but shows a page of them at a time. The address's fragment names the chosen one.

const COLUMNS = [
  { title: "Kernel" },
  { title: "Target" },
  { title: "Libraries" },
  { title: "VGPRs", format: grouped },
  { title: "AGPRs", format: grouped },
  { title: "LDS bytes", format: grouped },
  { title: "Occupancy", format: grouped, tip: "workgroups that fit one compute unit" },
  { title: "Code bytes", format: grouped },
  { title: "Verification", style: (value) => ({ passed: "good", failed: "bad" })[value] },
  { title: "Utilisation", format: percent, tip: "modelled share of the main loop in which MFMAs run" },
  { title: "Other/MFMA", format: (value) => value.toFixed(2), tip: "instructions in the main loop" },
  { title: "Conflicts", format: grouped, style: (value) => value && "bad", tip: "LDS cycles lost in a loop pass" },
];
const NAME = 0, TARGET = 1, VERIFICATION = 8, UTILISATION = 9, STUDY = COLUMNS.length, PAGE = 250;

const byId = (id) => document.getElementById(id);
const kernels = JSON.parse(byId("data").textContent);
const view = { column: NAME, direction: 1, shown: PAGE, chosen: null };
const anchor = (kernel) => `#${kernel[TARGET]}/${kernel[NAME]}`;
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
    return html("td", { class: classes }, column === NAME ? html("a", { href: anchor(kernel) }, text) : text);
  });
  const row = html("tr", kernel === view.chosen ? { class: "chosen" } : {}, cells);
  row.onclick = () => { location.hash = anchor(kernel); };
  return row;
}

async function choose() {
  const busiest = (best, kernel) => (kernel[UTILISATION] > best[UTILISATION] ? kernel : best);
  const kernel = kernels.find((one) => anchor(one) === location.hash) ?? kernels.reduce(busiest, kernels[0]);
  if (!kernel) return;
  view.chosen = kernel;
  drawRows();
  document.querySelector("tr.chosen")?.scrollIntoView({ block: "nearest" });
  const parts = await drawDetail(kernel[NAME], kernel[TARGET], kernel[STUDY]);
  if (kernel === view.chosen) byId("detail").replaceChildren(...parts);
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
  }));
  byId("filter").oninput = () => { view.shown = PAGE; drawRows(); };
  byId("more").onclick = () => { view.shown += PAGE; drawRows(); };
  window.onhashchange = choose;
  sort();
  choose();
}

start();
