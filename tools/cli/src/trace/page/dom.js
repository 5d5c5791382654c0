// Building elements, drawing and formatting. Strings only ever become text nodes.

const byName = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const shorten = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);
const grouped = (number) => number.toLocaleString("en");
const counted = (number, noun, plural = noun + "s") => `${grouped(number)} ${number === 1 ? noun : plural}`;

function scaled(value, base, units) {
  const power = clamp(Math.floor(Math.log2(Math.max(value, 1)) / Math.log2(base)), 0, units.length - 1);
  return `${Number((value / base ** power).toPrecision(4))} ${units[power]}`;
}

const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const timeText = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);

// The least of 1, 2, 5, 10, 20 and so on that is at least `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * ([1, 2, 5].find((digit) => digit * power >= least) ?? 10);
}

// Clears the canvas, and returns a pen that draws on it in CSS pixels.
function penFor(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${colour("mono")}`;
  pen.textBaseline = "middle";
  return pen;
}

