"use strict";
// Users' text reaches the page only as text nodes, never as markup.

const COLOURS = ["#2f7de1", "#e08a00", "#1a9e6b", "#c2459b", "#7a5be0", "#00a0b4", "#d6503c", "#8a9a1b", "#8c6d56"];
const MOST_LISTED = 500, MOST_FAINT_EDGES = 1500;
const ROW_HEIGHT = 25, ARC_ROOM = 130;

const read = (name) => [...document.querySelectorAll(`script.${name}`)].map((each) => JSON.parse(each.textContent));
const [about] = read("about"), dialogues = read("dialogue");
const byId = (id) => document.getElementById(id);
const view = { dialogue: null, answer: null, reason: 0, listed: MOST_LISTED, hiddenKinds: new Set() };

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child || child === 0) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function show(id, ...children) {
  const pane = byId(id), scrolled = pane.scrollTop;
  pane.replaceChildren();
  fill(pane, {}, children).scrollTop = scrolled;
}

const isWrong = (answer) => answer.labels.some((label) => label.wrong);
const errorsOnly = () => byId("errors").checked;
const shorten = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);
const turnName = (number) => `${number + 1}  ${view.dialogue.turns[number][1]}`;
const answerName = (answer) => (answer.pair ? answer.pair.join(" → ") : turnName(answer.turn));

function matching() {
  const wanted = byId("search").value.toLowerCase();
  const words = ({ id, turns, answers }) =>
    [id, turns, answers.map((each) => each.labels.map((label) => [label.predicted, label.gold]))].join("\n");
  return dialogues.filter(
    (each) => (!errorsOnly() || each.answers.some(isWrong)) && (!wanted || words(each).toLowerCase().includes(wanted)),
  );
}

function open(dialogue) {
  view.dialogue = dialogue;
  view.answer = dialogue?.answers.find(isWrong) ?? dialogue?.answers[0];
  drawList();
  drawConversation();
  drawDetails();
  byId("conversation").scrollTop = 0;
}

function drawList() {
  const found = matching();
  const entry = (dialogue) =>
    html("button", { "aria-current": dialogue === view.dialogue, onclick: () => open(dialogue) },
      html("span", {}, dialogue.id),
      html("b", { title: "Wrong answers" }, dialogue.answers.filter(isWrong).length || ""));
  const more = () => { view.listed += MOST_LISTED; drawList(); };
  show("list", found.slice(0, view.listed).map(entry),
    found.length > view.listed && html("button", { onclick: more }, `${found.length - view.listed} more…`));
}

function chip({ name, predicted, gold, wrong }) {
  const verdict = wrong === null ? "" : wrong ? "wrong" : "right";
  return html("span", { class: `chip ${verdict}` },
    `${name}: `, html("b", {}, String(predicted)), wrong ? ` ✗ gold: ${gold}` : verdict && " ✓");
}

function row(answer, number, ...content) {
  const parts = [html("span", { class: "number" }, number), html("span", {}, ...content)];
  if (!answer) return html("div", { class: "row" }, parts);
  const choose = ({ currentTarget }) => {
    view.answer = answer;
    byId("conversation").querySelector("[aria-current=true]")?.setAttribute("aria-current", false);
    currentTarget.setAttribute("aria-current", true);
    drawDetails();
  };
  return html("button", { class: "row", "aria-current": answer === view.answer, onclick: choose },
    parts, html("span", { class: "chips" }, answer.labels.map(chip)));
}

function drawConversation() {
  if (!view.dialogue) return show("conversation", html("p", {}, "No dialogue matches."));
  const { turns, answers } = view.dialogue;
  const ofTurn = new Map(answers.map((answer) => [answer.turn, answer]));
  const pairs = answers.filter((answer) => answer.pair && (!errorsOnly() || isWrong(answer)));
  const rows = turns.map(([speaker, text], number) => {
    const answer = ofTurn.get(number);
    // A turn that is right stays as context, without its labels.
    const shown = answer && (!errorsOnly() || isWrong(answer)) ? answer : null;
    const said = [speaker && html("span", { class: "speaker" }, speaker), html("span", { class: "text" }, text)];
    return fill(row(shown, number + 1, ...said), { "data-turn": number }, []);
  });
  show("conversation",
    pairs.length > 0 && html("div", { class: "pairs" }, pairs.map((each) => row(each, "", answerName(each)))), rows);
}

const bar = (name, share) =>
  html("div", { class: "bar", title: name },
    html("span", {}, name), html("i", { style: `width: ${100 * share}%` }), html("span", {}, share.toFixed(2)));

function drawDetails() {
  const { answer, dialogue } = view;
  for (const each of byId("conversation").querySelectorAll("[data-turn]")) {
    each.classList.toggle("evidence", answer?.evidence?.includes(Number(each.dataset.turn)) ?? false);
  }
  if (!answer) return show("details");
  const chances = answer.labels.filter((label) => label.chances.length).map((label) =>
    html("div", {}, html("h3", {}, label.name),
      label.chances.filter(([, share], rank) => rank < 3 || share >= 0.005).map(([name, share]) => bar(name, share))));
  const evidence = (title, turns) => turns?.length > 0 && html("p", {}, `${title}: turn ${turns.map((n) => n + 1).join(", ")}`);
  show("details",
    html("h2", {}, shorten(answer.pair ? answerName(answer) : `Turn ${turnName(answer.turn).replace("  ", ": ")}`, 140)),
    html("div", { class: "columns" }, chances),
    evidence("Evidence", answer.evidence), evidence("Gold evidence", answer.goldEvidence),
    reasons(answer),
    dialogue.graphs ? graph(dialogue.graphs[answer.graph], answer)
      : html("p", {}, `Only the first ${about.explained} dialogues have graphs. Raise --explain for more.`));
}

function reasons(answer) {
  const weighted = answer.reasons.filter((reason) => reason.weights.length);
  const notes = answer.reasons.filter((reason) => !reason.weights.length).map((each) => html("p", {}, each.title));
  if (!weighted.length) return notes;
  const chosen = weighted[view.reason] ?? weighted[0];
  const onchange = ({ target }) => { view.reason = target.selectedIndex; drawDetails(); };
  const options = weighted.map((each) => html("option", each === chosen ? { selected: "" } : {}, each.title));
  const bars = chosen.weights.map(([what, share]) => bar(typeof what === "number" ? turnName(what) : what, share));
  const heading = weighted.length > 1 ? html("select", { "aria-label": "Weights", onchange }, options) : html("h3", {}, chosen.title);
  return [...notes, heading, html("div", { id: "weights" }, bars)];
}

function isFocus([sort, name], answer) {
  if (sort === "turn") return name === answer.turn;
  if (sort === "slot") return answer.labels.some((label) => label.name === name);
  return sort === "subject" || sort === "object" || (answer.pair?.includes(name) ?? false);
}

// An arc diagram: the nodes in a column, and in bold the edges into those that the answer is about.
function graph({ nodes, edges }, answer) {
  if (!edges.length) return html("p", {}, "This answer uses no edges.");
  const focus = nodes.map((node) => isFocus(node, answer));
  const crowded = edges.reduce((sum, [, , first, last]) => sum + last - first + 1, 0) > MOST_FAINT_EDGES;
  const y = (node) => ROW_HEIGHT * (node + 0.5), kinds = about.edgeKinds;
  const arcs = [];
  for (const [kind, target, first, last] of edges) {
    if (view.hiddenKinds.has(kind) || (crowded && !focus[target])) continue;
    for (let source = first; source <= last; source++) {
      const reach = Math.sqrt(Math.abs(source - target) / nodes.length);
      const bend = ARC_ROOM - 1.25 * (14 + (ARC_ROOM - 14) * reach) * (0.55 + (0.45 * (kind + 1)) / kinds.length);
      const spread = source === target ? 10 : 0;
      arcs.push(svg("path", {
        d: `M${ARC_ROOM},${y(source)} C${bend},${y(source) - spread} ${bend},${y(target) + spread} ${ARC_ROOM},${y(target)}`,
        stroke: COLOURS[kind % COLOURS.length], class: focus[target] ? "focus" : "", "data-kind": kinds[kind],
      }));
    }
  }
  const dots = nodes.map(([sort, name], node) => {
    const label = sort === "turn" ? turnName(name) : sort === "slot" ? name : name ? `${sort}: ${name}` : sort;
    return svg("g", { class: focus[node] ? "focus" : "" },
      svg("title", {}, shorten(label, 300)), svg("circle", { cx: ARC_ROOM, cy: y(node), r: 4 }),
      svg("text", { x: ARC_ROOM + 11, y: y(node) + 4 }, shorten(label, 36)));
  });
  const legend = kinds.map((name, kind) => {
    const onchange = () => { view.hiddenKinds.delete(kind) || view.hiddenKinds.add(kind); drawDetails(); };
    const box = html("input", { type: "checkbox", onchange, ...(view.hiddenKinds.has(kind) ? {} : { checked: "" }) });
    return html("label", { style: `color: ${COLOURS[kind % COLOURS.length]}` }, box, name);
  });
  return [
    html("h3", {}, crowded ? "Graph: only the edges into this answer's nodes" : "Graph: bold edges lead into this answer's nodes"),
    html("div", { class: "legend" }, legend),
    svg("svg", { width: "100%", height: ROW_HEIGHT * nodes.length, role: "img" }, arcs, dots),
  ];
}

const judged = dialogues.flatMap((each) => each.answers).filter((each) => each.labels.some((label) => label.wrong !== null));
const errors = `${judged.filter(isWrong).length} of ${judged.length} answers differ from gold`;
document.title = byId("title").textContent = `${about.method} on ${about.source}`;
byId("totals").textContent = `${dialogues.length} dialogue${dialogues.length === 1 ? "" : "s"} · ${judged.length ? errors : "no gold labels"}`;
byId("errors").disabled = !judged.length;
for (const id of ["errors", "search"]) {
  byId(id).addEventListener("input", () => {
    const found = matching();
    open(found.includes(view.dialogue) ? view.dialogue : found[0]);
  });
}
open(dialogues[0]);
