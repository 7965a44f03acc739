// The lines that ran, each with the cycles for which it held a wave.

const MOST_COSTLY = 3;

function drawListing(lines) {
  const longest = Math.max(1, lines.reduce((most, [, , , held = 0]) => Math.max(most, held), 0));
  const rows = lines.map(([text, origin, runs, held, cause, conflicts]) => {
    const bar = `background: ${PART_COLOURS[cause]}; width: ${Math.max(2, 36 * held / longest)}px`;
    const notes = [held && cause, conflicts && `${grouped(conflicts)} in conflicts`].filter(Boolean).join(", ");
    return html("tr", runs ? {} : { class: "remark" },
      html("td", { class: "number" }, runs ? grouped(runs) : ""),
      html("td", { class: "number" }, held ? grouped(held) : ""),
      html("td", conflicts ? { class: "bad" } : {}, held ? html("i", { style: bar }) : null, notes),
      html("td", { class: "code", title: `${text.trim()}\n${origin ?? ""}` }, text),
      html("td", { class: "origin", title: origin ?? "" }, (origin ?? "").replace("subtile/templates/", "")));
  });
  const titles = ["Runs", "Held", "By", "Instruction", "From"];
  const heading = html("tr", {}, titles.map((title, column) => html("th", column < 2 ? { class: "number" } : {}, title)));
  const pane = html("div", { class: "listing" },
    html("table", { "aria-label": "listing" }, html("thead", {}, heading), html("tbody", {}, rows)));
  const costly = [...lines.keys()].filter((row) => lines[row][3]).sort((a, b) => lines[b][3] - lines[a][3]);
  const show = (row) => { pane.scrollTop = rows[row].offsetTop - pane.clientHeight / 2; };
  const links = costly.slice(0, MOST_COSTLY).map((row) => {
    const button = html("button", {}, `${grouped(lines[row][3])}: ${lines[row][4]}`);
    button.onclick = () => show(row);
    return button;
  });
  const first = costly.find((row) => lines[row][2] > 1) ?? costly[0]; // in the loop
  if (costly.length) new ResizeObserver((_, once) => { once.disconnect(); show(first); }).observe(pane);
  return card(
    "Listing",
    ["One wave's mean, in cycles. Waiting for a busy multiplier is no stall. Longest: ", links].flat(), pane);
}
