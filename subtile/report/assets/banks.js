// One row for each group of lanes that the LDS serves together, and one column for each bank.

const BANK_PIXELS = 768, PHASE_PIXELS = 14;
const QUARTER_COLOURS = ["#bfdcff", "#a5e3d0", "#dccff7", "#e9e6b8"]; // for each 16 lanes; none is red

function drawBanks(maps) {
  const explanation = maps.length
    ? "The loop's main patterns. Rows are served in turn; columns are banks, and numbers lanes. Red is a conflict."
    : "The main loop has no LDS instruction.";
  return card("LDS banks", explanation, maps.map(drawBankMap));
}

function drawBankMap({ opcode, uses, conflicts, phases }) {
  const verdict = conflicts ? `${counted(conflicts, "cycle")} of conflicts each` : "no conflict";
  return html("figure", {},
    html("figcaption", {}, `${uses} × ${opcode}: `, html("span", { class: conflicts ? "bad" : "good" }, verdict)),
    picture(BANK_PIXELS, phases.length * PHASE_PIXELS, `banks of ${opcode}`, phases.map(drawPhase)));
}

function drawPhase(banks, row) {
  const width = BANK_PIXELS / banks.length, y = row * PHASE_PIXELS, shapes = [];
  for (let first = 0, end = 1; first < banks.length; first = end++) {
    const lanes = banks[first];
    while (end < banks.length && String(banks[end]) === String(lanes)) end++;
    const area = [first * width, y, (end - first) * width - 1, PHASE_PIXELS - 1];
    const colour = lanes.length > 1 ? "#f97066" : lanes.length ? QUARTER_COLOURS[lanes[0] >> 4] : "var(--rule)";
    const askers = lanes.length ? `lane ${lanes.join(", ")}` : "idle";
    shapes.push(box(...area, { fill: colour, rx: 2 }, `banks ${first}..${end - 1}: ${askers}`));
    shapes.push(centred(...area, lanes.length > 2 ? `${lanes.length}×` : lanes.join(" "), 9));
  }
  return shapes;
}
