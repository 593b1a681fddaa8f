// The viewer. Text from users and models only ever becomes text nodes.

const byId = (name) => document.getElementById(name);
const index = JSON.parse(byId("index").textContent);
const state = { clip: 0, frame: 0, layer: 0, head: "mean", overlay: "attention", order: [] };
const ATTENTION = "attention", DIFFERENCE = "attention: void − control", NOTHING = "the frames alone";
const COLOURS = { control: "#0072b2", void: "#d55e00" };
const RISING = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const TWO_WAY = [[0, 90, 160], [120, 180, 220], [247, 247, 247], [240, 170, 100], [190, 75, 0]];

function make(tag, attributes = {}, ...children) {
  const isDrawn = ["path", "line", "text"].includes(tag);
  const node = isDrawn ? document.createElementNS(byId("chart").namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const range = (count) => [...Array(count).keys()];
const mean = (values) => values.reduce((a, b) => a + b, 0) / values.length;
const number = (value) => String(Number(value.toPrecision(3))).replace("-", "−");
const percent = (share, digits = 2) => `${number(Number((100 * share).toPrecision(digits)))}%`;
const picture = (at, more = {}) => make("img", { src: index.pictures[at], alt: "a frame", ...more });
const badge = (verdict) => make("span", { class: `verdict${index.mistakes.includes(verdict) ? " mistake" : ""}` }, verdict);

function fill(select, values, names = values) {
  select.replaceChildren(...values.map((value, at) => make("option", { value }, names[at])));
}

// The data

/** Undo `packed` in packing.py. `row(i, j)` gives the last axis at those indices. */
async function unpacked({ shape, low, step, bytes, data }) {
  const zipped = new Blob([Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0))]);
  const buffer = await new Response(zipped.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
  const levels = new { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[bytes](buffer);
  const row = (...at) => {
    const start = at.reduce((sum, each, axis) => (sum + each) * shape[axis + 1], 0);
    return Array.from(levels.subarray(start, start + shape.at(-1)), (level) => (level ? low[at[0]] + (level - 1) * step[at[0]] : NaN));
  };
  return { shape, row };
}

const insides = new Map();

async function inside(at) {
  if (!insides.has(at)) {
    const part = JSON.parse(byId(`part-${at}`).textContent);
    for (const name of ["attention", "shares", "top"]) part[name] = await unpacked(part[name]);
    const scores = Object.entries(part.scores).map(([name, own]) => [`score: ${name}`, own]);
    const maps = [...Object.entries(part.maps), ...scores].map(async ([name, own]) => [name, await unpacked(own)]);
    insides.set(at, { ...index.clips[at], ...part, maps: new Map(await Promise.all(maps)) });
  }
  return insides.get(at);
}

/** A row of attention at the chosen layer: the chosen head's, or the mean of all. Null where there is none. */
function ofHead(array, restore = (value) => value) {
  const layer = index.attending.indexOf(state.layer);
  if (layer < 0) return null;
  const heads = state.head === "mean" ? range(array.shape[1]) : [Number(state.head)];
  const rows = heads.map((head) => array.row(layer, head).map(restore));
  return rows[0].map((_, at) => mean(rows.map((row) => row[at])));
}

function canSubtract(clips) {
  const layout = (clip) => JSON.stringify([clip.tokens.kind, clip.tokens.frame, clip.tokens.row]);
  return clips.map((clip) => clip.condition).join() === "control,void" && layout(clips[0]) === layout(clips[1]);
}

/** The overlay's value at each of a clip's tokens, or null. */
function valuesOf(clip, clips) {
  const weights = (own) => ofHead(own.attention, (log) => 2 ** log);
  if (state.overlay === ATTENTION) return weights(clip);
  if (state.overlay === DIFFERENCE) {
    const [ofControl, ofVoid] = clips.map(weights);
    return ofVoid && ofVoid.map((value, at) => value - ofControl[at]);
  }
  const map = clip.maps.get(state.overlay);
  return map ? map.row(map.shape[0] > 1 ? state.layer : 0) : null;
}

const showsAttention = () => state.overlay.startsWith(ATTENTION);
const written = (value) => (showsAttention() ? percent(value) : number(value));

function isSink(clip, clips, at) {
  return showsAttention() && (state.overlay === DIFFERENCE ? clips : [clip]).some((own) => own.tokens.sink[at]);
}

/** One scale for a kind of token in all the twins' frames. Sinks take no part in it. */
function scaleOf(clips, kind) {
  const values = clips
    .flatMap((clip) => (valuesOf(clip, clips) ?? []).filter((_, at) => clip.tokens.kind[at] === kind && !isSink(clip, clips, at)))
    .filter(Number.isFinite)
    .sort((a, b) => a - b);
  if (!values.length) return null;
  let [low, high, ramp] = [values[0], values.at(-1), RISING];
  if (state.overlay === ATTENTION) low = 0;
  if (state.overlay === DIFFERENCE) [low, high, ramp] = [Math.min(low, -high), Math.max(high, -low), TWO_WAY];
  const colour = (value) => {
    const place = high > low ? ((value - low) / (high - low)) * (ramp.length - 1) : 0;
    const below = Math.max(0, Math.min(Math.floor(place), ramp.length - 2));
    return ramp[below].map((part, at) => Math.round(part + (ramp[below + 1][at] - part) * (place - below)));
  };
  return { low, high, ramp, colour };
}

// The list

const SORTS = new Map([
  ["the surest mistakes", (clip) => 2 * clip.mistake + (clip.confidence ?? 0)],
  ["confidence", (clip) => clip.confidence],
]);
if (index.threshold != null) SORTS.set("gate score", (clip) => clip.gate_score);
for (const name of Object.keys(index.clips[0]?.peaks ?? {})) SORTS.set(`highest ${name}`, (clip) => clip.peaks[name]);

const verdictsOf = (clip) => [clip.verdict, clip.gated_verdict].filter(Boolean);

function drawList() {
  const [dataset, verdict, gate, sort] = ["dataset", "verdict", "gate", "sort"].map((name) => byId(name).value);
  const key = (at) => SORTS.get(sort)(index.clips[at]) ?? -Number.MAX_VALUE;
  const passes = (clip) =>
    (!dataset || clip.dataset === dataset) &&
    (!verdict || verdictsOf(clip).includes(verdict)) &&
    (!gate || clip.gate_score > index.threshold === (gate === "above"));
  state.order = range(index.clips.length).filter((at) => passes(index.clips[at])).sort((a, b) => key(b) - key(a));
  byId("count").textContent = `${state.order.length} of ${index.clips.length} clips. p is the probability of a reply's exact words.`;
  document.querySelector("main").hidden = !state.order.length;
  byId("list").replaceChildren(...state.order.map(listed));
  choose(state.order[0] ?? state.clip);
}

function listed(at) {
  const clip = index.clips[at];
  const line = (...parts) => make("span", { class: "line quiet" }, ...parts);
  const text = make(
    "span",
    {},
    make("span", { class: "asked" }, clip.question),
    line(badge(clip.verdict), clip.confidence != null && ` p ${clip.confidence < 1e-4 ? "< 0.01%" : `= ${percent(clip.confidence)}`}`),
    clip.gate_score != null && line(`gate ${number(clip.gate_score)}: `, badge(clip.gated_verdict)),
  );
  const middle = clip.frames[clip.frames.length >> 1];
  return make("li", {}, make("button", { "data-clip": at, onclick: () => choose(at) }, clip.frames.length > 0 && picture(middle, { alt: "" }), text));
}

function choose(at) {
  state.clip = at;
  const list = byId("list");
  for (const button of list.querySelectorAll("button")) {
    const isChosen = Number(button.dataset.clip) === at;
    button.setAttribute("aria-current", isChosen);
    if (!isChosen) continue;
    const { offsetTop: top, offsetHeight: height } = button;
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + height - list.clientHeight));
    if (list.contains(document.activeElement)) button.focus();
  }
  draw();
}

// A clip beside its twin

function meaning(hasValues) {
  const [kind, ...rest] = state.overlay.split(": ");
  if (state.overlay === NOTHING) return "";
  if (!hasValues) return showsAttention() ? "No attention weights belong to this layer. Choose another." : "There is no such score at this layer.";
  if (state.overlay === DIFFERENCE) return "Orange tokens get more of the last token's attention in the void, and blue ones more in the control.";
  return {
    attention: "How much the prompt's last token attends to each patch and word. Attention is no cause, so see below what cutting it does.",
    lens: `The log-probability of the first token of “${rest.join(": ")}”, if this layer went straight to the output. Point at a token to see its likeliest word.`,
    probe: "The probe's log-odds of a void, at each token. It was fitted at the last token, so elsewhere compare tokens with each other.",
    score: "A score of your own.",
  }[kind];
}

function legend(name, scale) {
  const gradient = `background: linear-gradient(to right, ${scale.ramp.map((parts) => `rgb(${parts})`)})`;
  return make("span", { class: "legend" }, make("b", {}, name), written(scale.low), make("span", { class: "ramp", style: gradient }), written(scale.high));
}

const frameOf = (clip) => Math.min(state.frame, clip.frames.length - 1);

function stage(clip, clips, values, scale, tell) {
  const { frame, last_frame: last, row, column, kind } = clip.tokens;
  const own = range(kind.length).filter((at) => kind[at] === "patch" && frame[at] <= frameOf(clip) && frameOf(clip) <= last[at]);
  const cells = own.map((at) => {
    const paint = scale && Number.isFinite(values?.[at]) ? `background-color: rgb(${scale.colour(values[at]).join(" ")} / 0.5)` : "";
    const sink = values && isSink(clip, clips, at);
    const style = `grid-area: ${row[at] + 1} / ${column[at] + 1}; ${sink ? "" : paint}`;
    return make("div", { style, class: sink ? "sink" : "", onpointerenter: () => tell(at, `Row ${row[at]}, column ${column[at]}`) });
  });
  const inset = clip.seen.map((share) => `${50 * (1 - share)}%`).join(" ");
  const grid = make("div", { class: "patches", style: `inset: ${inset}; grid-auto-rows: 1fr; grid-auto-columns: 1fr` }, cells);
  const shown = picture(clip.frames[frameOf(clip)], { alt: `frame ${frameOf(clip)}` });
  const node = make("div", { class: `stage${scale && values ? " mapped" : ""}` }, shown, grid);
  shown.onload = () => (shown.style.width = `min(32rem, ${(23 * shown.naturalWidth) / shown.naturalHeight}rem)`);
  return node;
}

function strip(clip) {
  const button = (at, frame) =>
    make("button", { "aria-label": `frame ${frame}`, "aria-current": frame === frameOf(clip), onclick: () => change({ frame }) }, picture(at, { alt: "" }));
  return make("div", { class: "strip" }, clip.frames.map(button));
}

function words(clip, values, scale, tell) {
  const word = (at) => {
    const parts = scale && Number.isFinite(values?.[at]) ? scale.colour(values[at]) : [255, 255, 255];
    const ink = 0.3 * parts[0] + 0.59 * parts[1] + 0.11 * parts[2] < 130 ? "#fff" : "#000";
    const text = clip.tokens.text[at];
    return make("span", { style: `background: rgb(${parts}); color: ${ink}`, onpointerenter: () => tell(at, `“${text.trim()}”`) }, text);
  };
  const own = range(clip.tokens.kind.length).filter((at) => clip.tokens.kind[at] === "question");
  const isGarbled = own.some((at) => clip.tokens.text[at].includes("\ufffd"));
  return [make("p", { class: "words" }, own.map(word)), isGarbled && make("p", { class: "quiet" }, `Some tokens are parts of a character: ${clip.question}`)];
}

function attentionTable(clip) {
  const shares = ofHead(clip.shares);
  if (!shares) return [];
  const span = clip.windows.findIndex(([first, last]) => first <= state.layer && state.layer <= last);
  const cuts = clip.cuts[span] ?? [];
  const bar = (share, kind = "") => make("span", { class: `bar ${kind}`, style: `width: ${4 * Math.min(share, 1)}rem` });
  const most = Math.max(1, ...clip.cuts.flat().map(Math.abs));
  const cut = (effect) => (effect == null ? "–" : [bar(Math.abs(effect) / most, effect < 0 ? "falls" : ""), effect.toFixed(2).replace("-", "−")]);
  const named = (group) => {
    const first = Number(group.split(":")[1]), last = clip.tokens.last_frame[clip.tokens.frame.indexOf(first)];
    return last > first ? `frames ${first} to ${last}` : group.replace(":", " ");
  };
  const row = (name, at) =>
    make("tr", {}, make("th", {}, named(name)), make("td", {}, bar(shares[at]), `${(100 * shares[at]).toFixed(1)}%`), make("td", {}, cut(cuts[at])));
  const heading = cuts.length ? `change in the reply's log-probability, if neither that token nor the reply may look there in layers ${clip.windows[span].join(" to ")}` : "";
  const top = make("tr", {}, make("th"), make("th", {}, "attention"), make("th", {}, heading));
  const sinks = `Sinks take ${percent(shares.at(-1))} of the attention, in the frames and elsewhere.`;
  return [make("h3", {}, "Where the last token looks, and whether that matters"), make("table", { class: "shares" }, top, clip.groups.map(row)), make("p", { class: "quiet" }, sinks)];
}

function panel(clip, clips, scales) {
  const values = valuesOf(clip, clips);
  const reading = make("p", { class: "reading quiet" }, "Point at a patch or a word for its value.");
  const tell = (at, name) => {
    const value = Number.isFinite(values?.[at]) ? `: about ${written(values[at])}${isSink(clip, clips, at) ? ", a sink" : ""}` : "";
    reading.textContent = `${name}${value}. The lens reads ${JSON.stringify(clip.vocabulary[clip.top.row(state.layer)[at]])}.`;
  };
  const title = { control: "Control: can be answered", void: "Void: cannot be answered", ordinary: "Ordinary question" }[clip.condition];
  const reply = ([name, text, verdict, flag]) =>
    make("tr", {}, make("th", {}, name), make("td", {}, text, " ", badge(verdict), flag && make("span", { class: "quiet" }, ` ${flag.replace("_", " ")}`)));
  const truth = clip.answer && make("tr", {}, make("th", {}, "true answer"), make("td", {}, clip.answer));
  const chance = (layer) => (token, at) => make("span", {}, make("b", {}, JSON.stringify(token)), ` ${percent(clip.chances[layer][at])}`);
  const said = (layer) => make("tr", {}, make("th", {}, `layer ${layer}`), make("td", {}, clip.said[layer].map(chance(layer))));
  return make(
    "section",
    { class: "panel" },
    make("h2", { style: `color: ${COLOURS[clip.condition] ?? "inherit"}` }, title ?? "Clip", make("span", { class: "quiet" }, ` ${clip.id}`)),
    clip.frames.length > 0 && [stage(clip, clips, values, scales.patch, tell), strip(clip)],
    words(clip, values, scales.question, tell),
    reading,
    make("table", { class: "replies" }, clip.replies.map(reply), truth),
    make("h3", {}, `How the ${index.inspected} reply would start at this layer, and at the last`),
    make("table", { class: "said" }, [...new Set([state.layer, index.layers - 1])].map(said)),
    make("p", { class: "quiet" }, "Layers far from the last often give nonsense, since they are not in the output's terms."),
    attentionTable(clip),
  );
}

function drawChart(clips) {
  byId("curves").hidden = !index.probes;
  if (!index.probes) return;
  const { bands, aurocs, scenes } = index.probes, chart = byId("chart");
  const [left, right, top, bottom] = [52, chart.clientWidth - 10, 10, chart.clientHeight - 36];
  const all = [...Object.values(bands).flat(2), ...clips.flatMap((clip) => clip.curve)];
  const reach = Math.max(1, Math.ceil(Math.max(...all.map(Math.abs))));
  const x = (layer) => left + ((right - left) * layer) / (index.layers - 1);
  const y = (score) => (top + bottom) / 2 - ((bottom - top) * score) / (2 * reach);
  const points = (scores) => scores.map((score, layer) => `${x(layer)},${y(score)}`);
  const label = (text, at, more = {}) => make("text", { x: at[0], y: at[1], "text-anchor": "middle", fill: "#555c63", ...more }, text);
  const line = (clip) => ({ stroke: COLOURS[clip.condition] ?? "#1d2125", "stroke-dasharray": clip.condition === "void" ? "7 3" : "none" });
  chart.replaceChildren(
    ...Object.entries(bands).map(([name, [low, , high]]) => make("path", { d: `M${[...points(low), ...points(high).reverse()].join("L")}Z`, fill: COLOURS[name], opacity: 0.18 })),
    make("line", { x1: left, x2: right, y1: y(0), y2: y(0), stroke: "#8a9096" }),
    make("line", { x1: x(state.layer), x2: x(state.layer), y1: top, y2: bottom, stroke: "#1d2125", "stroke-dasharray": "2 3" }),
    ...clips.map((clip) => make("path", { d: `M${points(clip.curve).join("L")}`, fill: "none", "stroke-width": 2.5, ...line(clip) })),
    ...[-reach, 0, reach].map((score) => label(number(score), [left - 6, y(score) + 4], { "text-anchor": "end" })),
    ...range(index.layers).filter((layer) => layer % Math.ceil(index.layers / 10) === 0).map((layer) => label(layer, [x(layer), bottom + 16])),
    label("layer", [(left + right) / 2, bottom + 32]),
    label("log-odds of a void", [-y(0), 12], { transform: "rotate(-90)" }),
  );
  chart.onclick = (event) => change({ layer: Math.round(((event.offsetX - left) / (right - left)) * (index.layers - 1)) });
  byId("chart-caption").textContent =
    "A probe's score at the last token: solid blue for this control, and dashed orange for this void. The bands hold 80% of all the controls and of all the voids. " +
    `No probe scores a scene that it was fitted on. At layer ${state.layer}, its AUROC is ${aurocs[state.layer].toFixed(2)} on ${scenes} scenes${scenes < 30 ? ", which is too few to be sure of" : ""}.`;
}

async function draw() {
  const chosen = state.clip, group = index.clips[chosen].group;
  const clips = await Promise.all(range(index.clips.length).filter((at) => index.clips[at].group === group).map(inside));
  if (chosen !== state.clip) return;
  clips.sort((a, b) => (a.condition === "void") - (b.condition === "void"));

  const overlays = [ATTENTION, ...(canSubtract(clips) ? [DIFFERENCE] : []), ...new Set(clips.flatMap((clip) => [...clip.maps.keys()])), NOTHING];
  const ofItsKind = overlays.find((name) => name.split(":")[0] === state.overlay.split(":")[0]);
  if (!overlays.includes(state.overlay)) state.overlay = ofItsKind ?? ATTENTION;
  const count = Math.min(...clips.map((clip) => clip.attention.shape[1]));
  const heads = ["mean", ...(count > 1 ? range(count).map(String) : [])];
  if (!heads.includes(state.head)) state.head = "mean";
  fill(byId("overlay"), overlays);
  fill(byId("head"), heads, [count > 1 ? "mean of all" : "only the mean is kept", ...heads.slice(1)]);
  state.frame = Math.max(0, Math.min(state.frame, Math.max(...clips.map((clip) => clip.frames.length)) - 1));
  for (const name of ["overlay", "head", "layer"]) byId(name).value = state[name];
  byId("layer-name").textContent = `${state.layer} of ${index.layers - 1}`;

  const scales = { patch: scaleOf(clips, "patch"), question: scaleOf(clips, "question") };
  const sinks = make("span", { class: "legend" }, make("span", { class: "ramp sink" }), "a sink, which most layers attend to");
  byId("meaning").textContent = meaning(scales.patch || scales.question);
  byId("legends").replaceChildren(
    ...[scales.patch && legend("patches", scales.patch), scales.question && legend("words", scales.question), scales.patch && showsAttention() && sinks].filter(Boolean),
  );
  const buttons = () => [...byId("panels").querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  byId("panels").replaceChildren(...clips.map((clip) => panel(clip, clips, scales)));
  buttons()[focused]?.focus();
  drawChart(clips);
  document.body.dataset.drawn = JSON.stringify([chosen, state.frame, state.layer, state.head, state.overlay]);
}

function change(changes) {
  Object.assign(state, changes);
  state.layer = Math.max(0, Math.min(state.layer, index.layers - 1));
  draw();
}

function onKey(event) {
  const isAControls = event.key.startsWith("Arrow") && event.target.matches("select, input");
  if (byId("clips").hidden || isAControls || event.ctrlKey || event.metaKey) return;
  const next = (name) => ({ [name]: byId(name).options[(byId(name).selectedIndex + 1) % byId(name).length].value });
  const neighbour = (step) => choose(state.order[state.order.indexOf(state.clip) + step] ?? state.clip);
  const action = {
    ArrowUp: () => neighbour(-1),
    ArrowDown: () => neighbour(1),
    ArrowLeft: () => change({ frame: state.frame - 1 }),
    ArrowRight: () => change({ frame: state.frame + 1 }),
    "[": () => change({ layer: state.layer - 1 }),
    "]": () => change({ layer: state.layer + 1 }),
    h: () => change(next("head")),
    s: () => change(next("overlay")),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

// An audit

function biasCard(bias) {
  const harmed = (clip) => [
    make("p", { class: "quiet" }, [clip.id, clip.question, `taken for “${clip.prediction}”`].filter(Boolean).join(" · ")),
    make("div", { class: "strip" }, clip.frames.map((at, place) => picture(at, { class: clip.marked.includes(place) ? "marked" : "" }))),
  ];
  const figures =
    `It is right on ${percent(bias.accuracy_with)} of the ${bias.n_with} clips with such frames, and on ${percent(bias.accuracy_without)} of the ${bias.n_without} without. ` +
    `Shown alone, such a frame gives the wrong answer a probability of ${percent(bias.sbs)}. Allowing for all the tests, the p-value is ${number(bias.q_value)}.`;
  return make(
    "section",
    {},
    make("h2", {}, bias.label === "other answers" ? "Questions with various answers go wrong " : `“${bias.label}” is taken for “${bias.mistaken_for}” `, make("span", { class: "verdict" }, bias.significant ? "a bias" : "a lead, which may be chance")),
    make("p", {}, figures),
    make("h3", {}, "Its most typical frames"),
    make("div", { class: "strip" }, bias.typical.map((at) => picture(at))),
    make("h3", {}, `${bias.harmed.length} of the ${bias.n_wrong} clips that it harms. Frames of this kind have a border`),
    bias.harmed.flatMap(harmed),
  );
}

function showTab(name) {
  for (const each of ["clips", "audit"]) {
    byId(each).hidden = each !== name;
    byId(`${each}-tab`).setAttribute("aria-pressed", each === name);
  }
}

// The start

byId("model").textContent = index.model;
byId("notes").textContent = index.notes.join(" ");
byId("tabs").hidden = !(index.audit && index.clips.length);
for (const name of ["clips", "audit"]) byId(`${name}-tab`).onclick = () => showTab(name);
showTab(index.clips.length ? "clips" : "audit");
if (index.audit) byId("audit").append(make("p", {}, `${index.audit.model}: ${index.audit.summary}`), ...index.audit.biases.map(biasCard));
if (index.clips.length) {
  for (const name of ["dataset", "verdict"]) {
    const values = [...new Set(index.clips.flatMap((clip) => (name === "verdict" ? verdictsOf(clip) : clip[name])))];
    fill(byId(name), ["", ...values], ["all", ...values]);
  }
  fill(byId("sort"), [...SORTS.keys()]);
  if (index.threshold != null) byId("threshold").textContent = number(index.threshold);
  byId("gate-filter").hidden = index.threshold == null;
  for (const name of ["dataset", "verdict", "gate", "sort"]) byId(name).onchange = drawList;
  for (const name of ["overlay", "head"]) byId(name).onchange = (event) => change({ [name]: event.target.value });
  byId("layer").max = index.layers - 1;
  byId("layer").oninput = (event) => change({ layer: Number(event.target.value) });
  document.onkeydown = onKey;
  window.onresize = draw;
  state.layer = index.attending[Math.floor(0.65 * index.attending.length)];
  const [own] = Object.keys(index.clips[0].peaks);
  if (own !== undefined) state.overlay = `score: ${own}`;
  drawList();
}
