// Names and reasons come from the field, so they reach the page only as text nodes.
import { band, card, legend, timeline, when } from "./charts.js";

const PAGE = 100;
const REFRESH_MS = 2000;
const TROUBLES_SHOWN = 4;
const view = { search: "", state: "", limit: PAGE };
const drawn = new Map();
const byId = (id) => document.getElementById(id);
const percent = (share) => (share == null ? "" : share >= 0.995 ? ">99%" : `${Math.round(share * 100)}%`);
const words = (name) => name.replaceAll("_", " ");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function el(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

// Redrawing an unchanged part would drop the reader's selection and focus.
function draw(id, data, render) {
  const key = JSON.stringify(data);
  if (drawn.get(id) === key) return;
  drawn.set(id, key);
  byId(id).replaceChildren(...render().filter(Boolean));
}

const badge = (state) => el("span", `badge ${state}`, state);

function stateButton([state, count]) {
  const button = el("button", count ? state : "empty", el("b", "", `${count}`), ` ${state}`);
  button.setAttribute("aria-pressed", view.state === state);
  button.onclick = () => show({ state: view.state === state ? "" : state, limit: PAGE });
  return button;
}

function wellLine(line, chosen) {
  const finding = `${words(line.finding)} ${percent(line.probability)}`;
  const link = el("a", "", el("b", "name", line.well), badge(line.state));
  link.append(el("span", "finding", finding), el("span", "quiet", line.model));
  link.href = `#${new URLSearchParams({ well: line.well })}`;
  if (line.well === chosen) link.setAttribute("aria-current", "true");
  return el("li", "", link);
}

function evidence(items) {
  const bars = items.flatMap(({ name, weight }) => {
    const bar = Object.assign(el("progress", ""), { max: 1, value: weight });
    return [el("span", "", words(name)), bar, el("span", "quiet", percent(weight))];
  });
  return figure("Evidence", el("div", "evidence", ...bars));
}

const figure = (caption, ...content) => el("figure", "", el("figcaption", "", caption), ...content);

function facts(latest, alarm) {
  const scalars = Object.entries(latest?.details ?? {}).filter(([, v]) => typeof v !== "object");
  const raised = alarm && alarm.state !== "cleared" && Date.parse(alarm.since);
  return [
    raised && `${alarm.state === "raised" ? "Alarm" : "Warning"} since ${when(alarm.since)}`,
    latest?.interval && `90% interval ${latest.interval.map((x) => +x.toPrecision(3)).join(" to ")}`,
    latest?.reason && `${words(latest.status)}: ${latest.reason}`,
    latest?.missing && `Missing: ${latest.missing.join(", ")}`,
    ...scalars.map(([name, value]) => words(`${name} ${value}`)),
  ].filter(Boolean);
}

function history(points, healthy) {
  if (points.some((point) => Array.isArray(point[3]))) {
    return figure("Estimate and its 90% interval", band(points));
  }
  const key = el("div", "legend", ...legend(points, healthy));
  return figure("Probability", timeline(points, healthy), key);
}

function modelPanel({ line, latest, alarm, points, healthy }) {
  const source = [line.model, latest && `v${latest.version}`, line.time && `at ${when(line.time)}`];
  const title = el("h3", "", badge(line.state), `${words(line.finding)} ${percent(line.probability)}`);
  if (line.simulated) title.append(el("span", "badge simulated", "trained on simulated data"));
  title.append(el("span", "quiet", source.filter(Boolean).join(" ")));
  const stroke = card(latest?.details ?? {});
  const side = [stroke && figure(...stroke), latest?.evidence && evidence(latest.evidence)];
  return el(
    "article", "", title,
    el("ul", "facts", ...facts(latest, alarm).map((fact) => el("li", "", fact))),
    el("div", "figures", points.some((point) => point[3]) && history(points, healthy), ...side),
  );
}

function wellDetail(well, name) {
  if (!well) return [el("p", "quiet", name ? `Nothing heard from ${name} yet.` : "No wells to show yet.")];
  const notice = well.notice && el("p", "notice", `Not fully watched: ${well.notice}`);
  return [el("h2", "", well.line.well), notice, ...well.models.map(modelPanel)];
}

function drawTroubles(texts) {
  const hidden = texts.length - TROUBLES_SHOWN;
  const shown = texts.slice(0, TROUBLES_SHOWN);
  if (hidden > 0) shown.push(`${hidden} more: run liftwatch fleet`);
  draw("troubles", shown, () => shown.map((text) => el("p", "", text)));
}

async function get(path, query) {
  const signal = AbortSignal.timeout(10_000);
  return (await fetch(`api/${path}?${new URLSearchParams(query)}`, { signal })).json();
}

let turn = 0;
async function show(change) {
  Object.assign(view, change);
  const mine = ++turn;
  let list, name, well;
  try {
    list = await get("wells", view);
    name = new URLSearchParams(location.hash.slice(1)).get("well") ?? list.wells[0]?.well ?? "";
    well = await get("well", { name });
  } catch {
    return drawTroubles(["The dashboard is not answering: what is shown is out of date"]);
  }
  if (mine !== turn) return;
  const gateways = list.troubles.map(([gateway, text]) => `Gateway ${gateway} ${text}`);
  drawTroubles([list.link, ...gateways].filter(Boolean));
  draw("states", [list.counts, view.state], () => Object.entries(list.counts).map(stateButton));
  draw("wells", [list.wells, name], () => list.wells.map((line) => wellLine(line, name)));
  draw("detail", [well, name], () => wellDetail(well, name));
  const total = Object.values(list.counts).reduce((a, b) => a + b);
  const ignored = list.ignored ? `, ${counted(list.ignored, "message")} ignored` : "";
  byId("fleet").textContent = `${counted(total, "well")}, ${counted(list.gateways, "gateway")}${ignored}`;
  const rest = list.matching - list.wells.length;
  Object.assign(byId("more"), { hidden: !rest, textContent: `Show more (${rest} left)` });
}

async function refresh() {
  await show().finally(() => setTimeout(refresh, REFRESH_MS));
}

byId("search").oninput = (event) => show({ search: event.target.value, limit: PAGE });
byId("more").onclick = () => show({ limit: view.limit * 3 });
window.onhashchange = () => show();
refresh();
