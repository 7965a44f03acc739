// D, with A on its left and B above it, as in a drawing of a matrix product.

const K_PIXELS = 80, D_ORIGIN = K_PIXELS + 10, D_PIXELS = 330, LEAST_PIXELS = 70;

function drawTile(tile) {
  const [m, n, k] = tile.shape, waves = tile.waves[0] * tile.waves[1];
  // A skinny tile is stretched, so that its short side can still be read.
  const [down, across] = [m, n].map((size) => Math.max(D_PIXELS / Math.max(m, n), LEAST_PIXELS / size));
  const deep = K_PIXELS / k;
  const placeA = (row, at, rows, length) => [at * deep, D_ORIGIN + row * down, length * deep, rows * down];
  const placeB = (row, at, rows, length) => [D_ORIGIN + row * across, at * deep, rows * across, length * deep];
  const notes = [`A: ${tile.a.tag}`, `B: ${tile.b.tag}`, `MMA ${tile.instruction.join("x")}`];
  return card(
    "Subtiles and waves",
    "Colour is the wave that loads a part of A (left) or B (top), or computes a part of D. Numbers are subtiles.",
    picture(D_ORIGIN + D_PIXELS + 1, D_ORIGIN + m * down + 1, "subtile-to-wave map",
      drawOperand(tile.a, "A", placeA, placeA(0, 0, m, k)),
      drawOperand(tile.b, "B", placeB, placeB(0, 0, n, k)),
      Array.from({ length: waves }, (_, wave) => drawResult(tile, wave, down, across)),
      notes.map((note, line) => label(0, 24 + 16 * line, note, { style: "font-size: 9.5px" }))));
}

function drawOperand({ loads, subtiles }, name, place, whole) {
  if (!loads.length) {
    const [x, y, width, height] = whole;
    return [box(...whole, { fill: "#d5d9e0" }), centred(x, y, width, height, "each wave loads its own", 10)];
  }
  return [
    loads.map(([row, at, rows, length, wave]) => box(...place(row, at, rows, length), { fill: pastel(wave) },
      `wave ${wave} loads ${name} ${row}..${row + rows - 1}, K ${at}..${at + length - 1}`)),
    subtiles.flatMap(([row, at, rows, length, number]) => {
      const area = place(row, at, rows, length);
      return [box(...area, { class: "outline" }), centred(...area, number, 10)];
    }),
  ].flat();
}

function drawResult({ shape, waves, instruction }, wave, down, across) {
  const rows = shape[0] / waves[0], columns = shape[1] / waves[1];
  const width = columns * across, height = rows * down;
  const x = D_ORIGIN + Math.floor(wave / waves[0]) * width, y = D_ORIGIN + (wave % waves[0]) * height;
  let lines = "";
  for (let row = instruction[0]; row < rows; row += instruction[0]) lines += `M${x} ${y + row * down}h${width}`;
  for (let at = instruction[1]; at < columns; at += instruction[1]) lines += `M${x + at * across} ${y}v${height}`;
  return [
    box(x, y, width, height, { fill: pastel(wave) }, `wave ${wave} computes ${rows}x${columns} of D`),
    svg("path", { d: lines, class: "grid" }),
    box(x, y, width, height, { class: "outline" }),
    centred(x, y, width, height, width > 50 ? `wave ${wave}` : wave, 13),
  ];
}

// Nothing, if the text would not fit.
function centred(x, y, width, height, text, size) {
  const fits = height >= size && width >= 0.6 * size * String(text).length;
  return fits ? label(x + width / 2, y + height / 2, text, { class: "inside", style: `font-size: ${size}px` }) : null;
}
