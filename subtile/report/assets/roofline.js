// Each kernel's modelled speed against the work for each byte, under what memory and multipliers allow.

const KERNEL_COLOURS = ["#4c86e0", "#e8833a"];
const PLOT = { left: 46, top: 10, width: 560, height: 210 };
const rounded = (number) => grouped(Number(number.toPrecision(3)));

function drawRoofline(kernels) {
  const roofs = kernels.map(({ study }) => study.roofline), points = roofs.flatMap((roof) => roof.points);
  const ridges = roofs.map((roof) => roof.tflops / roof.tbPerS);
  const across = logAxis([...points.map((point) => point.intensity), ...ridges], PLOT.left, PLOT.width);
  const up = logAxis([...points, ...roofs].map((each) => each.tflops), PLOT.top + PLOT.height, -PLOT.height);
  const path = (corners, attributes) =>
    svg("polyline", { points: corners.map(([x, y]) => `${across(x)},${up(y)}`).join(" "), fill: "none", ...attributes });
  const grid = [
    ...across.ticks.flatMap((x) => [
      path([[x, up.least], [x, up.most]], { class: "tick" }),
      label(across(x), up(up.least) + 10, grouped(x), { "text-anchor": "middle" })]),
    ...up.ticks.flatMap((y) => [
      path([[across.least, y], [across.most, y]], { class: "tick" }),
      label(PLOT.left - 5, up(y), grouped(y), { "text-anchor": "end" })]),
    label(PLOT.left + 6, PLOT.top + 10, "TFLOP/s"),
    label(PLOT.left + PLOT.width - 6, up(up.least) - 10, "FLOP for each byte", { "text-anchor": "end" }),
  ];
  const curves = roofs.flatMap((roof, index) => {
    const colour = KERNEL_COLOURS[index], start = Math.max(across.least, up.least / roof.tbPerS);
    const corners = [[start, start * roof.tbPerS], [ridges[index], roof.tflops], [across.most, roof.tflops]];
    return [
      path(corners, { stroke: colour, "stroke-dasharray": "5 4" }),
      path(roof.points.map((point) => [point.intensity, point.tflops]), { stroke: colour, "stroke-width": 2 }),
      ...roof.points.map((point) => svg("circle",
        { cx: across(point.intensity), cy: up(point.tflops), r: point.size === roof.own.size ? 6 : 3, fill: colour },
        svg("title", {}, `${point.size}: ${point.summary}`))),
    ];
  });
  const limits = roofs.map(({ tbPerS, tflops }, index) =>
    [`${roofs.length > 1 ? kernels[index].name : "roof"}: ${tbPerS} TB/s, ${rounded(tflops)} TFLOP/s`, KERNEL_COLOURS[index]]);
  return card(
    "Roofline",
    "The speed model, for 1 to 8,192 tokens. Under the slope a kernel is judged by bytes, and under the flat " +
      "by multiplies. The large dot is the size that its tile is for.",
    picture(PLOT.left + PLOT.width + 20, PLOT.top + PLOT.height + 18, "roofline", grid, curves),
    legend(limits));
}

// From a value to its pixel, over whole powers of ten.
function logAxis(values, origin, length) {
  const low = Math.floor(Math.log10(Math.min(...values))), high = Math.floor(Math.log10(Math.max(...values))) + 1;
  const ticks = Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step));
  const place = (value) => origin + length * (Math.log10(value) - low) / (high - low);
  return Object.assign(place, { ticks, least: ticks[0], most: ticks.at(-1) });
}
