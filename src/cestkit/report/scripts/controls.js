// The switches above the plots.
import { data } from "data";
import { byId, element } from "page";
import { state, update } from "state";
import { limitStep, viewOf } from "view";

const limitInputs = [byId("low"), byId("high")];
let beforeTyping = {}; // the limits to go back to. On its way to a refused number, typing passes through allowed ones.

// Options are replaced only when they differ, which would close an open list.
function fill(select, options, value) {
  const wanted = element("select", {}, ...options);
  if (wanted.innerHTML !== select.innerHTML) select.replaceChildren(...options);
  select.value = value;
}

function mapOptions(maps) {
  const option = (map) => new Option(map.caution ? `${map.label} (${map.caution})` : map.label, map.name);
  return [...Map.groupBy(maps, (map) => map.group)].map(([label, some]) => element("optgroup", { label }, ...some.map(option)));
}

export function showControls(shown, view) {
  fill(byId("level"), data.sets.map((set) => new Option(set.label, set.name)), view.set.name);
  fill(byId("map"), mapOptions(view.choices), view.map.name);
  fill(byId("plot"), view.plots.map((plot) => new Option(plot.title, plot.name)), view.plot.name);
  byId("plot").parentElement.hidden = view.plots.length === 1;
  byId("undenoised").checked = view.undenoised;
  byId("marks").checked = shown.marks;
  byId("slice").value = byId("slice-name").textContent = shown.z;
  byId(`subject-${shown.subject}`).checked = true;
  byId("unzoom").hidden = !shown.zoom;
  byId("reset-limits").disabled = !(view.map.name in shown.limits);
  for (const input of limitInputs) input.disabled = !view.limits;
  if (!limitInputs.includes(document.activeElement)) showLimits(view);
}

function showLimits({ limits }) {
  limitInputs.forEach((input, end) => Object.assign(input, { value: limits?.[end] ?? "", step: limits ? limitStep(limits) : "any" }));
  complain("");
}

function complain(text) {
  byId("limits-problem").textContent = text;
  for (const input of limitInputs) input.ariaInvalid = Boolean(text);
}

function typeLimits() {
  const [low, high] = limitInputs.map((input) => input.valueAsNumber);
  if (low < high) {
    complain("");
    update({ limits: { ...state.limits, [viewOf(state).map.name]: [low, high] } });
  } else {
    update({ limits: beforeTyping });
    const problem = Number.isNaN(low + high) ? "Both limits must be numbers" : "The first limit must be the lower";
    complain(`${problem}, so the map keeps ${viewOf(state).limits.join(" to ")}.`);
  }
}

function resetLimits() {
  const { [viewOf(state).map.name]: _, ...limits } = state.limits;
  update({ limits });
}

// A map brings up the curves of its own analysis.
function chooseMap(map) {
  const { analyses, plots, plot } = viewOf(state);
  const owner = analyses.find((one) => one.maps.includes(map) || one.parameters.some(({ name }) => name === map));
  const own = [plot, ...plots].find(({ analysis }) => owner && analysis === owner.name);
  update({ map, plot: (own ?? plot).name });
}

export function listenToControls() {
  const on = (id, action, type = "input") => byId(id).addEventListener(type, ({ target }) => action(target));
  on("level", ({ value }) => update({ set: value, map: viewOf(state).map.name }));
  on("map", ({ value }) => chooseMap(value));
  on("plot", ({ value }) => update({ plot: value }));
  on("slice", ({ value }) => update({ z: Number(value) }));
  on("undenoised", ({ checked }) => update({ undenoised: checked }));
  on("marks", ({ checked }) => update({ marks: checked }));
  on("subjects", ({ value }) => update({ subject: value }));
  for (const id of ["low", "high"]) {
    on(id, typeLimits);
    for (const type of ["focus", "change"]) on(id, () => (beforeTyping = state.limits), type);
  }
  on("reset-limits", resetLimits, "click");
  on("unzoom", () => update({ zoom: null }), "click");
}
