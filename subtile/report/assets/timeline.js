// Where the cycles go: by phase, and instruction by instruction through one pass of the loop.

const COLOURS = {
  MFMA: "#4c86e0", LDS: "#2fae8f", memory: "#f0a030", vector: "#a578dd", scalar: "#98a2b3", held: "#ee5f54",
};
const TRACKS = ["MFMA", "LDS", "memory", "vector", "scalar"];
const PART_COLOURS = {
  MFMA: COLOURS.MFMA, "other instructions": "#98a2b3", s_nop: "#c9ced8", branches: "#667085",
  "memory wait": "#f0a030", "memory queue": "#f7cf8f", "LDS wait": "#2fae8f", "LDS queue": "#9fdccb",
  "scalar load wait": "#a578dd", barrier: "#ee5f54", "no wave": "#d9c6f2",
};
const TRACK_PIXELS = 11, MARGIN = 56, MOST_STRIP_CYCLES = 1100;

function drawPhases({ phases, k, workgroups }) {
  const longest = Math.max(...Object.values(phases).map((phase) => phase.cycles)), seen = new Set();
  const bars = Object.entries(phases).map(([name, { cycles, parts }], row) => {
    let x = 64;
    const segments = Object.entries(parts).filter(([, share]) => share).map(([part, share]) => {
      const width = share * 640 / longest;
      seen.add(part);
      x += width;
      return box(x - width, 20 * row, width, 15, { fill: PART_COLOURS[part] }, `${part}: ${counted(share, "cycle")}`);
    });
    return [label(0, 20 * row + 8, name), ...segments, label(x + 6, 20 * row + 8, grouped(cycles))];
  });
  return card(
    "Cycles by phase",
    `What the matrix units did or waited for, with ${counted(workgroups, "workgroup")} on a compute unit at K = ${k}.`,
    picture(768, 62, "cycles by phase", bars),
    legend(Object.entries(PART_COLOURS).filter(([part]) => seen.has(part))));
}

function drawTimeline({ events, cycles }, pixels) {
  const used = new Set(events.map(([kind]) => trackOf(kind)));
  const tracks = TRACKS.filter((track) => used.has(track));
  const strips = Math.ceil(cycles / MOST_STRIP_CYCLES), stripCycles = 16 * Math.ceil(cycles / strips / 16);
  const scale = pixels / stripCycles, stripHeight = tracks.length * TRACK_PIXELS + 12, shapes = [];
  const top = (strip, track) => strip * stripHeight + tracks.indexOf(track) * TRACK_PIXELS;

  function span(start, length, track, colour, tip) {
    for (let at = start, end = Math.min(start + length, strips * stripCycles); at < end;) {
      const strip = Math.floor(at / stripCycles), stop = Math.min(end, (strip + 1) * stripCycles);
      const x = MARGIN + (at - strip * stripCycles) * scale;
      shapes.push(box(x, top(strip, track), (stop - at) * scale - 0.8, TRACK_PIXELS - 2, { fill: colour }, tip));
      at = stop;
    }
  }

  for (let strip = 0; strip < strips; strip++) {
    for (const track of tracks) {
      shapes.push(label(0, top(strip, track) + 4.5, track, { style: "font-size: 10px" }));
      shapes.push(box(MARGIN, top(strip, track), pixels, TRACK_PIXELS - 2, { fill: "var(--page)" }));
    }
  }
  for (const [kind, issued, length, held, cause, text] of events) {
    const track = trackOf(kind);
    span(issued - held, held, track, COLOURS.held, `${text}\nheld for ${counted(held, "cycle")}: ${cause}`);
    span(issued, length, track, COLOURS[track], `${text}\ncycle ${issued}`);
  }
  return card(
    "Main loop",
    `One wave's pass: ${counted(events.length, "instruction")} in ${counted(cycles, "cycle")}, ` +
      `${grouped(stripCycles)} to a strip. Red is a wait. Point at an instruction to read it.`,
    picture(MARGIN + pixels, strips * stripHeight - 12, "loop timeline", shapes));
}

const trackOf = (kind) => (TRACKS.includes(kind) ? kind : "scalar");
