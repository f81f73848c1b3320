// The controls that a model has, and the request fields that they stand for.
import { element } from "./dom.js";

const title = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

function slider(label, min, max, value, step = 0.05) {
  const input = element("input", { type: "range", min, max, step, value, ariaLabel: label });
  const shown = element("output", {}, String(value));
  let current = value; // The input would round a default to its step.
  const set = (next) => { input.value = shown.textContent = current = next; };
  input.addEventListener("input", () => set(input.valueAsNumber));
  const node = element("div", { className: "slider" }, element("span", {}, label), input, shown);
  return { node, set, value: () => current, changed: () => (current === value ? null : current) };
}

const field = (label, input) => element("label", { className: "field" }, label, input);
const group = (legend, ...nodes) => element("fieldset", {}, element("legend", {}, legend), ...nodes);

/** The sliders that were moved, or with `all` those above 0, as in `linda:0.7,john:0.3`. */
function weights(sliders, all) {
  const pairs = sliders.map(([name, one]) => [name, all ? one.value() || null : one.changed()]);
  const given = pairs.filter(([, weight]) => weight !== null);
  if (all && given.length === 1) return given[0][0];
  return given.map((pair) => pair.join(":")).join(",") || null;
}

function voiceGroup(voices) {
  const sliders = voices.map((name, place) => [name, slider(name, 0, 1, place ? 0 : 1)]);
  const chips = voices.map((name) => element("button", { type: "button", onclick() {
    for (const [other, one] of sliders) one.set(other === name ? 1 : 0);
    this.dispatchEvent(new Event("input", { bubbles: true }));
  } }, name));
  const blend = element("details", { open: voices.length <= 4 },
    element("summary", {}, "Blend"), ...sliders.map(([, one]) => one.node));
  const node = group("Voice", element("div", { className: "chips" }, ...chips), voices.length > 1 && blend);
  const mark = () => sliders.forEach(([, one], place) => { chips[place].ariaPressed = one.value() > 0; });
  node.addEventListener("input", mark);
  mark();
  return { node, value: () => weights(sliders, true) };
}

/** Fills `parent`, and returns a function that gives the fields which differ from the defaults. */
export function buildControls(parent, model) {
  const readers = {};
  const has = (name) => model.controls.includes(name);
  const ranged = (name, ...range) => {
    const one = slider(title(name), ...range);
    readers[name] = one.changed;
    return one.node;
  };
  const typed = (name, label, properties) => {
    const input = element("input", properties);
    readers[name] = () => input.files?.[0] ?? (input.value === "" ? null
      : input.type === "number" ? input.valueAsNumber : input.value);
    return field(label, input);
  };
  const mixed = (name, ranges) => {
    const sliders = ranges.map(([one, low, high]) => {
      const step = 10 ** Math.floor(Math.log10((high - low || 1) / 20));
      const [min, max] = [Math.ceil(low / step) * step, Math.floor(high / step) * step];
      const limits = [min, max, Math.min(Math.max(0, min), max)].map((x) => +x.toPrecision(9));
      return [one, slider(title(one), ...limits, step)];
    });
    readers[name] = () => weights(sliders, false);
    return sliders.map(([, one]) => one.node);
  };

  const voices = voiceGroup(model.voices);
  const language = element("select", {}, ...model.languages.map((one) => new Option(one)));
  readers.voice = () => (readers.reference?.() ? null : voices.value());
  readers.language = () => (language.selectedIndex > 0 ? language.value : null);

  const clip = has("reference") && group("Or speak like a recording",
    typed("reference", "Reference clip", { type: "file", accept: "audio/*" }),
    has("reference_text") && typed("reference_text", "What it says", { placeholder: "Optional" }),
    element("button", { type: "button", className: "remove", onclick() {
      for (const input of clip.querySelectorAll("input")) input.value = "";
      this.dispatchEvent(new Event("input", { bubbles: true }));
    } }, "Remove clip"));
  const { sampling } = model;
  const traits = Object.entries(model.traits).map(([name, range]) => [name, ...range]);

  parent.replaceChildren(...[
    model.voices.length && voices.node,
    clip,
    group("Delivery",
      ranged("speed", 0.25, 4, 1),
      ...mixed("traits", traits),
      model.languages.length > 1 && field("Language", language),
      has("instruction") && typed("instructions", "Instructions"),
      ...["quality", "sound_event", "ambient_sound"].filter(has).map((one) => typed(one, title(one)))),
    model.emotions.length && group("Emotion", ...mixed("emotion", model.emotions.map((one) => [one, 0, 1]))),
    element("details", { className: "more" }, element("summary", {}, "Sampling and timing"),
      ranged("temperature", 0, 2, sampling.temperature),
      ranged("top_k", 0, 200, sampling.top_k, 1),
      ranged("top_p", 0.05, 1, sampling.top_p),
      ranged("repetition_penalty", 1, 2, sampling.repetition_penalty),
      typed("seed", "Seed", { type: "number", min: 0, placeholder: "A new one each time" }),
      has("duration") && typed("duration", "Duration in seconds", { type: "number", min: 0, step: "any", placeholder: "Natural" }),
      has("continue_from") && typed("continue_from", "Carry on from a clip", { type: "file", accept: "audio/*" })),
  ].filter(Boolean));

  return () => {
    const fields = Object.entries(readers).map(([name, read]) => [name, read()]);
    const given = Object.fromEntries(fields.filter(([, value]) => value !== null));
    voices.node.disabled = "reference" in given;
    clip?.classList?.toggle("chosen", "reference" in given);
    return given;
  };
}
