// A request as a command that gives the same audio.
const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const isFile = (value) => value instanceof File;
const OPENAI_FIELDS = ["model", "input", "voice", "instructions", "speed", "response_format"];

export function curl(base, fields, keyed) {
  const lines = [`curl --fail ${quoted(`${base}/audio/speech`)}`];
  if (keyed) lines.push('-H "Authorization: Bearer $TIMBREL_API_KEY"');
  if (Object.values(fields).some(isFile)) {
    for (const [name, value] of Object.entries(fields)) {
      lines.push(isFile(value) ? `-F ${quoted(`${name}=@${JSON.stringify(value.name)}`)}`
        : `--form-string ${quoted(`${name}=${value}`)}`);
    }
  } else {
    lines.push("-H 'Content-Type: application/json'", `-d ${quoted(JSON.stringify(fields))}`);
  }
  return [...lines, "-o speech.wav"].join(" \\\n  ");
}

export function python(base, fields, keyed) {
  const literal = (value) => (isFile(value)
    ? `base64.b64encode(open(${JSON.stringify(value.name)}, "rb").read()).decode()`
    : JSON.stringify(value));
  const entries = Object.entries({ voice: "alloy", ...fields });
  const theirs = entries.filter(([name]) => OPENAI_FIELDS.includes(name));
  const ours = entries.filter(([name]) => !OPENAI_FIELDS.includes(name));
  const extra = ours.map(([name, value]) => `"${name}": ${literal(value)}`).join(", ");
  const key = keyed ? 'os.environ["TIMBREL_API_KEY"]' : '"none"';
  return [
    Object.values(fields).some(isFile) && "import base64",
    keyed && "import os",
    "from openai import OpenAI\n",
    `client = OpenAI(base_url=${literal(base)}, api_key=${key})`,
    "client.audio.speech.create(",
    ...theirs.map(([name, value]) => `    ${name}=${literal(value)},`),
    extra && `    extra_body={${extra}},`,
    ').write_to_file("speech.wav")',
  ].filter(Boolean).join("\n");
}
