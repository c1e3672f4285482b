"use strict";
// The query explorer. The address holds the whole view, and the page is drawn from it.
// Users' text only ever enters the page as text nodes.

const $ = (id) => document.getElementById(id);
const index = JSON.parse($("index").textContent);
const PAGE = 100;
const FILTERS = ["dataset", "left", "right", "slice", "outcome", "search"];
let shown = PAGE;
let openId = null;
let drawing = 0;
let typing = false;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

const address = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
const dataset = () => index.datasets[$("dataset").selectedIndex];
const sides = () => [$("left").selectedIndex, $("right").selectedIndex];
const tone = (change) => (change < 0 ? "worse" : change > 0 ? "better" : "quiet");

function fill(id, names, ...choices) {
  const options = [...$(id).options].map((option) => option.value);
  if (JSON.stringify(options) !== JSON.stringify(names)) $(id).replaceChildren(...names.map((name) => new Option(name || "all", name)));
  $(id).value = choices.find((choice) => names.includes(choice)) ?? names[0];
}

function link(id) {
  const view = [...FILTERS.map((name) => [name, $(name).value]), ["query", id], ["basis", address().get("basis")]];
  return "#" + new URLSearchParams(view.filter(([, value]) => value));
}

function matchingQueries() {
  const [left, right] = sides();
  const words = $("search").value.toLowerCase().split(/\s+/);
  const sign = { worse: -1, better: 1, "the same": 0 }[$("outcome").value];
  return dataset().queries
    .map((query) => ({ ...query, change: query.values[right] - query.values[left] }))
    .filter((query) => words.every((word) => `${query.id} ${query.text}`.toLowerCase().includes(word)))
    .filter((query) => !$("slice").value || query.slices.includes($("slice").value))
    .filter((query) => sign === undefined || Math.sign(query.change) === sign)
    .sort((a, b) => a.change - b.change);
}

function drawList(found) {
  const [left, right] = sides();
  $("count").textContent = `${found.length} of ${dataset().queries.length} queries, largest loss in ${index.metric} first`;
  const rows = found.slice(0, shown).map((query) => {
    const figures = query.miss ? "first-stage miss" : `${query.values[left].toFixed(3)} \u2192 ${query.values[right].toFixed(3)}`;
    const head = element("div", { className: "head" }, element("b", {}, query.id), element("span", { className: tone(query.change) }, figures));
    const open = query.id === openId;
    return element("a", { href: link(query.id), ariaCurrent: open ? "true" : null, tabIndex: open ? 0 : -1 }, head, element("div", { dir: "auto" }, query.text.slice(0, 160)));
  });
  const showMore = () => {
    const next = shown;
    shown += 5 * PAGE;
    drawList(found);
    $("list").children[next].focus();
  };
  const scrolled = $("list").scrollTop;
  $("list").replaceChildren(...rows, ...(found.length > shown ? [element("button", { onclick: showMore }, "Show more")] : []));
  $("list").scrollTop = scrolled;
}

async function unpack(position) {
  const block = $(`block-${$("dataset").selectedIndex}-${Math.floor(position / index.blockSize)}`);
  const bytes = Uint8Array.from(atob(block.textContent), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(stream).json())[position % index.blockSize];
}

function passage(data, [place, grade, score], rank, otherRank) {
  const label = grade > 0 ? `relevant (${grade})` : grade === null ? "" : "judged not relevant";
  const move = otherRank && otherRank !== rank ? `${otherRank > rank ? "\u2191" : "\u2193"} from ${otherRank}` : "";
  const facts = [label, move, score === null ? "" : `score ${score}`].filter(Boolean).join(" \u00b7 ");
  const head = element("div", { className: "head" }, element("b", {}, `${rank}. `, element("bdi", {}, data.ids[place])), element("span", { className: "quiet" }, facts));
  const parts = (data.texts?.[place] ?? []).map((part, number) => (number % 2 ? element("mark", {}, part) : part));
  const text = parts.length ? element("p", { dir: "auto", className: grade > 0 ? "" : "short" }, ...parts) : null;
  return element("div", { className: grade > 0 ? "passage relevant" : "passage" }, head, text);
}

function offerWholeTexts() {
  const cut = [...$("detail").querySelectorAll(".short")].filter((text) => text.scrollHeight > text.clientHeight + 1);
  for (const text of cut) {
    const button = element("button", { ariaExpanded: "false" }, "Show all");
    button.onclick = () => {
      const short = text.classList.toggle("short");
      Object.assign(button, { ariaExpanded: String(!short), textContent: short ? "Show all" : "Show less" });
    };
    text.after(button);
  }
}

function side(query, data, run, compareWith) {
  const title = element("h4", {}, `${dataset().runs[run]}: ${query.values[run].toFixed(3)}`);
  const ranking = data.rankings[run];
  if (!ranking) return element("div", {}, title, element("p", { className: "missing" }, "This run does not have the query."));
  const before = new Map((data.rankings[compareWith] || []).map(([place, , , rank]) => [place, rank]));
  const ranks = ranking.filter(([, grade]) => grade > 0).map((entry) => entry[3]);
  const saved = data.responses[run].map((body) => element("pre", {}, body));
  const said = Object.entries(data.signals[run] ?? {}).map(([name, value]) => `${name} ${value?.toFixed?.(3) ?? value ?? "none"}`);
  return element("div", {}, title,
    element("p", { className: "quiet" }, ranks.length ? `Relevant at rank ${ranks.join(", ")}` : ranking.length ? "Nothing relevant" : "Nothing returned"),
    said.length ? element("p", { className: "quiet" }, `The judge: ${said.join(", ")}`) : null,
    saved.length ? element("details", {}, element("summary", {}, "Saved responses"), ...saved) : null,
    ...ranking.map((entry) => passage(data, entry, entry[3], before.get(entry[0]))));
}

async function drawDetail() {
  const [turn, position] = [++drawing, dataset().queries.findIndex((query) => query.id === openId)];
  if (position < 0) return $("detail").replaceChildren(element("p", { className: "missing" }, "No query matches."));
  const [query, data] = [dataset().queries[position], await unpack(position)];
  if (turn !== drawing) return;
  const [left, right] = sides();
  const notes = [
    [query.slices.join(", ")],
    data.evidence.flatMap((string, number) => [number ? ", " : "Evidence: ", element("q", {}, element("bdi", {}, string))]),
    [data.notRetrieved.length && `The first stage did not find ${data.notRetrieved.join(", ")}; no reranker can fix that.`],
  ];
  $("detail").replaceChildren(
    element("h3", {}, element("a", { href: link(openId), id: "permalink" }, openId), " ", element("bdi", {}, query.text)),
    ...notes.filter((note) => note[0]).map((note) => element("p", { className: "quiet" }, ...note)),
    element("div", { className: "sides" }, side(query, data, left, -1), side(query, data, right, left)));
  offerWholeTexts();
}

async function draw(view) {
  if ($("basis")) {
    $("basis").value = view.get("basis") === "answerable" ? "answerable" : "all";
    for (const part of document.querySelectorAll("[data-basis]")) part.hidden = part.dataset.basis !== $("basis").value;
  }
  if (!index.datasets.length) return;
  fill("dataset", index.datasets.map((each) => each.name), view.get("dataset"), index.first);
  fill("left", dataset().runs, view.get("left"), dataset().pair[0]);
  fill("right", dataset().runs, view.get("right"), dataset().pair[1]);
  fill("slice", ["", ...dataset().slices], view.get("slice"));
  fill("outcome", ["", "worse", "better", "the same"], view.get("outcome"));
  if ($("search").value !== (view.get("search") ?? "")) $("search").value = view.get("search") ?? "";
  const found = matchingQueries();
  const position = Math.max(0, found.findIndex((query) => query.id === view.get("query")));
  openId = found[position]?.id;
  shown = Math.max(shown, position + 1);
  drawList(found);
  await drawDetail();
}

async function followAddress() {
  typing = false;
  await draw(address());
  if (!address().has("dataset") || !$("detail")) return;
  (innerWidth < 800 && address().has("query") ? $("detail") : $("explorer")).scrollIntoView();
  $("detail").focus({ preventScroll: true });
}

// Each change of a filter is a step for Back, except that a word typed is one step.
$("filters")?.addEventListener("input", (event) => {
  const changed = event.target.id;
  const view = new URLSearchParams(link(changed === "dataset" ? null : openId).slice(1));
  shown = PAGE;
  draw(view);
  history[typing && changed === "search" ? "replaceState" : "pushState"](null, "", link(openId));
  typing = changed === "search";
});

// The list is one stop for Tab, and the arrow keys move within it.
$("list")?.addEventListener("keydown", (event) => {
  const next = { ArrowDown: event.target.nextElementSibling, ArrowUp: event.target.previousElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  next.focus();
});

$("basis")?.addEventListener("input", () => {
  const view = address();
  view.set("basis", $("basis").value);
  history.pushState(null, "", `#${view}`);
  draw(view);
});

// Going to a section keeps the view in the address.
document.querySelector("nav").addEventListener("click", (event) => {
  const section = event.target.hash && $(event.target.hash.slice(1));
  if (!section) return;
  event.preventDefault();
  section.scrollIntoView();
  section.focus({ preventScroll: true });
});

addEventListener("hashchange", followAddress);
followAddress();
