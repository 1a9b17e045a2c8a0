// Encodes or decodes a JSON list of Sparkplug payloads with Eclipse Tahu's codec, stdin to stdout.
const codec = require("sparkplug-payload").get("spBv1.0");

const withBytes = (_, value) => (value && value.base64 ? Buffer.from(value.base64, "base64") : value);
const withNumbers = (_, value) => (value && value.toNumber ? value.toNumber() : value);
const verbs = {
  encode: (payload) => Buffer.from(codec.encodePayload(payload)).toString("base64"),
  decode: (text) => codec.decodePayload(Buffer.from(text, "base64")),
};

const items = JSON.parse(require("fs").readFileSync(0, "utf8"), withBytes);
process.stdout.write(JSON.stringify(items.map(verbs[process.argv[2]]), withNumbers));
