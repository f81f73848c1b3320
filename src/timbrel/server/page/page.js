import * as commands from "./commands.js";
import { buildControls } from "./controls.js";
import { byId, element } from "./dom.js";
import { Player } from "./player.js";

const BASE = new URL("v1", document.baseURI).href;
const FAULTS = { length: "Part of this was cut off.", short: "Part of this came out too short." };
const player = new Player(byId("waveform"), showProgress);
let key = "", models = [], readControls, underWay = null, lastSeed = null;

const model = () => models[byId("model").selectedIndex];

function tell(text) {
  byId("message").textContent = text;
  byId("message").hidden = !text;
  if (text) byId("message").scrollIntoView({ block: "nearest" });
}

async function call(path, options = {}) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(`${BASE}/${path}`, { ...options, headers });
  if (response.ok) return response;
  if (response.status === 401) byId("unlock").hidden = false;
  const { error } = await response.json().catch(() => ({}));
  if (response.status === 401) throw new Error(key ? "That is not this server's key." : "");
  throw new Error(error?.message ?? `The server answered ${response.status}.`);
}

/** With no seed given, that of the last take, so that the command repeats what was heard. */
function fields() {
  const given = readControls();
  if (lastSeed !== null) given.seed ??= lastSeed;
  return { model: model().id, input: byId("text").value, ...given };
}

function encoded(request) {
  const files = Object.values(request).some((value) => value instanceof File);
  if (!files) return { body: JSON.stringify(request), headers: { "Content-Type": "application/json" } };
  const body = new FormData();
  for (const [name, value] of Object.entries(request)) body.append(name, value);
  return { body };
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done;) {
    const whole = (rest + part.value).split("\n\n");
    rest = whole.pop();
    for (const event of whole) yield JSON.parse(event.slice("data: ".length));
  }
}

async function speak() {
  underWay?.abort();
  const own = (underWay = new AbortController());
  lastSeed = Math.floor(Math.random() * 1e6);
  player.reset();
  tell("");
  byId("first").textContent = byId("rate").textContent = "–";
  showRequest();
  showProgress();
  const request = { ...fields(), response_format: "pcm", stream_format: "sse" };
  const began = performance.now();
  try {
    const response = await call("audio/speech", { method: "POST", signal: own.signal, ...encoded(request) });
    for await (const event of events(response)) {
      const taken = performance.now() - began;
      if (own.signal.aborted) return;
      if (event.audio) {
        if (!player.seconds) byId("first").textContent = `${Math.round(taken)} ms`;
        player.add(new Int16Array(Uint8Array.from(atob(event.audio), (c) => c.charCodeAt(0)).buffer));
      } else {
        byId("rate").textContent = `${(1000 * player.seconds / taken).toFixed(1)}×`;
        if (event.finish_reason in FAULTS) tell(`${FAULTS[event.finish_reason]} Try another seed.`);
      }
    }
  } catch (error) {
    if (!own.signal.aborted) tell(error instanceof TypeError ? "The connection to the server failed." : error.message);
  } finally {
    if (underWay === own) underWay = null;
    showProgress();
  }
}

function showProgress() {
  byId("length").textContent = player.seconds ? `${player.seconds.toFixed(1)} s` : "–";
  byId("played").textContent = player.seconds ? `${player.position.toFixed(1)} s` : "–";
  byId("stop").disabled = !underWay && !player.playing;
  byId("replay").disabled = byId("download").disabled = Boolean(underWay) || !player.seconds;
}

function showRequest() {
  const write = commands[byId("studio").elements.kind.value];
  byId("command").textContent = write(BASE, { ...fields(), response_format: "wav" }, Boolean(key));
  byId("count").textContent = `${[...byId("text").value].length} / ${model().max_characters}`;
  byId("copy").textContent = "Copy";
}

function showModel() {
  readControls = buildControls(byId("controls"), model());
  showRequest();
}

async function open() {
  try {
    models = (await (await call("models")).json()).data;
  } catch (error) {
    return tell(error.message);
  }
  byId("model").replaceChildren(...models.map(({ id }) => new Option(id)));
  byId("model-field").hidden = models.length === 1;
  byId("unlock").hidden = true;
  byId("studio").hidden = false;
  tell("");
  showModel();
}

byId("unlock").onsubmit = (event) => { event.preventDefault(); key = byId("key").value.trim(); open(); };
byId("studio").onsubmit = (event) => { event.preventDefault(); speak(); };
byId("studio").oninput = showRequest;
byId("model").onchange = showModel;
byId("text").onkeydown = ({ key: pressed, ctrlKey, metaKey }) => {
  if (pressed === "Enter" && (ctrlKey || metaKey)) byId("studio").requestSubmit();
};
byId("stop").onclick = () => { underWay?.abort(); player.stop(); };
byId("replay").onclick = () => player.replay();
byId("download").onclick = () => {
  const href = URL.createObjectURL(player.wav());
  element("a", { href, download: "speech.wav" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
};
byId("copy").onclick = async () => {
  // Browsers offer the clipboard only on localhost and over HTTPS.
  if (!navigator.clipboard) return getSelection().selectAllChildren(byId("command"));
  await navigator.clipboard.writeText(byId("command").textContent);
  byId("copy").textContent = "Copied";
};
open();
