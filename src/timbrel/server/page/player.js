// Playing 16-bit samples as they arrive, drawing them, and saving them.
export const RATE = 24000;
const LEAD = 0.04; // seconds from the first chunk's arrival to its sound
const PEAK_SAMPLES = 120;
const BAR = 3, PITCH = 5; // CSS pixels

export class Player {
  #context; #canvas; #onTick;
  #chunks = []; #peaks = []; #sources = new Set();
  #end = 0; #queued = 0; // when all that is queued will have played, and how many seconds it is
  seconds = 0;

  constructor(canvas, onTick) {
    this.#canvas = canvas;
    this.#onTick = onTick;
    new ResizeObserver(() => this.#draw()).observe(canvas);
  }

  get playing() { return this.#sources.size > 0; }

  get position() {
    return Math.max(0, this.#queued - Math.max(0, this.#end - (this.#context?.currentTime ?? 0)));
  }

  /** Call it within a click, or the browser keeps the page silent. */
  reset() {
    this.#context ??= new AudioContext({ sampleRate: RATE });
    this.#context.resume();
    this.stop();
    this.#chunks = [];
    this.#peaks = [];
    this.seconds = this.#queued = 0;
    this.#draw();
  }

  add(samples) {
    this.#chunks.push(samples);
    this.seconds += samples.length / RATE;
    for (let start = 0; start < samples.length; start += PEAK_SAMPLES) {
      this.#peaks.push(Math.max(...samples.subarray(start, start + PEAK_SAMPLES).map((x) => Math.min(Math.abs(x), 32767))));
    }
    this.#play(samples);
  }

  replay() {
    this.stop();
    this.#queued = 0;
    for (const samples of this.#chunks) this.#play(samples);
  }

  stop() {
    this.#queued = this.position;
    this.#end = 0;
    for (const source of this.#sources) source.stop();
    this.#sources.clear();
  }

  wav() {
    const size = this.#chunks.reduce((sum, samples) => sum + samples.byteLength, 0);
    const layout = [new Uint16Array([1, 1]), new Uint32Array([RATE, 2 * RATE]), new Uint16Array([2, 16])];
    return new Blob(["RIFF", new Uint32Array([36 + size]), "WAVEfmt ", new Uint32Array([16]), ...layout,
      "data", new Uint32Array([size]), ...this.#chunks], { type: "audio/wav" });
  }

  #play(samples) {
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
    buffer.copyToChannel(Float32Array.from(samples, (x) => x / 32768), 0);
    const source = new AudioBufferSourceNode(this.#context, { buffer });
    source.connect(this.#context.destination);
    source.onended = () => this.#sources.delete(source);
    const now = this.#context.currentTime;
    // On a whole sample, or the browser would interpolate at every join.
    if (this.#end <= now) this.#end = Math.ceil((now + LEAD) * RATE) / RATE;
    source.start(this.#end);
    this.#end += buffer.duration;
    this.#queued += buffer.duration;
    this.#sources.add(source);
    if (this.#sources.size === 1) this.#tick();
  }

  #tick() {
    this.#draw();
    this.#onTick();
    if (this.playing) requestAnimationFrame(() => this.#tick());
  }

  #draw() {
    const canvas = this.#canvas, { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d"), style = getComputedStyle(canvas);
    const [heard, unheard] = ["--accent", "--wave"].map((name) => style.getPropertyValue(name));
    pen.scale(devicePixelRatio, devicePixelRatio);
    const bars = Math.floor(width / PITCH), each = this.#peaks.length / bars;
    const levels = Array.from({ length: bars }, (_, bar) =>
      Math.max(0, ...this.#peaks.slice(Math.floor(bar * each), Math.ceil((bar + 1) * each))));
    const loudest = Math.max(4000, ...levels), reached = bars * this.position / this.seconds;
    levels.forEach((level, bar) => {
      const tall = Math.max(BAR, height * level / loudest);
      pen.fillStyle = bar < reached ? heard : unheard;
      pen.beginPath();
      pen.roundRect(bar * PITCH, (height - tall) / 2, BAR, tall, BAR / 2);
      pen.fill();
    });
  }
}
