// Small SVG charts. A point is [time, id, status, values].
const WIDTH = Math.min(860, window.innerWidth - 60); // On a phone, shrinking would shrink the text.
const WIDE = { width: WIDTH, height: 170, left: 42, right: WIDTH - 10, top: 8, bottom: 148 };
const CARD = { width: 400, height: 200, left: 42, right: 392, top: 8, bottom: 180 };
const FAULTS_SHOWN = 4;
const CARDS = { surface: "Surface card", downhole: "pump card (dashed)" };

export const when = (time) => `${new Date(time).toISOString().slice(0, 16).replace("T", " ")} UTC`;

const short = (value) => `${+value.toPrecision(3)}`;

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const chart = (box, label, ...children) =>
  svg("svg", { viewBox: `0 0 ${box.width} ${box.height}`, role: "img", "aria-label": label }, ...children);
const extent = (values) => [Math.min(...values), Math.max(...values)];
const scale = ([low, high], from, to) => (value) =>
  from + (high > low ? (value - low) / (high - low) : 0.5) * (to - from);

// A null lifts the pen, so that a stop or bad data shows as a gap. "h0" draws a lone point.
function path(pairs, className, closed = false) {
  const steps = pairs.map((pair, i) => {
    const place = pair?.map((value) => value.toFixed(1));
    return !pair ? "" : pairs[i - 1] ? `L${place}` : `M${place}h0`;
  });
  return svg("path", { d: steps.join("") + (closed ? "Z" : ""), class: className });
}

function grid(box, across, acrossText, up, upText) {
  const x = scale(across, box.left, box.right);
  const y = scale(up, box.bottom, box.top);
  const rules = [up[0], (up[0] + up[1]) / 2, up[1]].flatMap((value) => [
    path([[box.left, y(value)], [box.right, y(value)]], "rule"),
    svg("text", { x: box.left - 6, y: y(value) + 4, "text-anchor": "end" }, upText(value)),
  ]);
  const ends = [[box.left, "start"], [box.right, "end"]].map(([at, anchor], i) =>
    svg("text", { x: at, y: box.height - 4, "text-anchor": anchor }, acrossText(across[i])),
  );
  return { x, y, axes: [...rules, ...ends] };
}

// A grid over time, with a tick under each result that was not `ok`.
function frame(points, range, format) {
  const { x, y, axes } = grid(WIDE, extent(points.map(([time]) => time)), when, range, format);
  const doubts = points.filter(([, , status]) => status !== "ok").map(([time, , status]) =>
    svg("rect", { x: x(time) - 1.5, y: WIDE.bottom + 2, width: 3, height: 5, class: "doubt" },
      svg("title", {}, `${status} at ${when(time)}`)),
  );
  return { x, y, axes: [...axes, ...doubts] };
}

// The healthy class, the present fault and the others that came closest, each with its line's class.
function classes(points, healthy) {
  const peaks = new Map();
  for (const [, , , values] of points) {
    for (const [name, share] of Object.entries(values ?? {})) {
      peaks.set(name, Math.max(share, peaks.get(name) ?? 0));
    }
  }
  const faults = [...peaks].filter(([name, peak]) => name !== healthy && peak >= 0.05);
  const latest = new Map(Object.entries(points.at(-1)[3] ?? {}));
  const weight = ([name, peak]) => peak + 2 * (latest.get(name) ?? 0);
  const shown = faults.sort((a, b) => weight(b) - weight(a)).slice(0, FAULTS_SHOWN);
  return [[healthy, "healthy"], ...shown.map(([name], i) => [name, `fault${i}`])];
}

export function timeline(points, healthy) {
  const { x, y, axes } = frame(points, [0, 1], (share) => `${share * 100}%`);
  const share = (values, name) => (Object.hasOwn(values, name) ? values[name] : 0);
  const lines = classes(points, healthy).map(([name, style]) =>
    path(points.map(([time, , , values]) => values && [x(time), y(share(values, name))]), `line ${style}`),
  );
  return chart(WIDE, "Probability of each class over time", ...axes, ...lines);
}

export const legend = (points, healthy) =>
  classes(points, healthy).map(([name, className]) =>
    Object.assign(document.createElement("span"), { className, textContent: name.replaceAll("_", " ") }),
  );

export function band(points) {
  const known = points.filter((point) => Array.isArray(point[3]));
  const range = extent(known.flatMap((point) => point[3]));
  const { x, y, axes } = frame(points, range, short);
  const edge = (among, i) => among.map(([time, , , v]) => (Array.isArray(v) ? [x(time), y(v[i])] : null));
  const area = path([...edge(known, 0), ...edge(known, 2).reverse()], "band", true);
  return chart(WIDE, "Estimate over time", ...axes, area, path(edge(points, 1), "line estimate"));
}

const isSamples = (values) => Array.isArray(values) && values.length && values.every(Number.isFinite);
const isCard = (c) => isSamples(c?.position) && isSamples(c.load) && c.load.length === c.position.length;

// Returns a caption and a chart, or null where the diagnosis carries no card.
export function card(details) {
  const cards = [[details.card, "surface"], [details.pump_card, "downhole"]].filter(([c]) => isCard(c));
  if (!cards.length) return null;
  const [positions, loads] = ["position", "load"].map((key) => extent(cards.flatMap(([c]) => c[key])));
  const { x, y, axes } = grid(CARD, positions, short, loads, short);
  const loops = cards.map(([c, style]) =>
    path(c.position.map((position, i) => [x(position), y(c.load[i])]), `line ${style}`, true),
  );
  const caption = cards.map(([, style]) => CARDS[style]).join(", ");
  return [caption, chart(CARD, "Load against position", ...axes, ...loops)];
}
