// Text only ever enters the page as a text node, through these.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(2)) if (child != null) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const picture = (width, height, label, ...children) =>
  svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label }, ...children);

const box = (x, y, width, height, attributes, tip) =>
  svg("rect", { x, y, width, height, ...attributes }, tip && svg("title", {}, tip));

const label = (x, y, text, attributes = {}) => svg("text", { x, y, ...attributes }, text);

const card = (title, explanation, ...children) =>
  html("section", { class: "card" }, html("h3", {}, title), html("p", {}, explanation), ...children);

const legend = (entries) =>
  html("div", { class: "legend" }, entries.map(([name, colour]) =>
    html("span", {}, html("i", { style: `background: ${colour}` }), name)));

const grouped = (number) => number.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const counted = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;

// Light enough for dark text, and far apart in hue for any count.
const pastel = (index) => `oklch(0.83 0.09 ${(250 + index * 137.5) % 360})`;
